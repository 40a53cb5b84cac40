#pragma once

#include <optional>

#include "format/op.h"

namespace omf {

/// The operand that an operator's kernel can read in Storage::kPacked, if it has one: the weights of a dense layer, or
/// a table that is looked up by row. Any other packed operand is widened to float at load.
inline std::optional<size_t> packable_operand(const Op& op) {
  const auto* convolution = std::get_if<Conv2d>(&op);
  const auto* gather = std::get_if<Gather>(&op);
  const bool is_dense_layer =
      std::holds_alternative<FullyConnected>(op) || (convolution != nullptr && convolution->groups == 1);
  if (is_dense_layer) return Layer::kWeights;
  if (gather != nullptr && gather->axis == 0) return 0;
  return std::nullopt;
}

inline bool reads_packed(const Op& op, size_t operand, const TensorType& type) {
  return type.encoding.is_packed() && packable_operand(op) == operand;
}

}  // namespace omf
