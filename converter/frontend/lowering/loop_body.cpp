#include "converter/frontend/lowering/loop_body.h"

#include "converter/frontend/lowering/counts.h"
#include "format/limits.h"

namespace omf {

LoopBody::LoopBody(ImportBuilder& b, const SourceLoop& loop) : b_(b), loop_(loop), bound_(loop.own_bound(b)) {
  for (const ValueId initial : loop.carried) carried_.push_back({.initial = initial});
  // Each round but the last widens a value or lowers the bound, which cannot go on for ever.
  while (!write_trip()) {
  }
  for (const ValueId row : trip_.rows) {
    if (b_.counted_axis(row)) unsupported("it collects results whose length depends on the data");
  }
}

bool LoopBody::write_trip() {
  first_node_ = std::ssize(b_.graph().nodes);
  index_ = b_.placeholder({.dtype = DType::kInt64});
  ValueIds given;
  for (Carried& value : carried_) given.push_back(value.changes ? add_inputs(value) : value.initial);
  trip_ = loop_.write_trip({.index = {b_, index_}, .carried = given, .label = "body", .is_certain = false});

  bool is_final = true;
  for (size_t index = 0; index < carried_.size(); ++index)
    is_final &= allows_for(carried_[index], given[index], trip_.carried[index]);
  if (!is_final || has_read_condition_) return is_final;

  has_read_condition_ = true;
  const std::optional<int64_t> found = bound_by_condition(trip_.goes_on, 0);
  if (!found || (bound_ && *bound_ <= *found)) return true;
  bound_ = found;
  // The room for a value that grows follows from the bound.
  return std::ranges::none_of(carried_, [](const Carried& value) { return value.growth > 0; });
}

ValueId LoopBody::add_inputs(Carried& value) {
  TensorType type = b_.type(value.initial).decoded();
  if (value.axis) type.shape[*value.axis] = capacity_of(value);
  value.elements = b_.placeholder(type);
  if (!value.axis) return value.elements;
  value.count = b_.placeholder({.dtype = DType::kInt64});
  return b_.with_count(value.elements, {.axis = *value.axis, .count = value.count});
}

int64_t LoopBody::capacity_of(const Carried& value) const {
  return b_.shape(value.initial)[*value.axis] + bound() * value.growth;
}

std::optional<int64_t> LoopBody::steady_growth(const Carried& value, ValueId next) const {
  const LinearForm length = linear_form(b_, valid_length(b_, next, *value.axis).id());
  const LinearForm growth = length.plus(linear_form(b_, value.count), -1);
  return growth.is_constant() ? std::optional(growth.constant) : std::nullopt;
}

bool LoopBody::allows_for(Carried& value, ValueId given, ValueId next) {
  if (next == given) return true;
  if (given < 0 || next < 0) unsupported("it changes a sequence");
  const Shape& before = b_.shape(given);
  const Shape& after = b_.shape(next);
  std::optional<int64_t> axis = differing_axis(before, after);
  bool is_possible = b_.type(given).dtype == b_.type(next).dtype && (axis || before == after);
  for (const ValueId id : {given, next}) {
    const std::optional<CountedAxis> counted = b_.counted_axis(id);
    if (counted && !axis) axis = counted->axis;
    is_possible &= !counted || counted->axis == axis;
  }
  if (!is_possible) unsupported("a trip turns ", to_string(b_.type(given)), " into ", to_string(b_.type(next)));

  const int64_t growth = axis ? std::max<int64_t>(after[*axis] - before[*axis], 0) : 0;
  if (!value.changes || (axis && !value.axis)) {
    value = {.initial = value.initial, .changes = true, .axis = axis, .growth = growth};
    return false;
  }
  if (growth > 0 && steady_growth(value, next).value_or(INT64_MAX) > value.growth)
    unsupported("a value grows on axis ", *axis, ", and not by the same length in every trip");
  return true;
}

std::optional<std::pair<int64_t, int64_t>> LoopBody::progression_of(const Element& element) const {
  if (element.first == index_) return std::pair<int64_t, int64_t>(0, 1);
  const auto value = std::ranges::find(carried_, element.first, &Carried::elements);
  if (value == carried_.end() || value->axis) return std::nullopt;
  const LinearForm first = linear_form(b_, value->initial, element.second);
  const LinearForm step =
      linear_form(b_, trip_.carried[value - carried_.begin()], element.second).plus({.factors = {{element, 1}}}, -1);
  if (!first.is_constant() || !step.is_constant() || step.constant <= 0) return std::nullopt;
  return std::pair(first.constant, step.constant);
}

/// Finds the bound of a loop that goes on while `counter < limit`, perhaps among other conditions.
std::optional<int64_t> LoopBody::bound_by_condition(ValueId condition, int depth) const {
  constexpr int kDeepestCondition = 8;
  const Node* node = b_.producer(condition);
  if (node == nullptr || depth == kDeepestCondition) return std::nullopt;
  const bool is_conjunction = node->is(BinaryKind::kMin);
  if (is_conjunction || node->as<Reshape>() != nullptr) {
    std::optional<int64_t> least;
    for (const ValueId part : node->inputs) {
      const std::optional<int64_t> found = bound_by_condition(part, depth + 1);
      if (found && (!least || *found < *least)) least = found;
    }
    return least;
  }
  if (!node->is(BinaryKind::kLess) && !node->is(BinaryKind::kLessOrEqual)) return std::nullopt;

  const LinearForm counter = linear_form(b_, node->inputs[0]);
  const std::optional<int64_t> limit = largest_value(b_, node->inputs[1]);
  if (!limit || counter.factors.size() != 1 || counter.factors.begin()->second != 1) return std::nullopt;
  const auto progression = progression_of(counter.factors.begin()->first);
  if (!progression) return std::nullopt;
  const auto [first, step] = *progression;
  for (const int64_t number : {first, step, counter.constant, *limit}) {
    if (number < -limits::kTrips || number > limits::kTrips) return std::nullopt;
  }
  const int64_t end = node->is(BinaryKind::kLess) ? *limit : *limit + 1;
  const int64_t trips = 1 + ceil_div(std::max<int64_t>(end - first - counter.constant, 0), step);
  return trips <= limits::kTrips ? std::optional(trips) : std::nullopt;
}

bool LoopBody::is_harmless() const {
  if (!bound_ || std::ranges::any_of(carried_, [](const Carried& value) { return value.axis.has_value(); }))
    return false;
  ValueIds results = trip_.carried;
  results.insert(results.end(), trip_.rows.begin(), trip_.rows.end());
  results.push_back(trip_.goes_on);
  return are_harmless(b_.graph(), nodes_behind(b_, results, first_node_), *bound_);
}

NodeList LoopBody::nodes_of_each_trip(const ValueIds& inputs, const ValueIds& outputs) const {
  std::set<ValueId> within(inputs.begin(), inputs.end());
  NodeList nodes;
  for (const Node* node : nodes_behind(b_, outputs, first_node_)) {
    const bool reads_within = std::ranges::any_of(node->inputs, [&](ValueId id) { return within.contains(id); });
    if (!reads_within && !may_fail(b_.graph(), *node)) continue;
    nodes.push_back(node);
    within.insert(node->outputs.begin(), node->outputs.end());
  }
  return nodes;
}

LoopResults LoopBody::add_loop() {
  const ValueId trips = loop_.trips ? loop_.trips->id() : b_.constant(Tensor::of_ints({}, {INT64_MAX}));
  ValueIds operands{trips, loop_.condition.id()};
  ValueIds inputs{index_};
  ValueIds outputs{trip_.goes_on};
  const auto carry = [&](ValueId initial, ValueId input, ValueId next) {
    operands.push_back(initial);
    inputs.push_back(input);
    outputs.push_back(next);
  };
  for (size_t index = 0; index < carried_.size(); ++index) {
    const Carried& value = carried_[index];
    const ValueId next = trip_.carried[index];
    if (value.axis) {
      const int64_t capacity = capacity_of(value);
      carry(with_capacity(b_, value.initial, *value.axis, capacity), value.elements,
            with_capacity(b_, next, *value.axis, capacity));
      carry(valid_length(b_, value.initial, *value.axis).id(), value.count, valid_length(b_, next, *value.axis).id());
    } else if (value.changes) {
      carry(value.initial, value.elements, next);
    }
  }
  Loop op;
  op.max_trips = bound();
  op.carried = std::ssize(inputs) - static_cast<int64_t>(Loop::kFirstCarriedPort);
  outputs.insert(outputs.end(), trip_.rows.begin(), trip_.rows.end());

  const NodeList nodes = nodes_of_each_trip(inputs, outputs);
  std::set<ValueId> outer;
  add_outer_values(b_.graph(), nodes, outputs, outer);
  for (const ValueId id : inputs) outer.erase(id);
  for (const ValueId id : outer) {
    inputs.push_back(id);
    operands.push_back(b_.at_capacity(id));
  }
  op.bodies = {make_body(b_.graph(), nodes, inputs, outputs)};
  return with_counts(with_context(cat("with room for ", bound(), " trips"), [&] { return b_.add_all(op, operands); }));
}

LoopResults LoopBody::with_counts(const ValueIds& results) {
  const bool has_constant_trips = loop_.trips && b_.graph().constant(loop_.trips->id()) != nullptr;
  const bool makes_all_trips = has_constant_trips && loop_.own_bound(b_) && known_truth(loop_.condition) == true &&
                               known_truth({b_, trip_.goes_on}) == true;
  auto next = results.begin() + Loop::kFirstCarriedPort;
  LoopResults counted;
  for (size_t index = 0; index < carried_.size(); ++index) {
    const Carried& value = carried_[index];
    counted.carried.push_back(value.changes ? *next++ : value.initial);
    if (!value.axis) continue;
    const ValueId count = *next++;
    const bool ends_full = makes_all_trips && !b_.counted_axis(value.initial) &&
                           steady_growth(value, trip_.carried[index]) == value.growth;
    if (!ends_full)
      counted.carried.back() = b_.with_count(counted.carried.back(), {.axis = *value.axis, .count = count});
  }
  for (size_t list = 0; list < loop_.lists; ++list, ++next)
    counted.lists.push_back(makes_all_trips ? *next : b_.with_count(*next, {.axis = 0, .count = results.front()}));
  return counted;
}

}  // namespace omf
