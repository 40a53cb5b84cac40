#pragma once

#include <string_view>

#include "format/packed_operands.h"
#include "format/program.h"

/// What a runtime holds that is built with OMFORGE_OPERATORS. The linker drops whatever nothing refers to.
namespace omf {

/// It is listed like an operator. An all-INT8 model does without it, which saves more than any operator does.
constexpr std::string_view kFloatProducts = "FloatProducts";

inline bool needs_float_products(const Program& program, const Operation& operation) {
  const Op& op = operation.op;
  if (as_layer(op) != nullptr) {
    const bool has_packed_weights = reads_packed(op, Layer::kWeights, program.type(operation.inputs[Layer::kWeights]));
    return has_packed_weights || !program.is_integer_layer(operation);
  }
  return std::holds_alternative<MatMul>(op) || std::holds_alternative<Attention>(op) ||
         std::holds_alternative<Recurrent>(op);
}

#ifdef OMFORGE_OPERATORS
/// With a comma on either side of each, or empty for all.
constexpr std::string_view kChosenKernels = OMFORGE_OPERATORS;  // NOLINT(readability-redundant-string-init)

constexpr bool is_built(std::string_view name) {
  for (size_t at = kChosenKernels.find(name); at != std::string_view::npos; at = kChosenKernels.find(name, at + 1)) {
    if (kChosenKernels[at - 1] == ',' && kChosenKernels[at + name.size()] == ',') return true;
  }
  return kChosenKernels.empty();
}

constexpr bool kHasFloatProducts = is_built(kFloatProducts);
#endif

}  // namespace omf
