#include "format/precisions.h"

#include <algorithm>
#include <utility>

namespace omf {
namespace {

template <class Item, class Same>
bool all_alike(const std::vector<Item>& first, const std::vector<Item>& second, Same same) {
  return std::equal(first.begin(), first.end(), second.begin(), second.end(), same);
}

/// Whether a session can go from one program to the other with the caller's buffers, its lengths and its state.
bool are_interchangeable(const Program& first, const Program& second) {
  const auto same_port = [&](const Port& a, const Port& b) {
    return a.name == b.name && first.type(a.tensor) == second.type(b.tensor) && a.scale == b.scale &&
           a.zero_point == b.zero_point && a.counted_axis == b.counted_axis;
  };
  const auto same_state = [&](const State& a, const State& b) {
    return first.type(a.input) == second.type(b.input) && first.type(a.initial).shape == second.type(b.initial).shape;
  };
  const auto same_range = [](const Dimension& a, const Dimension& b) {
    return a.name == b.name && a.low == b.low && a.high == b.high && a.step == b.step;
  };
  return all_alike(first.inputs, second.inputs, same_port) && all_alike(first.outputs, second.outputs, same_port) &&
         all_alike(first.states, second.states, same_state) &&
         all_alike(first.ranges.dimensions, second.ranges.dimensions, same_range);
}

}  // namespace

std::vector<std::string> precision_names(const Model& model) {
  std::vector<std::string> names{model.precision.empty() ? model.quantization : model.precision};
  for (const Model& other : model.alternatives) names.push_back(other.precision);
  return names;
}

size_t find_precision(const std::vector<std::string>& names, std::string_view name) {
  std::string known;
  for (size_t index = 0; index < names.size(); ++index) {
    if (name.empty() || names[index] == name) return index;
    known += cat(index == 0 ? "" : ", ", names[index]);
  }
  fail_as(ErrorKind::kUsage, "the container has no precision '", name, "', only ", known);
}

std::vector<Model> split_precisions(Model model) {
  std::vector<Model> all = std::exchange(model.alternatives, {});
  for (Model& other : all) {
    other.version = model.version;
    other.rollout = model.rollout;
  }
  all.insert(all.begin(), std::move(model));
  return all;
}

Model with_only_precision(Model model, std::string_view name) {
  const size_t index = find_precision(precision_names(model), name);
  return std::move(split_precisions(std::move(model))[index]);
}

void validate_alternatives(const Model& model) {
  const std::vector<std::string> names = precision_names(model);
  for (const Model& other : model.alternatives) {
    require(other.alternatives.empty(), "a precision has precisions of its own");
    other.validate();
    require(!other.precision.empty() && std::count(names.begin(), names.end(), other.precision) == 1,
            "two precisions have the name '", other.precision, "'");
    require(all_alike(model.programs, other.programs, are_interchangeable), "precision '", other.precision,
            "' has other inputs, outputs or state than '", names.front(), "'");
  }
}

}  // namespace omf
