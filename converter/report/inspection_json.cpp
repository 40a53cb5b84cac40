// docs/command-line.md lists the keys; they may be added to, never changed.

#include "converter/report/inspection_json.h"

#include "converter/report/json_text.h"
#include "converter/report/phrases.h"

namespace omf {
namespace {

using Json = nlohmann::ordered_json;

Json ports_json(const Program& program, const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    const TensorType& type = program.type(port.tensor);
    list.push_back({{"name", port.name}, {"type", name_of(type.dtype)}, {"shape", type.shape}});
  }
  return list;
}

Json program_json(const Program& program, const ShapeFacts& facts) {
  Json entry{{"inputs", ports_json(program, program.inputs)},
             {"outputs", ports_json(program, program.outputs)},
             {"states", Json::array()},
             {"multiply_accumulates", facts.multiply_accumulates},
             {"int8_share", facts.int8_share},
             {"npu_share", facts.npu_share}};
  for (const State& state : program.states) entry["states"].push_back(state.name);
  for (const OperationReport& operation : facts.operations) {
    entry["operations"].push_back({{"name", operation.name},
                                   {"op", operation.op},
                                   {"device", name_of(operation.device)},
                                   {"precision", precision_name(operation.precision)}});
  }
  return entry;
}

}  // namespace

std::string to_json(const Inspection& found) {
  Json root = Json::object();
  if (const auto& source = found.source)
    root["source"] = {{"format", source->format}, {"producer", source->producer}, {"nodes", source->operator_counts}};
  if (const auto& file = found.container) {
    root["container"] = {{"format_version", file->version},
                         {"model_version", file->model_version},
                         {"signed", file->is_signed},
                         {"encrypted", file->is_encrypted}};
  }
  if (const auto& model = found.model) {
    const ModelFacts facts = ModelFacts::of(*model);
    root["soc"] = model->soc;
    root["quantization"] = model->quantization;
    root["memory_bytes"] = facts.memory_bytes();
    for (size_t shape = 0; shape < facts.shapes.size(); ++shape)
      root["shapes"].push_back(program_json(model->programs[shape], facts.shapes[shape]));
  }
  return indented_json(root);
}

}  // namespace omf
