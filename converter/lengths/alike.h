#pragma once

#include <algorithm>
#include <vector>

#include "format/tensor.h"

/// Compares what was made at different lengths.
namespace omf {

inline bool are_equal(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && (a.data<void>() == b.data<void>() || a.bytes().view() == b.bytes().view());
}

/// Makes each constant among a graph's values, or a program's tensors, share its bytes with the one at the same index
/// of `known` if they are equal. So probes take the memory of one model, and compare quickly.
template <class Slots>
void share_equal_constants(Slots& slots, const Slots& known) {
  for (size_t index = 0; index < std::min(slots.size(), known.size()); ++index) {
    Tensor& constant = slots[index].constant;
    if (constant && known[index].constant && are_equal(constant, known[index].constant))
      constant = known[index].constant;
  }
}

/// The first of a graph's nodes, or of a program's operations, that is another operator or has other operands than its
/// counterpart. Null if there is none.
template <class Nodes>
const typename Nodes::value_type* first_unlike(const Nodes& a, const Nodes& b) {
  const auto are_alike = [](const auto& x, const auto& y) {
    return x.op.index() == y.op.index() && x.inputs == y.inputs && x.outputs == y.outputs;
  };
  const auto [in_a, in_b] = std::ranges::mismatch(a, b, are_alike);
  if (in_a != a.end()) return &*in_a;
  return in_b != b.end() ? &*in_b : nullptr;
}

/// The largest group of `indices` whose members are all alike.
template <class AreAlike>
std::vector<size_t> largest_group(const std::vector<size_t>& indices, const AreAlike& are_alike) {
  std::vector<std::vector<size_t>> groups;
  for (const size_t index : indices) {
    const auto group = std::ranges::find_if(groups, [&](const auto& members) { return are_alike(members[0], index); });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(index);
  }
  return *std::ranges::max_element(groups, {}, [](const auto& members) { return members.size(); });
}

}  // namespace omf
