#include "converter/stages/ports.h"

#include "calibration/statistics/range_rules.h"
#include "converter/choices.h"
#include "optimizer/ports.h"

namespace omf {
namespace {

ValueId value_of_port(const std::vector<Port>& ports, const std::string& name) {
  return std::ranges::find(ports, name, &Port::name)->tensor;
}

Range calibrated_range(ValueId value, const std::string& port, const PortRanges& ranges) {
  const auto found = ranges.statistics.find(tensor_names(ranges.graph)[value]);
  require(found != ranges.statistics.end() && found->second.finite, "'", port,
          "' is constant, empty or not finite on the samples, so it cannot have 8 bits; use fp16");
  return found->second.range();
}

// Statistics are kept for float32 tensors only, so an FP16 port is measured on the other side of its Cast.

Range input_range(const std::string& name, const PortRanges& ranges) {
  // With the range that the plan gave it, the first layer reads the port as it is.
  if (ranges.plan.tensors.contains(name)) return ranges.plan.tensors.at(name).range;
  ValueId value = value_of_port(ranges.graph.inputs, name);
  for (const Node& node : ranges.graph.nodes) {
    const bool widens_value = node.as<Cast>() != nullptr && node.inputs[0] == value;
    if (widens_value && !ranges.graph.type(value).is_real()) value = node.output();
  }
  return calibrated_range(value, name, ranges);
}

Range output_range(const std::string& name, const PortRanges& ranges) {
  ValueId value = value_of_port(ranges.graph.outputs, name);
  for (const Node& node : ranges.graph.nodes) {
    const bool narrows_to_value = node.as<Cast>() != nullptr && node.output() == value;
    if (narrows_to_value && !ranges.graph.type(value).is_real()) value = node.inputs[0];
  }
  return calibrated_range(value, name, ranges);
}

}  // namespace

void change_input_layouts(Graph& graph, const PortOptions& ports, const ImageOptions& image, const Host& host) {
  if (!ports.input_layout) return;
  bool has_image_input = false;
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    const Signature input = Signature::of(graph, {graph.inputs[index]});
    if (input.types.front().rank() != 4) continue;
    has_image_input = true;
    if (image.resolve(input).layout != *ports.input_layout) {
      change_input_layout(graph, index, *ports.input_layout);
    } else if (!image.layout) {
      host.notice(cat("by its shape ", to_string(input.types.front().shape), ", input '", input.names.front(),
                      "' is taken to be ", name_in(kLayouts, *ports.input_layout),
                      " already, and stays as it is; if it is not, say so with --layout"));
    }
  }
  require(has_image_input, "--input-layout needs an input with four dimensions");
}

void change_port_types(Graph& graph, const PortOptions& ports, const Soc& soc, const PortRanges& ranges) {
  const auto first_added = static_cast<ValueId>(graph.values.size());
  change_input_types(graph, ports.input_type,
                     [&](const Port& port) { return encoding_for(input_range(port.name, ranges)); });
  change_output_types(graph, ports.output_type,
                      [&](const Port& port) { return encoding_for(output_range(port.name, ranges)); });
  if (!soc.has_npu) return;
  for (Node& node : graph.nodes) {
    const bool writes_new_output = node.output() >= first_added;
    const bool reads_new_input = node.inputs[0] >= first_added && node.as<Reshape>() == nullptr;
    if (writes_new_output || reads_new_input) node.placement = Placement::cpu_because("it changes the type of a port");
  }
}

}  // namespace omf
