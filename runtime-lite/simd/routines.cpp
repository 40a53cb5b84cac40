// Compiled once per instruction set; see CMakeLists.txt. Everything but the table has internal linkage, so that no code
// for a newer CPU can leak into another path.

#include "runtime-lite/simd/routines.h"

#include "runtime-lite/simd/arrays-inl.h"
#include "runtime-lite/simd/depthwise-inl.h"
#include "runtime-lite/simd/depthwise3x3-inl.h"
#include "runtime-lite/simd/grouped-inl.h"
#include "runtime-lite/simd/image-inl.h"
#include "runtime-lite/simd/multiply-inl.h"
#include "runtime-lite/simd/reductions-inl.h"
#include "runtime-lite/simd/transpose-inl.h"

#define OMF_STRINGIZE(name) #name
#define OMF_NAME_OF(path) OMF_STRINGIZE(path)

namespace omf::simd {

extern const Routines OMF_SIMD_PATH{
    OMF_NAME_OF(OMF_SIMD_PATH),
    kLanes,
    kPanelVectors,
    kQuadsSaturate,
    kQuadOffset,
    multiply,
    depthwise<FloatLanes>,
    depthwise<PairLanes>,
    kHasDotProduct ? depthwise3x3 : nullptr,
    unary,
    binary,
    shift_and_scale,
    quantize,
    dequantize,
    widen,
    round_to_half,
    interleave3,
    transpose32,
    sum,
    dot,
    max,
    window_sum,
    window_max,
    moments,
    filter_across,
    filter_down,
    yuv_to_rgbx,
    widen_grouped,
    multiply_grouped,
};

}  // namespace omf::simd
