#include "optimizer/placement.h"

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

}  // namespace omf
