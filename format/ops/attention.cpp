#include "format/ops/attention.h"

#include "format/ops/layers.h"

namespace omf {
namespace {

/// Of a tensor of rank 4 with its heads before its tokens, or after them.
AttentionGeometry::Strides row_strides(const Shape& shape, bool heads_first) {
  Shape strides = strides_of(shape);
  for (size_t axis = 0; axis < 3; ++axis) strides[axis] *= shape[axis] == 1 ? 0 : 1;
  return {strides[0], strides[heads_first ? 1 : 2], strides[heads_first ? 2 : 1]};
}

AttentionGeometry::Strides score_strides(const Operands& in, size_t operand, const Shape& scores) {
  if (!in.has(operand)) return {};
  check_rank(in.real(operand), 4);
  const Shape& shape = in[operand].shape;
  require(shape[3] == scores[3] && broadcast_shapes(shape, scores) == scores, "a mask or bias of shape ",
          to_string(shape), " does not fit scores of shape ", to_string(scores));
  return row_strides(shape, true);
}

}  // namespace

AttentionGeometry Attention::geometry(const Operands& in) const {
  in.expect_at_most(kOperandCount);
  for (const size_t operand : {kQuery, kKey, kValue}) {
    check_rank(in.real(operand), 4);
    require(in[operand].elements() > 0, "attention needs queries, keys and values");
  }
  const Shape& query = in[kQuery].shape;
  const Shape& key = in[kKey].shape;
  const Shape& value = in[kValue].shape;
  AttentionGeometry g;
  g.batch = query[0];
  g.queries = query[1];
  g.heads = query[2];
  g.key_size = query[3];
  g.keys = key[heads_first ? 2 : 1];
  g.key_heads = key[heads_first ? 1 : 2];
  g.value_size = value[3];
  const bool keys_fit = key[0] == g.batch && key[3] == g.key_size && g.heads % g.key_heads == 0;
  require(keys_fit && std::equal(key.begin(), key.end() - 1, value.begin()), "queries ", to_string(query), ", keys ",
          to_string(key), " and values ", to_string(value), " do not fit each other");

  const Shape scores{g.batch, g.heads, g.queries, g.keys};
  g.query = row_strides(query, false);
  g.key = row_strides(key, heads_first);
  g.value = row_strides(value, heads_first);
  g.mask = score_strides(in, kMask, scores);
  g.bias = score_strides(in, kBias, scores);
  g.result = row_strides({g.batch, g.queries, g.heads, g.value_size}, false);
  return g;
}

Types Attention::infer(const Operands& in) const {
  const AttentionGeometry g = geometry(in);
  require(mask_value <= kHighestMaskValue, "the value of the mask is too high to hide a key");
  require(!int8_products || g.key_size <= kDeepestDynamicProduct, "its heads are too large for INT8");
  return {{DType::kFloat32, {g.batch, g.queries, g.heads, g.value_size}}};
}

int64_t Attention::multiply_accumulates(const Operands& in) const {
  const AttentionGeometry g = geometry(in);
  return product({g.batch, g.heads, g.queries, g.keys, g.key_size + g.value_size});
}

SourceAxis Attention::source_axis(const Operands& in, size_t operand, int64_t result_axis) {
  if (result_axis == 0) return same_axis_if(in[operand].shape[0] == in[kQuery].shape[0], 0);
  if (result_axis != 1 || operand == kKey || operand == kValue) return std::nullopt;
  const int64_t axis = operand == kQuery ? 1 : 2;
  return same_axis_if(in[operand].shape[axis] == in[kQuery].shape[1], axis);
}

}  // namespace omf
