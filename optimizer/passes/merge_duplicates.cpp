#include <map>
#include <tuple>

#include "format/half.h"
#include "optimizer/passes/passes.h"
#include "optimizer/rewriter.h"

namespace omf::passes {
namespace {

/// Equal for two nodes exactly when they compute the same.
std::vector<int64_t> signature(const Graph& graph, const Node& node) {
  const FlatOp flat = flatten(node.op);
  const Encoding& encoding = graph.type(node.output()).encoding;
  std::vector<int64_t> key{flat.code, std::ssize(node.inputs), std::ssize(encoding.scales), encoding.zero_point};
  key.insert(key.end(), node.inputs.begin(), node.inputs.end());
  for (const float scale : encoding.scales) key.push_back(bit_cast<uint32_t>(scale));
  for (const float value : flat.floats) key.push_back(bit_cast<uint32_t>(value));
  key.insert(key.end(), flat.ints.begin(), flat.ints.end());
  return key;
}

}  // namespace

bool merge_duplicates(Graph& graph) {
  std::map<std::vector<int64_t>, ValueId> computed;
  return rewrite(graph, [&](Rewriter& rw, const Node& node) {
    if (!bodies_of(node.op).empty()) return kAbsent;  // A signature does not cover them.
    const auto [first, is_new] = computed.emplace(signature(rw.graph(), node), node.output());
    return is_new ? kAbsent : first->second;
  });
}

}  // namespace omf::passes
