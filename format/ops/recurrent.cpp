#include "format/ops/recurrent.h"

#include "format/ops/layers.h"

namespace omf {

Types Recurrent::infer(const Operands& in) const {
  in.expect_at_most(kOperandCount);
  check_rank(in.real(kProjected), 3);
  const Shape& x = in[kProjected].shape;
  const int64_t hidden = in[kWeights].channels();
  require(hidden > 0 && x[2] == gates() * hidden && in.has(kBias), "the weights do not match the hidden size");
  require(!int8_products || (in[kWeights].encoding.is_int8() && hidden <= kDeepestDynamicProduct),
          "its weights do not suit INT8 products");
  const Shape state{x[1], hidden};
  in.expect_optional(kWeights, {x[2], hidden});
  in.expect_optional(kBias, {x[2]});
  in.expect_optional(kHidden, state);
  in.expect_optional(kCell, state);
  in.expect_optional(kPeepholes, {3 * hidden});
  require(!in.has(kLengths) || in[kLengths] == TensorType{DType::kInt64, {x[1]}}, "expected one length per sequence");
  return {{DType::kFloat32, {x[0], x[1], hidden}}, {DType::kFloat32, state}, {DType::kFloat32, state}};
}

int64_t Recurrent::multiply_accumulates(const Operands& in) {
  return in[kProjected].elements() * in[kWeights].channels();
}

}  // namespace omf
