#include "calibration/runner.h"
#include "calibration/statistics/range_rules.h"
#include "converter/options.h"
#include "optimizer/ports.h"

namespace omf {
namespace {

DType parse_type(const char* flag, const std::string& name) {
  check_choice(flag, name, {"fp32", "fp16", "uint8", "int8"});
  return name == "fp32"    ? DType::kFloat32
         : name == "fp16"  ? DType::kFloat16
         : name == "uint8" ? DType::kUint8
                           : DType::kInt8;
}

}  // namespace

void PortOptions::check(bool has_calibration) const {
  if (!input_type.empty()) parse_type("--input-type", input_type);
  if (!output_type.empty()) parse_type("--output-type", output_type);
  if (!input_layout.empty()) check_choice("--input-layout", input_layout, {"nchw", "nhwc"});
  if (are_quantized() && !has_calibration)
    fail_as(ErrorKind::kUsage, "8-bit inputs and outputs need --calib, which gives their ranges");
}

void PortOptions::change_layouts(Graph& graph, const ImageOptions& image) const {
  if (input_layout.empty()) return;
  const Layout target = input_layout == "nhwc" ? Layout::kNhwc : Layout::kNchw;
  bool has_image = false;
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    const Signature input = Signature::of(graph, {graph.inputs[index]});
    if (input.types[0].rank() != 4) continue;
    has_image = true;
    if (image.resolve(input).layout != target) change_input_layout(graph, index, target);
  }
  require(has_image, "--input-layout needs an input with four dimensions");
}

ImageOptions PortOptions::moved(ImageOptions image) const {
  if (!input_layout.empty()) image.layout = input_layout;
  return image;
}

void PortOptions::change_types(Graph& graph, const Soc& soc,
                               const std::function<Range(const Port&, bool)>& range_of) const {
  const auto first_new = static_cast<ValueId>(graph.values.size());
  if (!input_type.empty())
    change_input_types(graph, parse_type("--input-type", input_type),
                       [&](const Port& port) { return encoding_for(range_of(port, true)); });
  if (!output_type.empty())
    change_output_types(graph, parse_type("--output-type", output_type),
                        [&](const Port& port) { return encoding_for(range_of(port, false)); });
  for (Node& node : graph.nodes) {
    const bool added = node.output() >= first_new || (node.inputs[0] >= first_new && node.as<Reshape>() == nullptr);
    if (added && soc.has_npu) node.placement = Placement::cpu_because("it changes the type of a port");
  }
}

Range port_range(const std::string& name, bool is_input, const Graph& graph, const Statistics& statistics,
                 const QuantPlan& plan) {
  if (is_input && plan.tensors.contains(name)) return plan.tensors.at(name).range;
  const std::vector<Port>& ports = is_input ? graph.inputs : graph.outputs;
  ValueId id = std::ranges::find(ports, name, &Port::name)->tensor;
  // Statistics are of float32 tensors, so an FP16 port is measured on the other side of its Cast.
  for (const Node& node : graph.nodes) {
    if (graph.type(id).is_real() || node.as<Cast>() == nullptr || id != (is_input ? node.inputs[0] : node.output()))
      continue;
    id = is_input ? node.output() : node.inputs[0];
  }
  const auto found = statistics.find(tensor_names(graph)[id]);
  require(found != statistics.end() && found->second.finite, "'", name,
          "' is constant, empty or not finite on the samples, so it cannot have 8 bits; use fp16");
  return found->second.range();
}

}  // namespace omf
