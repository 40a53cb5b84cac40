#include "converter/stages/exported_model.h"

#include <algorithm>
#include <utility>

#include "converter/export/formats.h"
#include "converter/export/notes.h"
#include "converter/frontend/load_model.h"
#include "converter/frontend/tflite/import.h"
#include "converter/stages/assemble.h"
#include "format/file.h"
#include "optimizer/builder.h"
#include "optimizer/lower.h"

namespace omf {
namespace {

Program rebuild_head(const ExportNotes& notes, size_t shape, const Program& program) {
  Graph raw;
  Builder builder(raw);
  const Signature& outputs = notes.shapes[shape].raw_outputs;
  for (size_t index = 0; index < outputs.names.size(); ++index)
    builder.input(outputs.names[index], outputs.types[index]);
  raw.outputs = std::exchange(raw.inputs, {});
  const ModelInterface model{.inputs = Signature::of(program, program.inputs), .preprocessing = notes.preprocessing};
  return lower(build_head(parse_head(notes.postprocess), raw, model.picture_size()).graph).program;
}

/// Our importer takes no SLICE of a computed size, so such a TFLite file is cut in front of those at its outputs.
std::vector<std::string> tensors_to_cut_at(const ExportNotes& notes) {
  std::vector<std::string> names;
  for (const ExportNotes::OutputNotes& output : notes.outputs) {
    for (const std::string& name : {output.whole.empty() ? output.name : output.whole, output.count}) {
      if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  return names;
}

/// Gives a graph that was cut there its own outputs again.
void restore_outputs(Graph& graph, const ExportNotes& notes) {
  const std::vector<Port> cut = std::exchange(graph.outputs, {});
  const auto port_named = [&](const std::string& name) {
    const auto found = std::ranges::find(cut, name, &Port::name);
    require(found != cut.end(), "the tensor '", name, "' of its notes is missing; export it again");
    return *found;
  };
  for (const ExportNotes::OutputNotes& output : notes.outputs) {
    Port& port = graph.outputs.emplace_back(port_named(output.whole.empty() ? output.name : output.whole));
    port.name = output.name;
    if (!output.count.empty()) port.row_count = port_named(output.count).tensor;
  }
}

}  // namespace

Model open_exported_model(const std::string& path, const Host& host, Warnings& warnings) {
  const std::optional<std::string> text = model_attachment(path, kNotesName);
  const ExportNotes notes = text ? with_context(path, [&] { return ExportNotes::parse(*text); }) : ExportNotes();
  ConvertOptions options{.model = path};
  for (const ExportNotes::ShapeNotes& shape : notes.shapes) options.input_shapes.push_back(shape.inputs);

  const Soc soc = load_soc(options.soc);
  const auto has_count = [](const ExportNotes::OutputNotes& output) { return !output.count.empty(); };
  const bool is_cut = std::ranges::any_of(notes.outputs, has_count) && looks_like_tflite(read_file(path));
  if (is_cut) options.outputs = tensors_to_cut_at(notes);
  PreparedModel prepared = prepare_model(options, soc, host, warnings);
  if (is_cut) restore_outputs(prepared.shapes.front().graph, notes);
  const QuantScheme scheme = choose_scheme(options, prepared, host, warnings);
  Model model = assemble_model(place_without_samples(prepared, soc, {}), scheme, {}, options.ports, soc).model;
  model.preprocessing = notes.preprocessing;
  model.class_names = notes.class_names;
  model.task = notes.task;
  model.postprocess = notes.postprocess;
  for (size_t shape = 0; shape < notes.shapes.size(); ++shape) {
    Program& program = model.programs[shape];
    for (Port& port : program.inputs) {
      if (std::ranges::count(notes.moved_inputs, port.name) > 0) port.moved_to = notes.input_layout;
    }
    if (!notes.postprocess.empty()) model.heads.push_back(rebuild_head(notes, shape, program));
  }
  return model;
}

}  // namespace omf
