// Compiled once per instruction set; see CMakeLists.txt. Everything but the table has internal linkage, so that no code
// for a newer CPU can leak into another path.

#include "runtime-lite/simd/routines.h"

#include "runtime-lite/built_kernels.h"
#include "runtime-lite/simd/arrays-inl.h"
#include "runtime-lite/simd/depthwise-inl.h"
#include "runtime-lite/simd/grouped-inl.h"
#include "runtime-lite/simd/half-inl.h"
#include "runtime-lite/simd/image-inl.h"
#include "runtime-lite/simd/multiply-inl.h"
#include "runtime-lite/simd/reductions-inl.h"
#include "runtime-lite/simd/transpose-inl.h"
#include "runtime-lite/simd/winograd-inl.h"

#define OMF_STRINGIZE(name) #name
#define OMF_NAME_OF(path) OMF_STRINGIZE(path)

namespace omf::simd {

namespace integer {
extern const IntegerRoutines OMF_SIMD_PATH;
}

namespace sequence {
extern const SequenceRoutines OMF_SIMD_PATH;
}

#if OMF_NEON
using FloatProducts = ProductsByLane<FloatLanes>;
#else
using FloatProducts = BroadcastProducts<FloatLanes>;
#endif

namespace {

template <class Routine>
constexpr Routine if_float_products(Routine routine) {
  return kHasFloatProducts ? routine : Routine{};
}

}  // namespace

extern const Routines OMF_SIMD_PATH{
    OMF_NAME_OF(OMF_SIMD_PATH),
    &integer::OMF_SIMD_PATH,
    &sequence::OMF_SIMD_PATH,
    kLanes,
    kPanelVectors,
    if_float_products(&multiply<FloatProducts>),
    if_float_products(depthwise_routine<FloatEntries>()),
    nullptr,
    if_float_products(imitate_halves),
    if_float_products(winograd_input),
    if_float_products(&winograd_output<>),
    unary,
    binary,
    shift_and_scale,
    quantize,
    dequantize,
    widen,
    to_signed,
    look_up,
    round_to_half,
    to_halves,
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
    if_float_products(widen_grouped),
    if_float_products(multiply_grouped),
};

}  // namespace omf::simd
