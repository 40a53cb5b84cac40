#pragma once

#include "format/program.h"

namespace omf {

enum class Sums : uint8_t { kInteger, kFloat };

/// Spells an operation in what other runtimes have: a layer or a Binary carries at most a Relu or a Relu6, and a layer
/// has no residual, slope, gain or shift. New tensors are appended to `tensors`.
///
/// An INT8 layer stays on integers where a range for its sums follows from that of its result. That costs one more
/// rounding for a residual or a HardSwish. Otherwise its sums become floats, as they always do with kFloat.
std::vector<Operation> unfuse(const Operation& operation, std::vector<TensorSlot>& tensors, Sums sums = Sums::kInteger);

/// 0 for none, 1 for Relu and 2 for Relu6, as both NNRt and MindSpore Lite order them. Otherwise -1.
int fused_activation_code(const Activation& activation);

}  // namespace omf
