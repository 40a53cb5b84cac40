#include "format/lengths.h"

#include <algorithm>
#include <cstdlib>

#include "format/limits.h"

namespace omf {
namespace {

// With these bounds, no formula overflows.
constexpr size_t kMostDimensions = 16;
constexpr size_t kMostTerms = 16;
constexpr int64_t kLargestProduct = int64_t{1} << 48;

struct LengthAttributeFinder {
  std::vector<LengthAttribute> found;

  template <class T>
  LengthAttributeFinder& operator()(const char* name, T& value) {
    if constexpr (std::is_same_v<T, int64_t>) {
      found.push_back({name, &value});
    } else if constexpr (std::is_same_v<T, Shape>) {
      for (int64_t& element : value) found.push_back({name, &element});
    } else if constexpr (std::is_class_v<T>) {
      T::attributes(value, *this);
    }
    return *this;
  }
};

int64_t divide_rounding_down(int64_t value, int64_t divisor) { return value / divisor - (value % divisor < 0 ? 1 : 0); }

/// The tensor that an input axis belongs to.
TensorId bound_input(const Program& program, const Binding& axis) {
  const size_t ports = program.inputs.size();
  return axis.owner < ports ? program.inputs[axis.owner].tensor : program.states[axis.owner - ports].input;
}

/// Gives whether any attribute has changed. `next` moves past the bindings of this operation.
bool apply_attributes(Program& program, size_t operation, const Lengths& lengths, size_t& next) {
  const std::vector<Binding>& bindings = program.ranges.attributes;
  const auto has_binding = [&] { return next < bindings.size() && bindings[next].owner == operation; };
  if (!has_binding()) return false;
  const std::vector<LengthAttribute> attributes = length_attributes(program.operations[operation].op);
  bool changed = false;
  for (; has_binding(); ++next) {
    require(bindings[next].position < attributes.size(), "invalid attribute in a range");
    int64_t& attribute = *attributes[bindings[next].position].value;
    const int64_t value = evaluate(bindings[next].formula, lengths, program.tensors);
    changed = changed || attribute != value;
    attribute = value;
  }
  return changed;
}

void infer_results(Program& program, const Operation& operation, std::vector<bool>& resized) {
  const Operands operands = program.operands(operation);
  Types results = infer_types(operation.op, operands);
  require(results.size() == operation.outputs.size(), "wrong number of results");
  for (size_t index = 0; index < results.size(); ++index) {
    TensorType& type = program.tensors[operation.outputs[index]].type;
    require(type.rank() == results[index].rank(), "the rank of its result changes");
    resized[operation.outputs[index]] = type.shape != results[index].shape;
    type.shape = results[index].shape;
    type.validate();
    results[index] = type;
  }
  check_types(operation.op, operands, results);
}

/// `exists` tells the tensors that the formula may read.
void validate_formula(const Program& program, const LengthFormula& formula, const std::vector<bool>& exists) {
  const auto is_small = [](int64_t number) { return number >= -limits::kDimension && number <= limits::kDimension; };
  const auto is_valid = [&](const Extent& extent) {
    const auto axis = static_cast<size_t>(extent.axis);
    if (extent.tensor == Extent::kOfDimension) return axis < program.ranges.dimensions.size();
    const auto tensor = static_cast<size_t>(extent.tensor);
    return tensor < exists.size() && exists[tensor] && axis < program.type(extent.tensor).shape.size();
  };
  bool valid = formula.terms.size() <= kMostTerms && is_small(formula.constant) && is_small(formula.offset) &&
               is_small(formula.modulus) && is_small(formula.divisor) && formula.modulus >= 0 && formula.divisor > 0;
  for (const ExtentProduct& term : formula.terms)
    valid = valid && is_small(term.factor) && term.extents.size() <= kMostTerms &&
            std::all_of(term.extents.begin(), term.extents.end(), is_valid);
  require(valid, "invalid formula in a range");
}

void check_is_chosen_by_caller(const Program& program, const Binding& axis) {
  const std::string& input = program.inputs[axis.owner].name;
  for (const ExtentProduct& term : axis.formula.terms) {
    for (const Extent& extent : term.extents) {
      if (!is_carried(program, extent.axis)) continue;
      unsupported("input '", input, "' would grow with the state, along '", program.ranges.dimensions[extent.axis].name,
                  "'; if it is a mask, fix it with --set-input ", input, "=1");
    }
  }
}

void validate_bindings(const Program& program) {
  std::vector<bool> exists(program.tensors.size());
  for (const Binding& axis : program.ranges.input_axes) {
    const bool has_input = axis.owner < program.inputs.size() + program.states.size();
    require(has_input && axis.position < program.type(bound_input(program, axis)).shape.size(),
            "invalid axis in a range");
    validate_formula(program, axis.formula, exists);
    require(axis.owner < program.inputs.size() || dimension_of(axis), "an axis of a state is not simply a dimension");
  }
  for (const Binding& axis : program.ranges.input_axes) {
    if (axis.owner < program.inputs.size()) check_is_chosen_by_caller(program, axis);
  }
  for (const Port& port : program.inputs) exists[port.tensor] = true;
  for (const State& state : program.states) exists[state.input] = true;
  size_t passed = 0;
  for (const Binding& attribute : program.ranges.attributes) {
    require(attribute.owner >= passed && attribute.owner < program.operations.size(), "invalid operation in a range");
    for (; passed < attribute.owner; ++passed) {
      for (const TensorId id : program.operations[passed].outputs) exists[id] = true;
    }
    validate_formula(program, attribute.formula, exists);
  }
}

}  // namespace

std::string range_text(const Dimension& dimension) {
  return cat(dimension.low, "..", dimension.high, dimension.step == 1 ? "" : cat(":", dimension.step));
}

void check_length(const Dimension& dimension, int64_t length) {
  if (dimension.allows(length)) return;
  fail("dimension '", dimension.name, "' is ", length, ", outside its range ", range_text(dimension));
}

Lengths lowest_lengths(const Ranges& ranges) {
  Lengths lengths;
  for (const Dimension& dimension : ranges.dimensions) lengths.push_back(dimension.low);
  return lengths;
}

Lengths highest_lengths(const Ranges& ranges) {
  Lengths lengths;
  for (const Dimension& dimension : ranges.dimensions) lengths.push_back(dimension.high);
  return lengths;
}

std::string lengths_text(const Ranges& ranges, const Lengths& lengths) {
  std::string text;
  for (size_t index = 0; index < lengths.size(); ++index)
    text += cat(index == 0 ? "" : ", ", ranges.dimensions[index].name, "=", lengths[index]);
  return text;
}

size_t find_dimension(const Ranges& ranges, std::string_view name) {
  for (size_t index = 0; index < ranges.dimensions.size(); ++index) {
    if (ranges.dimensions[index].name == name) return index;
  }
  std::string known;
  for (const Dimension& dimension : ranges.dimensions) known += cat(" '", dimension.name, "'");
  fail_as(ErrorKind::kUsage, "there is no dimension '", name, "' with a range", known.empty() ? "" : ", only", known);
}

bool is_carried(const Program& program, size_t dimension) {
  const std::vector<Binding>& axes = program.ranges.input_axes;
  return std::any_of(axes.begin(), axes.end(), [&](const Binding& axis) {
    return axis.owner >= program.inputs.size() && dimension_of(axis) == dimension;
  });
}

std::vector<LengthAttribute> length_attributes(Op& op) {
  LengthAttributeFinder finder;
  std::visit([&](auto& typed) { finder("", typed); }, op);
  return std::move(finder.found);
}

int64_t sum_of_terms(const LengthFormula& formula, const Lengths& lengths, const std::vector<TensorSlot>& tensors) {
  int64_t sum = formula.constant;
  for (const ExtentProduct& term : formula.terms) {
    int64_t value = term.factor;
    for (const auto& [tensor, axis] : term.extents) {
      const int64_t length = tensor == Extent::kOfDimension ? lengths[axis] : tensors[tensor].type.shape[axis];
      require(length == 0 || std::abs(value) <= kLargestProduct / length, "a length is beyond the limits");
      value *= length;
    }
    sum += value;
  }
  return sum;
}

int64_t evaluate(const LengthFormula& formula, const Lengths& lengths, const std::vector<TensorSlot>& tensors) {
  int64_t value = sum_of_terms(formula, lengths, tensors);
  if (formula.modulus > 0) value -= divide_rounding_down(value, formula.modulus) * formula.modulus;
  return divide_rounding_down(value + formula.offset, formula.divisor);
}

std::optional<size_t> dimension_of(const Binding& input_axis) {
  const LengthFormula& formula = input_axis.formula;
  const bool is_plain = formula.terms.size() == 1 && formula.terms[0].factor == 1 &&
                        formula.terms[0].extents.size() == 1 && formula.modulus == 0 && formula.offset == 0 &&
                        formula.divisor == 1;
  return is_plain ? std::optional<size_t>(formula.terms[0].extents[0].axis) : std::nullopt;
}

void read_lengths(const Ranges& ranges, size_t input, size_t input_rank, const Shape& shape, Lengths& lengths) {
  for (const Binding& axis : ranges.input_axes) {
    const size_t from_end = input_rank - axis.position;
    const std::optional<size_t> dimension = dimension_of(axis);
    if (axis.owner == input && dimension && from_end <= shape.size())
      lengths[*dimension] = shape[shape.size() - from_end] - axis.formula.constant;
  }
}

TensorType input_type_at(const Ranges& ranges, size_t input, TensorType type, const Lengths& lengths) {
  for (const Binding& axis : ranges.input_axes) {
    if (axis.owner == input) type.shape[axis.position] = evaluate(axis.formula, lengths);
  }
  return type;
}

void size_inputs(Program& program, const Lengths& lengths) {
  for (const Binding& axis : program.ranges.input_axes)
    program.tensors[bound_input(program, axis)].type.shape[axis.position] = evaluate(axis.formula, lengths);
}

std::vector<size_t> apply_lengths(Program& program, const Lengths& lengths) {
  for (size_t index = 0; index < lengths.size(); ++index)
    check_length(program.ranges.dimensions[index], lengths[index]);
  std::vector<bool> resized(program.tensors.size());
  for (const Binding& axis : program.ranges.input_axes) {
    const TensorId id = bound_input(program, axis);
    if (program.type(id).shape[axis.position] != evaluate(axis.formula, lengths)) resized[id] = true;
  }
  size_inputs(program, lengths);
  for (const Binding& axis : program.ranges.input_axes) program.type(bound_input(program, axis)).validate();

  std::vector<size_t> changed;
  size_t next_binding = 0;
  const auto is_resized = [&](TensorId id) { return id != kAbsent && resized[id]; };
  for (size_t index = 0; index < program.operations.size(); ++index) {
    const Operation& operation = program.operations[index];
    with_context(operation.name, [&] {
      const bool has_new_attributes = apply_attributes(program, index, lengths, next_binding);
      if (!has_new_attributes && std::none_of(operation.inputs.begin(), operation.inputs.end(), is_resized)) return;
      infer_results(program, operation, resized);
      changed.push_back(index);
    });
  }
  return changed;
}

void check_fits_plan(const Program& program, const std::vector<size_t>& operations, const Program& planned) {
  const auto fits = [&](TensorId id) { return program.type(id).bytes() <= planned.type(id).bytes(); };
  for (const Binding& axis : program.ranges.input_axes)
    require(fits(bound_input(program, axis)), "an input is larger than at the top of the range");
  for (const size_t index : operations) {
    const Operation& operation = program.operations[index];
    require(std::all_of(operation.outputs.begin(), operation.outputs.end(), fits), operation.name,
            ": its result is larger than at the top of the range");
  }
}

void check_states_fit(const Program& program, const Lengths& lengths) {
  const size_t first = program.inputs.size();
  Lengths next = lengths;
  for (size_t index = 0; index < program.states.size(); ++index) {
    const Shape& grown = program.type(program.states[index].output).shape;
    read_lengths(program.ranges, first + index, grown.size(), grown, next);
  }
  for (size_t index = 0; index < program.states.size(); ++index) {
    const State& state = program.states[index];
    const TensorType& before = program.type(state.input);
    const TensorType& after = program.type(state.output);
    if (after == input_type_at(program.ranges, first + index, before, next) && after.bytes() >= before.bytes())
      continue;
    fail("the state '", state.name, "' goes from ", to_string(before.shape), " to ", to_string(after.shape),
         "; a state may only grow, along a dimension that has a range");
  }
}

void validate_ranges(const Program& program) {
  const Ranges& ranges = program.ranges;
  if (ranges.empty()) return require(ranges.input_axes.empty() && ranges.attributes.empty(), "invalid range");
  require(ranges.dimensions.size() <= kMostDimensions, "more than ", kMostDimensions, " dimensions have a range");
  for (const Dimension& dimension : ranges.dimensions) {
    const bool is_bounded = dimension.low >= 0 && dimension.high <= limits::kDimension && dimension.step > 0;
    require(is_bounded && dimension.allows(dimension.high), "invalid range");
  }
  for (const Partition& partition : program.partitions)
    require(partition.device == Device::kCpu, "a program with ranges has an NPU partition");
  validate_bindings(program);

  Program sized = program;
  const auto is_unchanged = [](const TensorSlot& a, const TensorSlot& b) { return a.type.shape == b.type.shape; };
  require(apply_lengths(sized, highest_lengths(ranges)).empty() &&
              std::equal(sized.tensors.begin(), sized.tensors.end(), program.tensors.begin(), is_unchanged),
          "the program is not at the top of its ranges");
  check_states_fit(sized, highest_lengths(ranges));
  check_fits_plan(sized, apply_lengths(sized, lowest_lengths(ranges)), program);
  check_states_fit(sized, lowest_lengths(ranges));
  for (const State& state : sized.states)
    require(sized.type(state.initial) == sized.type(state.input), "a state does not start at the bottom of its range");
}

}  // namespace omf
