#include "converter/lengths/generalize.h"

#include <algorithm>

#include "converter/lengths/alike.h"
#include "converter/lengths/formula_search.h"
#include "format/serialize.h"
#include "optimizer/memory_plan.h"

namespace omf {
namespace {

/// An operator with its lengths left out.
FlatOp without_lengths(Op op) {
  for (const LengthAttribute& attribute : length_attributes(op)) *attribute.value = 0;
  return flatten(op);
}

bool differ_only_in_lengths(const TensorSlot& a, const TensorSlot& b) {
  if (a.constant || b.constant) return a.constant && b.constant && are_equal(a.constant, b.constant);
  return a.type.rank() == b.type.rank() && a.type.with_shape({}) == b.type.with_shape({});
}

bool are_same_body(const Body& a, const Body& b) {
  const Segments first = serialize({.programs = {*a}});
  const Segments second = serialize({.programs = {*b}});
  return first.graph.view() == second.graph.view() && first.weights.view() == second.weights.view();
}

void check_only_lengths_differ(const Program& a, const Program& b) {
  if (const Operation* unlike = first_unlike(a.operations, b.operations))
    unsupported(unlike->name, ": it becomes other operations at other lengths");
  const auto is_alike = [&](TensorId id) {
    return id == kAbsent || differ_only_in_lengths(a.tensors[id], b.tensors[id]);
  };
  for (size_t index = 0; index < a.operations.size(); ++index) {
    const Operation& operation = a.operations[index];
    const FlatOp first = without_lengths(operation.op);
    const FlatOp second = without_lengths(b.operations[index].op);
    if (first.ints != second.ints || first.floats != second.floats)
      unsupported(operation.name, ": a factor or a mode of it changes with the length");
    if (!std::ranges::equal(bodies_of(operation.op), bodies_of(b.operations[index].op), are_same_body))
      unsupported(operation.name, ": its body changes with the length, and a body has fixed shapes");
    if (!std::ranges::all_of(operation.inputs, is_alike) || !std::ranges::all_of(operation.outputs, is_alike))
      unsupported(operation.name, ": its constants change with the length");
  }
  for (size_t index = 0; index < a.outputs.size(); ++index) {
    if (a.outputs[index].tensor != b.outputs[index].tensor || !is_alike(a.outputs[index].tensor))
      unsupported("output '", a.outputs[index].name, "' is another constant or tensor at other lengths");
  }
}

/// Goes through the probes' programs side by side, and finds a formula for each number in which they differ.
class RangeFinder {
 public:
  RangeFinder(const std::vector<Dimension>& dimensions, const std::vector<ProgramAt>& probes)
      : probes_(probes), first_(*probes.front().program), ranges_{.dimensions = dimensions} {}

  Ranges find() {
    for (int32_t index = 0; index < std::ssize(ranges_.dimensions); ++index) {
      const Series lengths = series([&](const ProgramAt& probe) { return probe.lengths[index]; });
      add_signal(known_, {.source = {.extents = {{.axis = index}}}, .values = lengths});
    }
    std::vector<std::pair<std::string, TensorId>> inputs;
    for (const Port& port : first_.inputs) inputs.emplace_back(port.name, port.tensor);
    for (const State& state : first_.states) inputs.emplace_back(state.name, state.input);
    for (uint32_t index = 0; index < inputs.size(); ++index)
      bind_axes(index, inputs[index].first, inputs[index].second);
    for (const auto& [name, tensor] : inputs) add_axes(known_, tensor);
    for (uint32_t index = 0; index < first_.operations.size(); ++index) {
      bind_attributes(index);
      for (const TensorId id : first_.operations[index].outputs) add_axes(known_, id);
    }
    return ranges_;
  }

 private:
  template <class Read>
  Series series(const Read& read) const {
    Series values(probes_.size());
    std::ranges::transform(probes_, values.begin(), read);
    return values;
  }

  Signal axis_signal(TensorId tensor, int32_t axis) const {
    return {.source = {.extents = {{.tensor = tensor, .axis = axis}}},
            .values = series([&](const ProgramAt& probe) { return probe.program->type(tensor).shape[axis]; })};
  }

  static void add_signal(std::vector<Signal>& signals, const Signal& signal) {
    if (varies(signal.values) && std::ranges::count(signals, signal.values, &Signal::values) == 0)
      signals.push_back(signal);
  }

  void add_axes(std::vector<Signal>& signals, TensorId tensor) const {
    for (int32_t axis = 0; axis < first_.type(tensor).rank(); ++axis) add_signal(signals, axis_signal(tensor, axis));
  }

  void bind_axes(uint32_t input, const std::string& name, TensorId tensor) {
    for (int32_t axis = 0; axis < first_.type(tensor).rank(); ++axis) {
      const Series lengths = axis_signal(tensor, axis).values;
      if (!varies(lengths)) continue;
      const std::optional<LengthFormula> formula = find_formula(lengths, known_);
      if (!formula) unsupported("input '", name, "': no formula gives the length of its axis ", axis);
      ranges_.input_axes.push_back({.owner = input, .position = static_cast<uint32_t>(axis), .formula = *formula});
    }
  }

  /// Its own operand's axes come first: an attribute is far likelier to follow those than others that equal them here.
  std::vector<Signal> signals_for(const Operation& operation) const {
    std::vector<Signal> signals;
    add_axes(signals, operation.inputs[0]);
    for (const Signal& signal : known_) add_signal(signals, signal);
    return signals;
  }

  void bind_attributes(uint32_t index) {
    const Operation& operation = first_.operations[index];
    std::vector<Series> attributes;
    for (const ProgramAt& probe : probes_) {
      Op op = probe.program->operations[index].op;
      const std::vector<LengthAttribute> found = length_attributes(op);
      attributes.resize(found.size());
      for (size_t position = 0; position < found.size(); ++position)
        attributes[position].push_back(*found[position].value);
    }
    for (uint32_t position = 0; position < attributes.size(); ++position) {
      if (!varies(attributes[position])) continue;
      const std::optional<LengthFormula> formula = find_formula(attributes[position], signals_for(operation));
      if (!formula) {
        Op op = operation.op;
        unsupported(operation.name, ": no formula gives its '", length_attributes(op)[position].name,
                    "' at all lengths");
      }
      ranges_.attributes.push_back({.owner = index, .position = position, .formula = *formula});
    }
  }

  const std::vector<ProgramAt>& probes_;
  const Program& first_;
  Ranges ranges_;
  std::vector<Signal> known_;  ///< The different lengths that exist so far.
};

}  // namespace

Program generalize(const std::vector<Dimension>& dimensions, const std::vector<ProgramAt>& probes) {
  Program program = *probes.front().program;
  for (const ProgramAt& probe : probes) check_only_lengths_differ(program, *probe.program);
  program.ranges = RangeFinder(dimensions, probes).find();
  with_context("at the top of the range", [&] { apply_lengths(program, highest_lengths(program.ranges)); });
  plan_memory(program);
  with_context("at the bottom of the range", [&] { program.validate(); });
  return program;
}

}  // namespace omf
