#include "converter/stages/exported_model.h"

#include <utility>

#include "converter/export/formats.h"
#include "converter/export/notes.h"
#include "converter/frontend/load_model.h"
#include "converter/stages/assemble.h"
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

}  // namespace

Model open_exported_model(const std::string& path, const Host& host, Warnings& warnings) {
  const std::optional<std::string> text = model_attachment(path, kNotesName);
  const ExportNotes notes = text ? with_context(path, [&] { return ExportNotes::parse(*text); }) : ExportNotes();
  ConvertOptions options{.model = path};
  for (const ExportNotes::ShapeNotes& shape : notes.shapes) options.input_shapes.push_back(shape.inputs);

  const Soc soc = load_soc(options.soc);
  const PreparedModel prepared = prepare_model(options, soc, host, warnings);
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
