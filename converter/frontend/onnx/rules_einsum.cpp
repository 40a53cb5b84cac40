// Einsum becomes transposes, sums and matrix products, taking its operands from left to right.

#include <cctype>
#include <sstream>

#include "converter/frontend/lowering/layers.h"
#include "converter/frontend/lowering/reductions.h"
#include "converter/frontend/onnx/rules.h"
#include "format/limits.h"

namespace omf {
namespace {

constexpr std::string_view kEllipsis = "...";

/// A tensor with a letter per axis. The axes under an ellipsis get digits, counted from the last.
struct EinsumTerm {
  ValueId value;
  std::string labels;
};

bool contains(const std::string& labels, char label) { return labels.find(label) != std::string::npos; }

template <class Keep>
std::string filtered(std::string labels, Keep keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

std::string expand_ellipsis(std::string labels, int64_t axes) {
  const size_t at = labels.find(kEllipsis);
  if (at == std::string::npos) return labels;
  require(axes >= 0, "the equation has more letters than an operand has axes");
  const std::string digits = "76543210";
  static_assert(limits::kRank == 8);
  return labels.replace(at, kEllipsis.size(), digits.substr(digits.size() - axes));
}

Shape lengths(const Builder& b, const EinsumTerm& term, const std::string& labels) {
  Shape shape;
  for (const char label : labels) shape.push_back(b.shape(term.value)[term.labels.find(label)]);
  return shape;
}

/// The term with its axes in the order of `labels`.
ValueId arranged(Builder& b, const EinsumTerm& term, const std::string& labels) {
  Shape order;
  for (const char label : labels) order.push_back(static_cast<int64_t>(term.labels.find(label)));
  return b.transpose(term.value, order);
}

/// A repeated letter takes a diagonal.
EinsumTerm take_diagonals(Builder& b, EinsumTerm term) {
  for (size_t axis = 0; axis < term.labels.size(); ++axis) {
    const char label = term.labels[axis];
    if (term.labels.find(label) == axis) continue;
    term.labels[axis] = '#';
    const Shape pair = lengths(b, term, {label, '#'});
    require(pair[0] == pair[1], "a repeated letter has two lengths");
    const std::string others = filtered(term.labels, [&](char other) { return other != label && other != '#'; });
    // Other letters may repeat too, so the axes are moved by position.
    Shape order = iota(std::ssize(term.labels));
    std::stable_partition(order.begin(), order.end(), [&](int64_t at) { return contains(others, term.labels[at]); });
    Shape flat = permuted(b.shape(term.value), order);
    flat.pop_back();
    flat.back() = pair[0] * pair[0];
    const ValueId rows = b.reshape(b.transpose(term.value, order), flat);
    return take_diagonals(b, {b.slice(rows, std::ssize(others), 0, pair[0], pair[0] + 1), others + label});
  }
  return term;
}

/// Sums over the axes whose letters are not in `needed`.
EinsumTerm sum_all_but(Builder& b, const EinsumTerm& term, const std::string& needed) {
  const std::string kept = filtered(term.labels, [&](char label) { return contains(needed, label); });
  Shape axes = iota(std::ssize(term.labels));
  std::erase_if(axes, [&](int64_t axis) { return contains(kept, term.labels[axis]); });
  return {b.reshape(lower_reduce(b, ReduceKind::kSum, term.value, axes), lengths(b, term, kept)), kept};
}

/// The product of two terms, as a batch of matrix products. `needed` has the letters that are used afterwards.
EinsumTerm contract(ImportBuilder& b, EinsumTerm left, EinsumTerm right, const std::string& needed) {
  left = sum_all_but(b, left, needed + right.labels);
  right = sum_all_but(b, right, needed + left.labels);
  const std::string batch =
      filtered(left.labels, [&](char c) { return contains(right.labels, c) && contains(needed, c); });
  const std::string summed =
      filtered(left.labels, [&](char c) { return contains(right.labels, c) && !contains(needed, c); });
  const std::string rows = filtered(left.labels, [&](char c) { return !contains(right.labels, c); });
  const std::string cols = filtered(right.labels, [&](char c) { return !contains(left.labels, c); });
  if (lengths(b, left, summed) != lengths(b, right, summed)) unsupported("a summed letter has two lengths");
  const auto matrices = [&](const EinsumTerm& term, const std::string& down, const std::string& across) {
    Shape shape = lengths(b, term, batch);
    shape.insert(shape.end(), {product(lengths(b, term, down)), product(lengths(b, term, across))});
    return b.reshape(arranged(b, term, batch + down + across), shape);
  };
  const ValueId first = matrices(left, rows, summed);
  const ValueId result = lower_matmul(b, first, matrices(right, summed, cols));
  Shape shape = broadcast_shapes(lengths(b, left, batch), lengths(b, right, batch));
  for (const Shape& part : {lengths(b, left, rows), lengths(b, right, cols)})
    shape.insert(shape.end(), part.begin(), part.end());
  return {b.reshape(result, shape), batch + rows + cols};
}

/// An operand with the letters that the equation gives it.
EinsumTerm labelled(const Builder& b, ValueId value, const std::string& spelled) {
  const int64_t letters = std::ssize(spelled) - std::ssize(kEllipsis);
  const std::string labels = expand_ellipsis(spelled, b.rank(value) - letters);
  const auto is_label = [](unsigned char c) { return std::isalnum(c) != 0; };
  require(std::ssize(labels) == b.rank(value) && std::ranges::all_of(labels, is_label), "'", spelled,
          "' does not describe ", to_string(b.shape(value)));
  return {.value = value, .labels = labels};
}

ValueId einsum(ImportBuilder& b, const SourceNode& node) {
  const std::string equation = filtered(node.required<std::string>("equation"), [](char c) { return c != ' '; });
  const size_t arrow = equation.find("->");
  std::vector<EinsumTerm> terms;
  std::string all;
  // Not with split(), since the part for a scalar is empty.
  std::istringstream operands(equation.substr(0, arrow) + ",");
  for (std::string spelled; std::getline(operands, spelled, ',');) {
    const EinsumTerm term = labelled(b, node[terms.size()], spelled);
    all += term.labels;
    terms.push_back(take_diagonals(b, term));
  }
  require(terms.size() == node.inputs.size(), "the equation does not match the number of operands");

  // Without an arrow, the result has the letters that occur once, in alphabetical order.
  std::string implicit = filtered(
      all, [&](unsigned char c) { return std::isalpha(c) != 0 && std::ranges::count(all, static_cast<char>(c)) == 1; });
  std::ranges::sort(implicit);
  const auto broadcast_axes = std::ssize(filtered("01234567", [&](char digit) { return contains(all, digit); }));
  const std::string output =
      expand_ellipsis(arrow == std::string::npos ? "..." + implicit : equation.substr(arrow + 2), broadcast_axes);

  EinsumTerm result = terms.front();
  for (size_t next = 1; next < terms.size(); ++next) {
    std::string needed = output;
    for (size_t later = next + 1; later < terms.size(); ++later) needed += terms[later].labels;
    result = contract(b, result, terms[next], needed);
  }
  return arranged(b, sum_all_but(b, result, output), output);
}

}  // namespace

ImportRules einsum_rules() { return {{"Einsum", kAnyNumber, einsum}}; }

}  // namespace omf
