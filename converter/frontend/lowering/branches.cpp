#include "converter/frontend/lowering/branches.h"

#include <functional>

#include "converter/frontend/lowering/counts.h"
#include "converter/frontend/lowering/settings.h"

namespace omf {
namespace {

/// Chooses between two lists of tensors of equal types, none of which is counted.
using Chooser = std::function<ValueIds(const ValueIds& chosen, const ValueIds& otherwise)>;

/// The axis on which two results may differ in length: one that is counted in either, or on which either is empty, as
/// where a detector has found nothing.
std::optional<int64_t> open_axis(ImportBuilder& b, ValueId first, ValueId second) {
  for (const ValueId id : {first, second}) {
    if (const auto counted = b.counted_axis(id)) return counted->axis;
  }
  const bool one_is_empty = (b.type(first).elements() == 0) != (b.type(second).elements() == 0);
  return one_is_empty ? differing_axis(b.shape(first), b.shape(second)) : std::nullopt;
}

bool can_stand_for_each_other(ImportBuilder& b, ValueId first, ValueId second) {
  if (first < 0 || second < 0 || b.type(first).dtype != b.type(second).dtype) return false;
  if (b.shape(first) == b.shape(second)) return true;
  const std::optional<int64_t> axis = open_axis(b, first, second);
  return axis && axis == differing_axis(b.shape(first), b.shape(second));
}

/// A counted result is chosen as two values: its elements at their capacity, and its count.
ValueIds choose_with_counts(ImportBuilder& b, Term condition, const ValueIds& chosen, const ValueIds& otherwise,
                            const Chooser& chooser) {
  require(chosen.size() == otherwise.size(), "its branches have different numbers of outputs");
  ValueIds firsts;
  ValueIds seconds;
  for (size_t index = 0; index < chosen.size(); ++index) {
    const ValueId first = chosen[index];
    const ValueId second = otherwise[index];
    if (first == second) continue;
    if (!can_stand_for_each_other(b, first, second)) {
      const auto describe = [&](ValueId id) { return id < 0 ? "a sequence" : to_string(b.type(id)); };
      unsupported("a condition that is computed at run time makes result ", index, " either ", describe(first), " or ",
                  describe(second), "; ", how_to_fix(b, condition.id()));
    }
    if (const std::optional<int64_t> axis = open_axis(b, first, second)) {
      const int64_t capacity = std::max(b.shape(first)[*axis], b.shape(second)[*axis]);
      firsts.insert(firsts.end(), {with_capacity(b, first, *axis, capacity), valid_length(b, first, *axis).id()});
      seconds.insert(seconds.end(), {with_capacity(b, second, *axis, capacity), valid_length(b, second, *axis).id()});
    } else {
      firsts.push_back(first);
      seconds.push_back(second);
    }
  }

  const ValueIds selected = chooser(firsts, seconds);
  auto next = selected.begin();
  ValueIds results = chosen;
  for (size_t index = 0; index < chosen.size(); ++index) {
    if (chosen[index] == otherwise[index]) continue;
    results[index] = *next++;
    if (const std::optional<int64_t> axis = open_axis(b, chosen[index], otherwise[index]))
      results[index] = b.with_count(results[index], {.axis = *axis, .count = *next++});
  }
  return results;
}

ValueIds choose_by_element(Term condition, const ValueIds& chosen, const ValueIds& otherwise) {
  Builder& b = condition.builder();
  ValueIds selected;
  for (size_t index = 0; index < chosen.size(); ++index)
    selected.push_back(choose(condition, {b, chosen[index]}, {b, otherwise[index]}).id());
  return selected;
}

}  // namespace

std::optional<bool> known_truth(Term condition) {
  const Tensor* known = condition.builder().graph().constant(condition.id());
  return known == nullptr ? std::nullopt : std::optional(known->to_ints().front() != 0);
}

ValueIds select_results(ImportBuilder& b, Term condition, const ValueIds& chosen, const ValueIds& otherwise) {
  return choose_with_counts(b, condition, chosen, otherwise, std::bind_front(choose_by_element, condition));
}

ValueIds lower_branches(ImportBuilder& b, Term condition, const ValueIds& chosen, const ValueIds& otherwise,
                        int64_t first_node) {
  const auto run_one = [&](const ValueIds& firsts, const ValueIds& seconds) {
    const NodeList then_nodes = nodes_behind(b, firsts, first_node);
    const NodeList else_nodes = nodes_behind(b, seconds, first_node);
    if (are_harmless(b.graph(), then_nodes) && are_harmless(b.graph(), else_nodes))
      return choose_by_element(condition, firsts, seconds);

    std::set<ValueId> outer;
    add_outer_values(b.graph(), then_nodes, firsts, outer);
    add_outer_values(b.graph(), else_nodes, seconds, outer);
    const ValueIds arguments(outer.begin(), outer.end());
    If op;
    op.bodies = {make_body(b.graph(), then_nodes, arguments, firsts),
                 make_body(b.graph(), else_nodes, arguments, seconds)};
    ValueIds operands{condition.id()};
    for (const ValueId id : arguments) operands.push_back(b.at_capacity(id));
    return b.add_all(op, operands);
  };
  return choose_with_counts(b, condition, chosen, otherwise, run_one);
}

}  // namespace omf
