#include "converter/postprocess/head.h"

#include <map>

#include "calibration/metrics/metrics.h"
#include "converter/frontend/load_model.h"
#include "converter/postprocess/head_builder.h"
#include "support/text.h"

namespace omf {
namespace {

constexpr std::string_view kHeadNodePrefix = "postprocess/";

/// For each input of the user's head, the output of the model that feeds it: by name, or if no name matches, in order.
std::vector<size_t> match_head_inputs(const std::vector<DeclaredInput>& inputs,
                                      const std::vector<std::string>& outputs) {
  std::vector<size_t> by_name;
  std::vector<size_t> in_order;
  std::vector<std::string> names;
  for (const DeclaredInput& input : inputs) {
    const auto found = std::ranges::find(outputs, input.name);
    if (found != outputs.end()) by_name.push_back(found - outputs.begin());
    in_order.push_back(names.size());
    names.push_back(input.name);
  }
  if (!inputs.empty() && by_name.size() == inputs.size()) return by_name;
  if (by_name.empty() && inputs.size() == outputs.size()) return in_order;
  fail_as(ErrorKind::kUsage, "its inputs are [", join(names), "], but the model's outputs are [", join(outputs),
          "]; name each input like the output that feeds it");
}

void build_file_head(HeadBuilder& b, const HeadSpec& spec) {
  const Signature& outputs = b.model_outputs();
  const std::vector<DeclaredInput> inputs = declared_inputs(spec.file);
  const std::vector<size_t> sources = match_head_inputs(inputs, outputs.names);
  const auto refuse_input = [&](size_t input, const std::string& declared) {
    fail_as(ErrorKind::kUsage, "its input '", inputs[input].name, "' is ", declared, ", but the model's output '",
            outputs.names[sources[input]], "' is ", to_string(outputs.types[sources[input]]));
  };
  ImportOptions options;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const Shape& shape = outputs.types[sources[input]].shape;
    if (!inputs[input].accepts(shape)) refuse_input(input, cat("[", inputs[input].dimensions_text(), "]"));
    options.shapes[inputs[input].name] = shape;
  }
  const Graph part = load_model(spec.file, options).graph;

  std::vector<ValueId> values;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const TensorType& wanted = part.type(part.inputs[input].tensor);
    const ValueId value = b.take(sources[input]);
    const bool both_are_floats = holds_floats(wanted) && holds_floats(b.type(value));
    if (wanted.dtype != b.type(value).dtype && !both_are_floats) refuse_input(input, to_string(wanted));
    values.push_back(b.cast(value, wanted.dtype));
  }
  b.give_results_of(part, values);
}

void build_head_of_kind(HeadBuilder& b, HeadSpec& spec) {
  switch (spec.kind) {
    case HeadKind::kSsd:
      return build_ssd_head(b, spec);
    case HeadKind::kYoloV5:
      return build_yolov5_head(b, spec);
    case HeadKind::kYoloV8:
      return build_yolov8_head(b, spec);
    case HeadKind::kYoloV10:
      return build_yolov10_head(b, spec);
    case HeadKind::kYoloX:
      return build_yolox_head(b, spec);
    case HeadKind::kTopK:
      return build_top_k_head(b, spec);
    case HeadKind::kArgmax:
      return build_argmax_head(b, spec);
    case HeadKind::kCtc:
      return build_ctc_head(b, spec);
    case HeadKind::kFile:
      return build_file_head(b, spec);
  }
}

/// Reports and traces tell nodes apart by name. Those of the user's own head keep theirs, after the prefix.
void name_head_nodes(Graph& head) {
  std::map<std::string, int> uses;
  for (Node& node : head.nodes) {
    const std::string name = node.name.empty() ? name_of(node.op) : node.name;
    const int earlier = uses[name]++;
    node.name = cat(kHeadNodePrefix, name, earlier == 0 ? "" : cat("#", earlier));
  }
}

}  // namespace

Head build_head(const HeadSpec& spec, const Graph& model, const std::optional<PictureSize>& picture) {
  Head head{.spec = spec};
  const std::string text = to_string(spec);
  with_context(cat("--postprocess ", text.substr(0, text.find(':'))), [&] {
    HeadBuilder builder(head.graph, model, picture);
    build_head_of_kind(builder, head.spec);
    builder.finish();
  });
  name_head_nodes(head.graph);
  ensure_passes("the head", [&] { head.graph.verify(); });
  return head;
}

void append_head(Graph& graph, const Graph& head, const Placement& placement) {
  require(Signature::of(graph, graph.outputs) == Signature::of(head, head.inputs),
          "the post-processing was made for a model with other outputs");
  std::vector<ValueId> raw_outputs;
  raw_outputs.reserve(graph.outputs.size());
  for (const Port& port : graph.outputs) raw_outputs.push_back(port.tensor);

  const size_t first_head_node = graph.nodes.size();
  std::vector<Port> outputs = splice(graph, head, raw_outputs);
  for (size_t index = first_head_node; index < graph.nodes.size(); ++index) graph.nodes[index].placement = placement;
  // An output that only passes through keeps its count of valid rows.
  for (Port& port : outputs) {
    const auto raw = std::ranges::find(graph.outputs, port.tensor, &Port::tensor);
    if (raw == graph.outputs.end()) continue;
    port.row_count = raw->row_count;
    port.counted_axis = raw->counted_axis;
  }
  graph.outputs = std::move(outputs);
}

}  // namespace omf
