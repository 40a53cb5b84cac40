#include "optimizer/masks.h"

#include <cmath>

namespace omf {
namespace {

using OtherValue = std::optional<float>;

/// Of a tensor that takes its elements from two others.
OtherValue either_value(OtherValue a, OtherValue b) {
  if (!a || !b) return std::nullopt;
  if (*a == 0) return b;
  return *b == 0 || *a == *b ? a : std::nullopt;
}

OtherValue other_value_of_constant(const Tensor& constant) {
  OtherValue found = 0.0F;
  for (const float value : constant.to_floats()) {
    found = std::isnan(value) ? std::nullopt : either_value(found, value);
    if (!found) break;
  }
  return found;
}

/// Whether `condition` holds exactly where `x` is not zero.
bool tests_for_nonzero(const Builder& builder, ValueId condition, ValueId x) {
  const Node* cast = builder.producer_of<Cast>(condition);
  return cast != nullptr && cast->inputs[0] == x;
}

}  // namespace

OtherValue MaskProver::prove(const Builder& builder, ValueId id, int depth) {
  constexpr int kDeepest = 64;  // Bounds the recursion.
  if (const auto found = known_.find(id); found != known_.end()) return found->second;
  OtherValue value;
  if (const Tensor* constant = builder.graph().constant(id)) {
    value = other_value_of_constant(*constant);
  } else if (builder.type(id).dtype == DType::kBool) {
    value = 1.0F;
  } else if (const Node* node = builder.producer(id); node != nullptr && depth < kDeepest) {
    if (builder.type(id).encoding.plain()) value = prove_of_node(builder, *node, depth + 1);
  }
  return known_[id] = value;
}

OtherValue MaskProver::prove_of_node(const Builder& builder, const Node& node, int depth) {
  const auto of_operand = [&](size_t operand) { return prove(builder, node.inputs[operand], depth); };
  if (node.as<Cast>() != nullptr) return builder.type(node.inputs[0]).dtype == DType::kBool ? 1.0F : OtherValue();
  if (node.as<Where>() != nullptr) {
    if (tests_for_nonzero(builder, node.inputs[0], node.inputs[2])) return of_operand(1);
    return either_value(of_operand(1), of_operand(2));
  }
  if (node.is(BinaryKind::kMin) || node.is(BinaryKind::kMax)) return either_value(of_operand(0), of_operand(1));
  if (node.is(BinaryKind::kMul)) {
    const OtherValue a = of_operand(0);
    const OtherValue b = of_operand(1);
    // Zero times infinity would be NaN.
    return a && b && std::isfinite(*a) && std::isfinite(*b) ? *a * *b : OtherValue();
  }

  const auto* scatter = node.as<ScatterND>();
  const bool overwrites = scatter != nullptr && scatter->mode == ScatterMode::kReplace;
  if (!overwrites && builder.graph().value_rule(node) != ValueRule::kCopied) return std::nullopt;
  OtherValue value = 0.0F;
  for (size_t operand = 0; operand < node.inputs.size() && value; ++operand) {
    if (node.role(operand) != OperandRole::kIndices) value = either_value(value, of_operand(operand));
  }
  return value;
}

}  // namespace omf
