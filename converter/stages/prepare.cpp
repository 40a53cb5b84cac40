#include "converter/stages/prepare.h"

#include "converter/frontend/load_model.h"
#include "converter/stages/ports.h"
#include "optimizer/legalize.h"
#include "optimizer/optimize.h"
#include "optimizer/placement.h"

namespace omf {
namespace {

void warn_of_idle_patterns(const char* flag, const std::vector<std::string>& patterns, const Graph& graph,
                           Warnings& warnings) {
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const Node& node) { return matches_node(pattern, node); };
    if (std::ranges::none_of(graph.nodes, matches))
      warnings.add(cat(flag, " '", pattern, "' matches no node; `omforge inspect` lists them"));
  }
}

}  // namespace

std::vector<Signature> PreparedModel::input_signatures() const {
  std::vector<Signature> signatures;
  signatures.reserve(shapes.size());
  for (const PreparedShape& shape : shapes) signatures.push_back(shape.inputs);
  return signatures;
}

PreparedModel prepare_model(const ConvertOptions& options, const Soc& soc, const Host& host, Warnings& warnings) {
  std::vector<InputShapes> requested = options.input_shapes;
  if (requested.empty()) requested.emplace_back();  // The shapes that the model declares.

  PreparedModel prepared;
  for (const InputShapes& shapes : requested) {
    ImportedModel imported = load_model(options.model, {.shapes = shapes, .outputs = options.outputs});
    if (prepared.shapes.empty()) {
      std::ranges::for_each(imported.notices, host.notice);
      prepared.source = SourceFacts::of(options.model, imported);
    }
    Graph& graph = imported.graph;
    change_input_layouts(graph, options.ports, options.image);
    optimize(graph);
    legalize(graph, soc);

    const Signature inputs = Signature::of(graph, graph.inputs);
    const auto has_same_inputs = [&](const PreparedShape& other) { return other.inputs.types == inputs.types; };
    require(std::ranges::none_of(prepared.shapes, has_same_inputs),
            "--input-shape gives the same shapes twice; join the inputs of one shape with ';'");
    prepared.shapes.push_back({.inputs = inputs, .graph = std::move(graph)});
  }
  warn_of_idle_patterns("--cpu-nodes", options.cpu_nodes, prepared.shapes.front().graph, warnings);
  warn_of_idle_patterns("--keep-float", options.keep_float, prepared.shapes.front().graph, warnings);
  return prepared;
}

}  // namespace omf
