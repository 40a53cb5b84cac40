#include "converter/stages/prepare.h"

#include "converter/frontend/load_model.h"
#include "converter/stages/ports.h"
#include "converter/stages/ranges.h"
#include "optimizer/integer_kernels.h"
#include "optimizer/legalize.h"
#include "optimizer/optimize.h"
#include "optimizer/placement.h"
#include "quantizer/plan_file.h"
#include "quantizer/quantize.h"
#include "support/text.h"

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

void suggest_states(const Graph& model, const Host& host) {
  std::vector<std::string> words;
  for (const StatePattern& pattern : likely_states(model)) words.insert(words.end(), {"--state", pattern.text()});
  if (words.empty()) return;
  host.notice(
      cat("the model seems to feed outputs back to inputs; a session carries them itself with ", shell_command(words)));
}

/// Builds the head, and takes from the model those outputs that the head neither reads nor passes on.
Head head_for(Graph& model, const HeadSpec& spec, const ModelInterface& interface) {
  for (Port& output : model.outputs) {
    output.source_levels.reset();  // A head reads real values.
    require(output.row_count == kAbsent, "--postprocess needs outputs of fixed length, but that of '", output.name,
            "' depends on the data; cut the model's own post-processing off with --outputs");
  }
  Head head = build_head(spec, model, interface.picture_size());
  const std::vector<int> uses = head.graph.use_counts();
  const auto is_unused = [&](const Port& port) {
    const auto input = std::ranges::find(head.graph.inputs, port.name, &Port::name);
    return uses[input->tensor] == 0;
  };
  std::erase_if(model.outputs, is_unused);
  std::erase_if(head.graph.inputs, [&](const Port& input) { return uses[input.tensor] == 0; });
  return head;
}

/// What the quantization that is about to be made has to respect. Saved parameters fit only the form of their graph.
MixedFormats mixed_formats_for(const ConvertOptions& options, const Soc& soc, Warnings& warnings) {
  if (options.quant != QuantMode::kInt8) return MixedFormats::kAnywhere;
  if (options.quant_params.empty()) return options.calib.empty() ? MixedFormats::kAnywhere : soc.mixed_formats;
  if (plan_file_has_split_layers(options.quant_params)) return std::max(soc.mixed_formats, MixedFormats::kOnCpuOnly);
  if (soc.mixed_formats != MixedFormats::kAnywhere) {
    warnings.add(cat(options.quant_params, " has layers that mix INT8 and float, which this target leaves to the CPU ",
                     "or to float; calibrate again for it, and save those parameters"));
  }
  return MixedFormats::kAnywhere;
}

PreparedShape prepare_shape(Graph imported, const ConvertOptions& options, const Soc& soc, const Host& host,
                            Warnings& warnings) {
  tie_states(imported, options.states);
  change_input_layouts(imported, options.ports, options.image, host);
  PreparedShape shape{.inputs = Signature::of(imported, imported.inputs)};
  if (options.postprocess) {
    const ModelInterface interface { .inputs = shape.inputs, .preprocessing = options.preprocessing_for(shape.inputs) };
    shape.head = head_for(imported, *options.postprocess, interface);
  }
  imported.remove_dead_nodes();
  shape.graph = imported;
  shape.imported = std::move(imported);
  shape.states = open_states(shape.graph);
  optimize(shape.graph);
  if (!is_quantized(shape.graph)) split_for_integer_kernels(shape.graph, mixed_formats_for(options, soc, warnings));
  legalize(shape.graph, soc);
  return shape;
}

/// One for each --input-shape, and each combination of the sizes of --dim.
std::vector<ImportOptions> requested_imports(const ConvertOptions& options) {
  std::vector<InputShapes> shapes = options.input_shapes;
  if (shapes.empty()) shapes.emplace_back();  // The shapes that the model declares.
  std::vector<ImportOptions> requests;
  for (const InputShapes& given : shapes) {
    for (const NamedLengths& lengths : options.dimensions.combinations()) {
      requests.push_back({.shapes = given,
                          .outputs = options.outputs,
                          .fixed_inputs = options.fixed_inputs,
                          .dimensions = lengths,
                          .max_trips = options.max_trips});
    }
  }
  return requests;
}

/// All that is the same for every shape.
PreparedModel without_shapes(const ImportedModel& imported, const ConvertOptions& options, const Host& host) {
  std::ranges::for_each(imported.notices, host.notice);
  if (options.states.empty()) suggest_states(imported.graph, host);
  return {.source = SourceFacts::of(options.model, imported),
          .normalization = imported.normalization,
          .class_names = imported.class_names};
}

PreparedModel prepare_fixed_shapes(const ConvertOptions& options, const Soc& soc, const Host& host,
                                   Warnings& warnings) {
  PreparedModel prepared;
  for (const ImportOptions& request : requested_imports(options)) {
    ImportedModel imported = load_model(options.model, request);
    if (prepared.shapes.empty()) prepared = without_shapes(imported, options, host);
    PreparedShape shape = prepare_shape(std::move(imported.graph), options, soc, host, warnings);
    const auto has_same_inputs = [&](const PreparedShape& other) { return other.inputs.types == shape.inputs.types; };
    require(std::ranges::none_of(prepared.shapes, has_same_inputs),
            "--input-shape gives the same shapes twice; join the inputs of one shape with ';'");
    require(prepared.shapes.empty() || prepared.shapes.front().inputs.names == shape.inputs.names,
            "an input that one --input-shape fixes is left open by another; give its value with --set-input");
    prepared.shapes.push_back(std::move(shape));
  }
  return prepared;
}

PreparedModel prepare_ranges(const ConvertOptions& options, const Soc& soc, const Host& host, Warnings& warnings) {
  ImportedModel top;
  PreparedShape shape = prepare_ranged_shape(options, soc, top, warnings);
  PreparedModel prepared = without_shapes(top, options, host);
  prepared.shapes.push_back(std::move(shape));
  return prepared;
}

}  // namespace

std::vector<Signature> PreparedModel::input_signatures() const {
  std::vector<Signature> signatures;
  signatures.reserve(shapes.size());
  for (const PreparedShape& shape : shapes) signatures.push_back(shape.inputs);
  return signatures;
}

PreparedModel prepare_model(const ConvertOptions& options, const Soc& soc, const Host& host, Warnings& warnings) {
  PreparedModel prepared = options.dimensions.has_ranges() ? prepare_ranges(options, soc, host, warnings)
                                                           : prepare_fixed_shapes(options, soc, host, warnings);
  warn_of_idle_patterns("--cpu-nodes", options.cpu_nodes, prepared.shapes.front().graph, warnings);
  warn_of_idle_patterns("--keep-float", options.keep_float, prepared.shapes.front().graph, warnings);
  return prepared;
}

}  // namespace omf
