// The FP16 product, compiled for ARMv8.2. Like routines.cpp, it exports only what dispatch.cpp chooses from.

#include "runtime-lite/simd/arm/half_products-inl.h"
#include "runtime-lite/simd/multiply-inl.h"

namespace omf::simd {

extern const Multiply neon_fp16 = multiply<HalfProducts>;

}  // namespace omf::simd
