#include "converter/lengths/shape_arithmetic.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <string>
#include <tuple>

#include "converter/lengths/formula_search.h"
#include "converter/lengths/probe_lengths.h"
#include "converter/lengths/unfold.h"
#include "format/limits.h"

namespace omf {
namespace {

/// One element of a constant, as it is in each import.
using Elements = std::vector<double>;

/// The numbers that a model computes from its shapes, each as a formula of the dimensions and of earlier numbers.
class ShapeNumbers {
 public:
  explicit ShapeNumbers(const std::vector<ImportedAt>& imports) {
    for (size_t dimension = 0; dimension < imports.front().lengths.size(); ++dimension) {
      Series lengths;
      for (const ImportedAt& import : imports) lengths.push_back(import.lengths[dimension]);
      add_signal(lengths);
    }
  }

  /// The index of the number that has these values, which vary. Nothing if no formula gives them.
  std::optional<size_t> learn(const Elements& elements) {
    const auto is_length = [](double value) {
      return value == std::floor(value) && std::abs(value) <= limits::kDimension;
    };
    if (!std::ranges::all_of(elements, is_length)) return std::nullopt;
    const Series wanted(elements.begin(), elements.end());
    const auto known = std::ranges::find(signals_, wanted, &Signal::values);
    if (known != signals_.end()) return known - signals_.begin();
    if (without_formula_.contains(wanted)) return std::nullopt;
    std::optional<LengthFormula> formula = find_formula(wanted, signals_);
    if (!formula) {
      without_formula_.insert(wanted);
      return std::nullopt;
    }
    formulas_.push_back(std::move(*formula));
    add_signal(wanted);
    return signals_.size() - 1;
  }

  /// All the numbers, by index. The dimensions are the first.
  void evaluate_at(const Lengths& lengths, Lengths& numbers) const {
    numbers = lengths;
    for (const LengthFormula& formula : formulas_) numbers.push_back(evaluate(formula, numbers));
  }

 private:
  /// To a formula, each number is one more dimension.
  void add_signal(const Series& values) {
    signals_.push_back({.source = {.extents = {{.axis = static_cast<int32_t>(signals_.size())}}}, .values = values});
  }

  std::vector<Signal> signals_;
  std::vector<LengthFormula> formulas_;  ///< Of the signals behind the dimensions.
  std::set<Series> without_formula_;
};

/// One side of a comparison: a number of ShapeNumbers, or else a constant.
struct Side {
  std::optional<size_t> number;
  double constant = 0;

  double value(const Lengths& numbers) const { return number ? static_cast<double>(numbers[*number]) : constant; }
  bool operator<(const Side& other) const {
    return std::pair(number, constant) < std::pair(other.number, other.constant);
  }
};

/// The values that an operator compares its only operand with.
std::vector<double> thresholds_of(const Node& node, const Graph& graph) {
  if (node.as<Cast>() != nullptr && graph.type(node.output()).dtype == DType::kBool) return {0};
  if (node.is(UnaryKind::kClip)) return {node.as<Unary>()->function.alpha, node.as<Unary>()->function.beta};
  const bool turns_at_zero = node.is(UnaryKind::kAbs) || node.is(UnaryKind::kSign) || node.is(UnaryKind::kLeakyRelu);
  return turns_at_zero ? std::vector<double>{0} : std::vector<double>();
}

/// The comparisons and divisions among a model's folded nodes that read a length.
class LengthTests {
 public:
  explicit LengthTests(const std::vector<ImportedAt>& imports) : imports_(imports), numbers_(imports) {
    std::vector<const Graph*> graphs(imports.size());
    std::ranges::transform(imports, graphs.begin(), &ImportedAt::graph);
    varying_ = find_varying_constants(graphs);
    for (const Node& node : graphs.front()->folded_nodes) add_tests_of(node);
  }

  bool empty() const { return comparisons_.empty() && divisions_.empty(); }

  /// Comparisons count together, since a model may ask for two of them at once.
  bool meets_new_outcome(const Lengths& lengths) {
    numbers_.evaluate_at(lengths, values_);
    order_.clear();
    for (const auto& [left, right] : comparisons_) {
      const double difference = left.value(values_) - right.value(values_);
      order_ += difference == 0 ? '=' : difference < 0 ? '<' : '>';
    }
    bool is_new = orders_.insert(order_).second;
    for (const auto& [number, divisor] : divisions_) {
      if (const auto remainder = telling_remainder(values_[number], divisor))
        is_new |= remainders_.emplace(number, divisor, *remainder).second;
    }
    return is_new;
  }

 private:
  /// Each element of a shape, or of what is computed from one. Nothing for a larger tensor, which the device computes
  /// itself, or for truth values, whose comparisons have been met before.
  std::vector<Elements> elements_of(ValueId id) const {
    const TensorType& type = imports_.front().graph->type(id);
    const bool has_one_shape = !varying_.contains(id) || varying_.at(id) == Variation::kInValues;
    if (!has_one_shape || type.dtype == DType::kBool || type.elements() > 2 * int64_t{limits::kRank}) return {};
    std::vector<Elements> elements(type.elements());
    for (const ImportedAt& import : imports_) {
      const Tensor& tensor = *import.graph->constant(id);
      const auto append = [&](const auto& values) {
        for (size_t index = 0; index < elements.size(); ++index)
          elements[index].push_back(static_cast<double>(values[index]));
      };
      if (type.is_real()) {
        append(tensor.to_floats());
      } else {
        append(tensor.to_ints());
      }
    }
    return elements;
  }

  static bool is_constant(const Elements& values) {
    return std::ranges::count(values, values[0]) == std::ssize(values);
  }

  std::optional<Side> side_of(const Elements& values) {
    if (is_constant(values)) return Side{.constant = values[0]};
    const std::optional<size_t> number = numbers_.learn(values);
    return number ? std::optional(Side{.number = number}) : std::nullopt;
  }

  void add_tests_of(const Node& node) {
    using enum BinaryKind;
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return varying_.contains(id); })) return;
    const std::vector<Elements> left = elements_of(node.inputs[0]);
    for (const Elements& values : left) side_of(values);  // Later formulas may build on them.
    for (const double threshold : thresholds_of(node, *imports_.front().graph)) {
      for (const Elements& values : left) add_comparison(node, values, Elements(imports_.size(), threshold));
    }
    const auto* binary = node.as<Binary>();
    const std::vector<Elements> right = binary != nullptr ? elements_of(node.inputs[1]) : std::vector<Elements>();
    if (left.empty() || right.empty()) return;
    for (size_t index = 0; index < std::max(left.size(), right.size()); ++index) {
      const Elements& first = left[index % left.size()];
      const Elements& second = right[index % right.size()];
      if (binary->compares() || node.is(kMin) || node.is(kMax)) add_comparison(node, first, second);
      if (node.is(kDiv) || node.is(kMod) || node.is(kFmod)) add_division(first, second);
    }
  }

  void add_comparison(const Node& node, const Elements& first, const Elements& second) {
    const std::optional<Side> left = side_of(first);
    const std::optional<Side> right = side_of(second);
    if (left && right) {
      if (left->number || right->number) comparisons_.emplace(*left, *right);
      return;
    }
    // A result that varies is computed on the device, or has to fit a formula. Any other would be taken for granted.
    if (!varying_.contains(node.output()))
      unsupported(node.name, ": it compares a number that no formula gives at all lengths");
  }

  void add_division(const Elements& dividend, const Elements& divisor) {
    const std::optional<Side> left = side_of(dividend);
    const double period = std::abs(divisor[0]);
    const bool is_period =
        is_constant(divisor) && period == std::floor(period) && period > 1 && period <= limits::kDimension;
    if (left && left->number && is_period) divisions_.emplace(*left->number, static_cast<int64_t>(period));
  }

  const std::vector<ImportedAt>& imports_;
  VaryingConstants varying_;
  ShapeNumbers numbers_;
  std::set<std::pair<Side, Side>> comparisons_;
  std::set<std::pair<size_t, int64_t>> divisions_;  ///< A number, and what it is divided by.

  // The outcomes that have been met.
  std::set<std::string> orders_;
  std::set<std::tuple<size_t, int64_t, int64_t>> remainders_;
  // Those of one call, kept for their memory.
  Lengths values_;
  std::string order_;
};

}  // namespace

std::vector<Lengths> lengths_with_new_outcomes(const Ranges& ranges, const std::vector<ImportedAt>& imports,
                                               const std::vector<Lengths>& probed) {
  constexpr int64_t kMostSwept = 1 << 24;  // A few seconds, and a quarter of an hour of sound at 16 kHz.
  LengthTests tests(imports);
  if (tests.empty()) return {};
  for (const Lengths& lengths : probed) tests.meets_new_outcome(lengths);
  if (count_choices(ranges) > kMostSwept)
    unsupported("it compares its lengths, and there are more than ", kMostSwept, " choices of them to go through");
  std::vector<Lengths> found;
  sweep(ranges, kMostSwept, [&](const Lengths& lengths) {
    if (tests.meets_new_outcome(lengths)) found.push_back(lengths);
    return true;
  });
  return found;
}

}  // namespace omf
