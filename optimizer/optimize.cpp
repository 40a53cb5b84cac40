#include "optimizer/optimize.h"

#include <array>
#include <unordered_map>

#include "optimizer/bodies.h"
#include "optimizer/passes/passes.h"

namespace omf {
namespace {

#define OMF_PASS(name) \
  Pass { #name, passes::name }
// Activations and normalizations are recognized first, while they still have the exporter's form. Layout takes two
// rounds, since merging equal transposes frees more of them to sink. Layers fuse once no transpose stands in the way,
// and attention takes the factors that they have left.
constexpr std::array kPasses{
    OMF_PASS(simplify),
    OMF_PASS(merge_duplicates),
    OMF_PASS(fuse_activations),
    OMF_PASS(fuse_normalization),
    OMF_PASS(fuse_shuffles),
    OMF_PASS(sink_transposes),
    OMF_PASS(simplify_after_layout),
    OMF_PASS(merge_duplicates),
    OMF_PASS(sink_transposes),
    OMF_PASS(simplify_after_layout),
    OMF_PASS(fuse_normalization_affine),
    OMF_PASS(fuse_layers),
    OMF_PASS(fuse_attention),
    OMF_PASS(fuse_quantization),
};
#undef OMF_PASS

}  // namespace

void make_names_unique(Graph& graph) {
  std::unordered_map<std::string, int> taken;  // With the last number that was put behind each.
  const auto claim = [&](Node& node) {
    if (node.name.empty() || taken.contains(node.name)) node.name = cat(node.name, "/", name_of(node.op));
    const std::string base = node.name;
    while (taken.contains(node.name)) node.name = cat(base, "_", ++taken[base]);
    taken.emplace(node.name, 1);
  };
  for (const Port& port : graph.inputs) taken.emplace(port.name, 1);
  for (Node& node : graph.nodes) {
    if (node.is_layer()) claim(node);
  }
  for (Node& node : graph.nodes) {
    if (!node.is_layer()) claim(node);
  }
}

std::span<const Pass> optimization_passes() { return kPasses; }

void optimize(Graph& graph) {
  graph.remove_dead_nodes();
  change_bodies(graph, [](const Node& /*owner*/, Graph& body) { optimize(body); });
  for (const Pass& pass : kPasses) with_context(pass.name, [&] { pass.run(graph); });
  make_names_unique(graph);
}

}  // namespace omf
