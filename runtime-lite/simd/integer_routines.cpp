// The routines of INT8 layers. Like routines.cpp it is compiled once per instruction set, and exports only its table.

#include "runtime-lite/simd/depthwise-inl.h"
#include "runtime-lite/simd/multiply-inl.h"
#include "runtime-lite/simd/routines.h"

namespace omf::simd {
namespace {

#if OMF_NEON && defined(__ARM_FEATURE_MATMUL_INT8)
constexpr Packing kPacking = Packing::kOctets;
using IntegerProducts = MatrixProducts;
#elif OMF_NEON && defined(__ARM_FEATURE_DOTPROD)
constexpr Packing kPacking = Packing::kQuads;
using IntegerProducts = ProductsByLane<QuadLanes>;
#elif OMF_NEON
constexpr Packing kPacking = Packing::kShuffled;
using IntegerProducts = WideningProducts;
#elif OMF_NEON32
constexpr Packing kPacking = Packing::kPairs;
using IntegerProducts = BroadcastProducts<PairLanes>;
#else
constexpr Packing kPacking = Packing::kQuads;
using IntegerProducts = BroadcastProducts<QuadLanes>;
#endif

void multiply_integers(const Matrix& a, const Panel& panel, const int32_t* bias, const Epilogue& epilogue,
                       const Destination& to) {
  if constexpr (kQuadsSaturate || kPacking == Packing::kShuffled) {
    if (panel.packing == Packing::kPairs) return multiply<BroadcastProducts<PairLanes>>(a, panel, bias, epilogue, to);
  }
  multiply<IntegerProducts>(a, panel, bias, epilogue, to);
}

}  // namespace

namespace integer {
extern const IntegerRoutines OMF_SIMD_PATH{kPacking, kQuadsSaturate, kSignedInput, multiply_integers,
                                           depthwise_routine<IntegerEntries>()};
}  // namespace integer

}  // namespace omf::simd
