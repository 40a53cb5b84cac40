#pragma once

#include "optimizer/fp16/guard.h"

namespace omf::fp16 {

/// What the rules work on.
class Guard {
 public:
  Guard(Graph& placed, const Observations& observations);

  /// Null for inputs and constants.
  Node* producer(ValueId id) const { return id == kAbsent ? nullptr : producers_[id]; }
  /// Whether the value is a float tensor that is computed, or an input.
  bool is_activation(ValueId id) const {
    return id != kAbsent && graph.constant(id) == nullptr && graph.type(id).is_real();
  }
  const ValueSummary& summary(ValueId id) const { return summaries_[id]; }
  /// Keeps the first reason that it is given.
  static void keep_in_fp32(Node& node, const char* reason);

  Graph& graph;
  const bool has_real_samples;

 private:
  std::vector<Node*> producers_;
  std::vector<ValueSummary> summaries_;
};

/// Tensors that are too large or too small as a whole.
void guard_range(Guard& guard);
/// Energies, probabilities and guards against zero, on their way into a logarithm, a root or a divisor.
void guard_tiny_values(Guard& guard);
/// Coordinates, angles and indices.
void guard_positions(Guard& guard);
/// Small signals that ride on a large constant.
void guard_offsets(Guard& guard);

}  // namespace omf::fp16
