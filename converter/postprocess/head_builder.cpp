#include "converter/postprocess/head_builder.h"

#include "calibration/metrics/metrics.h"
#include "calibration/metrics/output_traits.h"
#include "support/text.h"

namespace omf {

HeadBuilder::HeadBuilder(Graph& head, const Graph& model, const std::optional<PictureSize>& picture)
    : Builder(head), model_(model), model_outputs_(Signature::of(model, model.outputs)), picture_(picture) {
  for (const Port& port : model.outputs) input(port.name, model.type(port.tensor));
}

bool HeadBuilder::holds_probabilities(size_t output) const {
  return output_traits(model_)[output] == OutputTrait::kProbability;
}

std::vector<size_t> HeadBuilder::find_outputs(const std::string& name,
                                              const std::function<bool(const TensorType&)>& fits,
                                              const std::string& needs) const {
  const std::vector<std::string>& names = model_outputs_.names;
  const Types& types = model_outputs_.types;
  if (!name.empty() && std::ranges::count(names, name) == 0) {
    fail_as(ErrorKind::kUsage, "the model has no output '", name, "', only ", join(names), suggestion(name, names));
  }
  std::vector<size_t> found;
  std::vector<std::string> others;
  for (size_t output = 0; output < names.size(); ++output) {
    if (!name.empty() && names[output] != name) continue;
    const TensorType& candidate = types[output];
    if (holds_floats(candidate) && candidate.elements() > 0 && fits(candidate)) {
      found.push_back(output);
    } else {
      others.push_back(cat("'", names[output], "' ", to_string(candidate)));
    }
  }
  if (found.empty()) {
    fail_as(ErrorKind::kUsage, "it needs ", needs, ", but the model gives ", join(others),
            "; choose another head, or other tensors with --outputs");
  }
  return found;
}

ValueId HeadBuilder::take(size_t output) {
  if (model_.outputs[output].row_count != kAbsent) {
    fail_as(ErrorKind::kUsage, "output '", model_outputs_.names[output],
            "' has been through the model's own suppression; leave the head out, or cut before that with --outputs");
  }
  taken_.insert(output);
  return graph_.inputs[output].tensor;
}

void HeadBuilder::give(const std::string& name, ValueId value, ValueId row_count) {
  graph_.outputs.push_back({.name = name, .tensor = value, .row_count = row_count});
}

void HeadBuilder::give_results_of(const Graph& part, const std::vector<ValueId>& inputs) {
  for (const Port& port : splice(graph_, part, inputs)) give(port.name, port.tensor, port.row_count);
}

void HeadBuilder::finish() {
  std::set<std::string> names_in_use;
  for (const Port& port : model_.inputs) names_in_use.insert(port.name);
  for (size_t output = 0; output < graph_.inputs.size(); ++output) {
    if (!taken_.contains(output)) names_in_use.insert(graph_.inputs[output].name);
  }
  for (const Port& port : graph_.outputs) {
    if (names_in_use.contains(port.name)) {
      fail_as(ErrorKind::kUsage, "it gives '", port.name,
              "', and so is an input or another output of the model named; rename that, or drop it with --outputs");
    }
  }
  for (size_t output = 0; output < graph_.inputs.size(); ++output) {
    if (!taken_.contains(output)) give(graph_.inputs[output].name, graph_.inputs[output].tensor);
  }
  graph_.remove_dead_nodes();
}

HeadBuilder::Best HeadBuilder::best(ValueId x, int64_t axis, int64_t count) {
  const std::vector<ValueId> results = add_all(TopK{.axis = axis, .count = count}, {x});
  return {.values = results[0], .indices = results[1]};
}

ValueId HeadBuilder::count_true(ValueId flags) {
  return reshape(add(Reduce{.kind = ReduceKind::kSum}, {cast(flags, DType::kInt64)}), {});
}

void settle_classes(HeadSpec& spec, int64_t classes) {
  if (spec.classes != 0 && spec.classes != classes) {
    fail_as(ErrorKind::kUsage, "classes=", spec.classes, " was given, but the model has ", classes);
  }
  spec.classes = classes;
}

std::vector<Port> splice(Graph& graph, const Graph& part, const std::vector<ValueId>& inputs) {
  ensure(inputs.size() == part.inputs.size(), "a spliced graph has the wrong number of inputs");
  std::vector<ValueId> new_ids(part.values.size(), kAbsent);
  for (size_t index = 0; index < inputs.size(); ++index) new_ids[part.inputs[index].tensor] = inputs[index];
  const auto renumber = [&](ValueId& id) {
    if (id == kAbsent) return;
    if (new_ids[id] == kAbsent) new_ids[id] = graph.add_value(part.values[id]);
    id = new_ids[id];
  };
  for (Node node : part.nodes) {
    std::ranges::for_each(node.inputs, renumber);
    std::ranges::for_each(node.outputs, renumber);
    graph.nodes.push_back(std::move(node));
  }
  std::vector<Port> outputs = part.outputs;
  for (Port& port : outputs) {
    renumber(port.tensor);
    renumber(port.row_count);
  }
  return outputs;
}

}  // namespace omf
