#include "converter/export/notes.h"

#include <nlohmann/json.hpp>

#include "converter/choices.h"
#include "converter/export/formats.h"

namespace omf {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ExportNotes::OutputNotes, name, whole, count)

namespace {

template <class Value, size_t kCount>
Value named_by(const nlohmann::json& name, const NameTable<Value, kCount>& table) {
  for (const NamedValue<Value>& entry : table) {
    if (name == entry.name) return entry.value;
  }
  fail("unknown name ", name.dump());
}

nlohmann::json json_of_steps(const Preprocessing& steps) {
  return {{"color", name_in(kColors, steps.color)},
          {"layout", name_in(kLayouts, steps.layout)},
          {"resize", name_in(kFits, steps.fit)},
          {"short_side", steps.short_side},
          {"pad_value", steps.pad_value},
          {"mean", steps.mean},
          {"std", steps.deviation}};
}

Preprocessing steps_of_json(const nlohmann::json& steps) {
  return {.color = named_by(steps.at("color"), kColors),
          .layout = named_by(steps.at("layout"), kLayouts),
          .fit = named_by(steps.at("resize"), kFits),
          .short_side = steps.at("short_side").get<int32_t>(),
          .pad_value = steps.at("pad_value").get<uint8_t>(),
          .mean = steps.at("mean").get<std::vector<float>>(),
          .deviation = steps.at("std").get<std::vector<float>>()};
}

nlohmann::json json_of_shape(const ExportNotes::ShapeNotes& shape) {
  nlohmann::json outputs = nlohmann::json::array();
  for (size_t index = 0; index < shape.raw_outputs.names.size(); ++index) {
    const TensorType& type = shape.raw_outputs.types[index];
    outputs.push_back({{"name", shape.raw_outputs.names[index]}, {"dtype", type.dtype}, {"shape", type.shape}});
  }
  return {{"inputs", shape.inputs}, {"raw_outputs", outputs}};
}

ExportNotes::ShapeNotes shape_of_json(const nlohmann::json& found) {
  ExportNotes::ShapeNotes shape{.inputs = found.at("inputs").get<InputShapes>()};
  for (const nlohmann::json& output : found.at("raw_outputs")) {
    const TensorType type{.dtype = output.at("dtype").get<DType>(), .shape = output.at("shape").get<Shape>()};
    require(type.dtype <= DType::kLast, "its notes name an unknown element type");
    type.validate();
    shape.raw_outputs.names.push_back(output.at("name").get<std::string>());
    shape.raw_outputs.types.push_back(type);
  }
  return shape;
}

}  // namespace

ExportNotes ExportNotes::of(const Model& model, std::span<const Program> programs, size_t first) {
  ExportNotes notes{.preprocessing = model.preprocessing,
                    .class_names = model.class_names,
                    .task = model.task,
                    .postprocess = model.postprocess};
  for (size_t index = 0; index < programs.size(); ++index) {
    ShapeNotes& shape = notes.shapes.emplace_back();
    for (const Port& port : programs[index].inputs) shape.inputs[port.name] = programs[index].type(port.tensor).shape;
    if (model.heads.empty()) continue;
    const Program& head = model.heads[first + index];
    shape.raw_outputs = Signature::of(head, head.inputs);
  }
  for (const Port& port : programs.front().outputs) {
    OutputNotes& output = notes.outputs.emplace_back(OutputNotes{.name = port.name});
    if (port.row_count == kAbsent) continue;
    output.whole = inner_tensor_name(port.tensor);
    output.count = inner_tensor_name(port.row_count);
  }
  for (const Port& port : model.programs.front().inputs) {
    if (!port.moved_to) continue;
    notes.input_layout = port.moved_to;
    notes.moved_inputs.push_back(port.name);
  }
  return notes;
}

std::string ExportNotes::text() const {
  nlohmann::json notes{
      {"class_names", class_names}, {"task", task}, {"postprocess", postprocess}, {"moved_inputs", moved_inputs}};
  for (const ShapeNotes& shape : shapes) notes["shapes"].push_back(json_of_shape(shape));
  notes["outputs"] = outputs;
  if (preprocessing) notes["preprocessing"] = json_of_steps(*preprocessing);
  if (input_layout) notes["input_layout"] = name_in(kLayouts, *input_layout);
  return notes.dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
}

ExportNotes ExportNotes::parse(const std::string& text) {
  try {
    const nlohmann::json found = nlohmann::json::parse(text);
    ExportNotes notes;
    found.at("class_names").get_to(notes.class_names);
    found.at("outputs").get_to(notes.outputs);
    found.at("task").get_to(notes.task);
    found.at("postprocess").get_to(notes.postprocess);
    found.at("moved_inputs").get_to(notes.moved_inputs);
    for (const nlohmann::json& shape : found.at("shapes")) notes.shapes.push_back(shape_of_json(shape));
    if (found.contains("preprocessing")) notes.preprocessing = steps_of_json(found.at("preprocessing"));
    if (found.contains("input_layout")) notes.input_layout = named_by(found.at("input_layout"), kLayouts);
    return notes;
  } catch (const nlohmann::json::exception& error) {
    fail("the notes that omforge left in it are damaged; export it again (", error.what(), ")");
  }
}

}  // namespace omf
