#pragma once

#include "format/program.h"

namespace omf {

enum class Sums : uint8_t { kInteger, kFloat };

/// Spells an operation in what other runtimes have: a layer or a Binary carries at most a Relu or a Relu6, and a layer
/// has no residual, slope, gain or shift. A dynamic layer computes in float, and Attention is spelled out. New tensors
/// are appended to `tensors`.
///
/// An INT8 layer stays on integers where a range for its sums follows from that of its result. That costs one more
/// rounding for a residual or a HardSwish. Otherwise its sums become floats, as they always do with kFloat.
std::vector<Operation> unfuse(const Operation& operation, std::vector<TensorSlot>& tensors, Sums sums = Sums::kInteger);

/// The activations that both NNRt and MindSpore Lite can fuse into an operator.
enum class FusedActivation : uint8_t { kNone, kRelu, kRelu6 };

/// Nothing for an activation that they cannot fuse.
std::optional<FusedActivation> as_fused(const Activation& activation);

}  // namespace omf
