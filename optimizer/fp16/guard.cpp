#include "optimizer/fp16/guard.h"

#include "format/half.h"
#include "optimizer/fp16/rules.h"
#include "optimizer/storage.h"

namespace omf::fp16 {

Guard::Guard(Graph& placed, const Observations& observations)
    : graph(placed),
      has_real_samples(observations.from_real_samples),
      producers_(placed.values.size()),
      summaries_(placed.values.size()) {
  for (const Port& port : graph.inputs) summaries_[port.tensor] = observations.of(port.tensor);
  for (Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      producers_[id] = &node;
      summaries_[id] = observations.of(id);
    }
  }
}

void Guard::keep_in_fp32(Node& node, const char* reason) {
  if (node.placement.on_npu()) node.placement = Placement::cpu_because(reason);
}

void guard_range(Guard& guard) {
  constexpr float kHeadroom = 2;  // For inputs beyond the samples.
  for (Node& node : guard.graph.nodes) {
    const auto check = [&](ValueId id) {
      if (id == kAbsent || !guard.graph.type(id).is_real()) return;
      const Tensor* constant = guard.graph.constant(id);
      const float largest =
          constant != nullptr ? largest_magnitude(*constant) : guard.summary(id).magnitude * kHeadroom;
      if (largest > kHalfMax) {
        Guard::keep_in_fp32(node, constant != nullptr ? "a constant overflows FP16"
                                                      : "its values overflow FP16 on the samples, or nearly");
      }
      // A tiny bias is merely lost beside its sums.
      const bool is_bias = node.is_layer() && id == node.inputs[Layer::kBias];
      if (largest > 0 && largest < kHalfSmallestNormal && !is_bias) {
        Guard::keep_in_fp32(node, "its values are too small for FP16");
      }
    };
    std::ranges::for_each(node.inputs, check);
    std::ranges::for_each(node.outputs, check);
  }
}

}  // namespace omf::fp16

namespace omf {

void keep_off_fp16(Graph& graph, const Soc& soc, const Observations& observations) {
  if (!soc.half_precision) return;
  fp16::Guard guard(graph, observations);
  fp16::guard_range(guard);
  fp16::guard_tiny_values(guard);
  fp16::guard_positions(guard);
  fp16::guard_offsets(guard);
}

}  // namespace omf
