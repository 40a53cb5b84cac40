#include "optimizer/placement.h"

#include "format/half.h"
#include "optimizer/storage.h"
#include "support/text.h"

namespace omf {

bool matches_node(const std::string& pattern, const Node& node) {
  return matches_glob(pattern, node.name) || std::ranges::any_of(node.origins, [&](const Origin& origin) {
           return matches_glob(pattern, origin.name) || matches_glob(pattern, origin.op_type);
         });
}

void place_by_rules(Graph& graph, const Soc& soc, const std::vector<std::string>& cpu_patterns) {
  if (!soc.has_npu) return;
  for (Node& node : graph.nodes) {
    std::vector<std::string> reasons = soc.objections(graph, node);
    for (const std::string& pattern : cpu_patterns) {
      if (matches_node(pattern, node)) reasons.push_back("--cpu-nodes " + pattern);
    }
    node.placement = reasons.empty() ? Placement::npu() : Placement::cpu_because(join(reasons, "; "));
  }
}

void place_by_range(Graph& graph, const Soc& soc, const std::function<float(ValueId)>& magnitude) {
  if (!soc.half_precision) return;
  constexpr float kHeadroom = 2;  // For inputs beyond the samples.

  for (Node& node : graph.nodes) {
    const auto check = [&](ValueId id) {
      if (id == kAbsent || !graph.type(id).is_real() || !node.placement.on_npu()) return;
      const Tensor* constant = graph.constant(id);
      const float largest = constant != nullptr ? largest_magnitude(*constant) : magnitude(id) * kHeadroom;
      // A tiny bias is merely lost beside its sums.
      const bool underflows =
          largest > 0 && largest < kHalfSmallestNormal && !(node.is_layer() && id == node.inputs[Layer::kBias]);
      if (largest > kHalfMax)
        node.placement = Placement::cpu_because(
            constant != nullptr ? "a constant overflows FP16" : "its values overflow FP16 on the samples, or nearly");
      if (underflows) node.placement = Placement::cpu_because("its values are too small for FP16");
    };
    std::ranges::for_each(node.inputs, check);
    std::ranges::for_each(node.outputs, check);
  }
}

}  // namespace omf
