#include "converter/stages/ranges.h"

#include <algorithm>

#include "converter/lengths/ranged_import.h"
#include "optimizer/lower.h"
#include "optimizer/optimize.h"

namespace omf {
namespace {

constexpr const char* kRangesNeedCpu = "the NPU needs fixed shapes, and the model has a range of lengths";

/// Makes the last ports of a program its states again.
Program with_states_closed(Program program, const std::vector<OpenState>& states) {
  const size_t inputs = program.inputs.size() - states.size();
  const size_t outputs = program.outputs.size() - states.size();
  for (size_t index = 0; index < states.size(); ++index) {
    const OpenState& state = states[index];
    program.states.push_back({.name = state.name,
                              .input = program.inputs[inputs + index].tensor,
                              .output = program.outputs[outputs + index].tensor,
                              .initial = static_cast<TensorId>(program.tensors.size()),
                              .output_name = state.output_name});
    program.tensors.push_back({state.initial.type(), state.initial});
  }
  program.inputs.resize(inputs);
  program.outputs.resize(outputs);
  program.validate();
  return program;
}

Lengths longest_lengths(const Signature& inputs, const SampleSet& samples) {
  Lengths longest = lowest_lengths(inputs.ranges);
  for (size_t index = 0; index < samples.size(); ++index) {
    const Lengths own =
        with_context(cat("sample ", samples.name(index)), [&] { return inputs.lengths_of(samples.load(index)); });
    std::ranges::transform(longest, own, longest.begin(), [](int64_t a, int64_t b) { return std::max(a, b); });
  }
  return longest;
}

}  // namespace

PreparedShape prepare_ranged_shape(const ConvertOptions& options, const Soc& soc, ImportedModel& top,
                                   Warnings& warnings) {
  const RangedImport request(options);
  const Ranges ranges{.dimensions = request.dimensions()};
  const auto import = [request, load = loader_for_many_shapes(options.model), patterns = options.states](
                          const Lengths& lengths, bool keeps_folded_nodes) {
    ImportOptions chosen = request.at(lengths);
    chosen.keeps_folded_nodes = keeps_folded_nodes;
    ImportedModel model = load(chosen);
    tie_states(model.graph, patterns, StateShapes::kMayGrow);
    return model;
  };
  // A fault that has nothing to do with the ranges shows here first, in its own words.
  top = with_context(cat("at ", lengths_text(ranges, highest_lengths(ranges))),
                     [&] { return import(highest_lengths(ranges), false); });

  const auto ranged = std::make_shared<RangedShape>();
  ranged->import_at = [import](const Lengths& lengths) { return import(lengths, false).graph; };
  const auto import_probe = [&](const Lengths& lengths) {
    Graph graph = import(lengths, true).graph;
    std::vector<OpenState> states = open_states(graph);
    if (lengths == lowest_lengths(ranges)) ranged->states = std::move(states);
    return graph;
  };
  const auto optimize_probe = [&](Graph graph) {
    optimize(graph);
    for (Node& node : graph.nodes) node.placement = soc.has_npu ? Placement::cpu_because(kRangesNeedCpu) : Placement{};
    return graph;
  };
  ranged->model = probe_model(ranges.dimensions, {.import = import_probe, .optimize = optimize_probe});
  if (soc.has_npu)
    warnings.add(cat(kRangesNeedCpu, ", so it runs on the CPU; for the NPU, list sizes: --dim NAME=A,B,C"));

  return {.inputs = Signature::of_inputs(with_states_closed(ranged->model.program, ranged->states)),
          .imported = top.graph,
          .graph = ranged->model.probe_for(highest_lengths(ranges)).graph,
          .states = ranged->states,
          .ranged = ranged};
}

void settle_on_one_probe(PreparedShape& shape, ShapeSamples& samples) {
  const RangedModel& model = shape.ranged->model;
  const SampleSet& telling = samples.calibration.empty() ? samples.reported : samples.calibration;
  shape.graph = model.probe_for(longest_lengths(Signature::of_inputs(model.program), telling)).graph;
  for (SampleSet* set : {&samples.calibration, &samples.evaluation, &samples.reported})
    *set = set->stretched_to(Signature::of(shape.graph, shape.graph.inputs).types);
}

Program assemble_ranged_program(const RangedShape& shape, const std::function<Graph(const Graph&)>& finish) {
  const auto lower_probe = [&](const Graph& graph) {
    Graph finished = finish(graph);
    open_states(finished);  // At one length, a cache has not the shape that it is to have next.
    return lower(finished).program;
  };
  return with_states_closed(ranged_program(shape.model, lower_probe), shape.states);
}

}  // namespace omf
