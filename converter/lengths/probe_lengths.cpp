#include "converter/lengths/probe_lengths.h"

#include <algorithm>
#include <random>
#include <set>
#include <string_view>

namespace omf {
namespace {

constexpr int64_t kLongestFullPeriod = 8;

/// Tells whether a program at its present lengths meets a case that it has not met before. The padding of a strided
/// window, and any formula that divides, depend on remainders, which a few probes can miss by chance.
class RemainderCases {
 public:
  explicit RemainderCases(Program program) {
    for (Operation& operation : program.operations) {
      for (const auto& [name, value] : length_attributes(operation.op)) {
        if (name == std::string_view("stride") && *value > 1) strides_.emplace(operation.inputs[0], *value);
      }
    }
  }

  bool meets_new_case(const Program& program, const Lengths& lengths) {
    const size_t known = met_.size();
    int64_t site = 0;
    for (const auto& [tensor, stride] : strides_) {
      for (const int64_t length : program.type(tensor).shape) meet(site++, length, stride);
    }
    for (const auto* bindings : {&program.ranges.input_axes, &program.ranges.attributes}) {
      for (const Binding& binding : *bindings) {
        const LengthFormula& formula = binding.formula;
        const int64_t period = formula.modulus > 0 ? formula.modulus : formula.divisor;
        if (period > 1) meet(site++, sum_of_terms(formula, lengths, program.tensors), period);
      }
    }
    return met_.size() > known;
  }

 private:
  void meet(int64_t site, int64_t value, int64_t period) {
    if (const auto remainder = telling_remainder(value, period)) met_.emplace(site, *remainder);
  }

  std::set<std::pair<TensorId, int64_t>> strides_;
  std::set<std::pair<int64_t, int64_t>> met_;
};

}  // namespace

std::optional<int64_t> telling_remainder(int64_t value, int64_t period) {
  const int64_t remainder = (value % period + period) % period;
  const bool is_telling = period <= kLongestFullPeriod || remainder == 0 || remainder == period - 1;
  return is_telling ? std::optional(remainder) : std::nullopt;
}

std::vector<Lengths> first_probes(const Ranges& ranges) {
  const Lengths lowest = lowest_lengths(ranges);
  const Lengths highest = highest_lengths(ranges);
  std::vector<Lengths> probes{highest};
  const auto add = [&](const Lengths& lengths) {
    if (std::ranges::count(probes, lengths) == 0) probes.push_back(lengths);
  };

  // A formula has two or three numbers to fit, and one more for each further dimension. The other probes check it.
  const int64_t inner_count = 3 + 2 * std::ssize(ranges.dimensions);
  std::minstd_rand random;  // NOLINT(cert-msc51-cpp): conversions must be reproducible.
  for (int64_t number = 0; number < inner_count; ++number) {
    Lengths lengths;
    for (const Dimension& dimension : ranges.dimensions) {
      // One from each stretch of the range, in another order for each dimension. Short lengths get more stretches, as
      // calibration takes the shortest probe that holds its samples.
      const int64_t stretch = (number + 3 * std::ssize(lengths)) % inner_count;
      const int64_t inner_lengths = dimension.count() - 2;
      const auto start_of = [&](int64_t index) { return inner_lengths * index * index / (inner_count * inner_count); };
      const int64_t first = std::max(start_of(stretch), stretch);
      const auto width = static_cast<uint64_t>(std::max<int64_t>(start_of(stretch + 1) - first, 1));
      const int64_t steps = 1 + first + static_cast<int64_t>(random() % width);
      lengths.push_back(dimension.low + dimension.step * std::min(steps, dimension.count() - 1));
    }
    add(lengths);
  }
  add(lowest);
  for (size_t index = 0; index < lowest.size(); ++index) {
    Lengths corner = highest;
    corner[index] = lowest[index];
    add(corner);
  }
  return probes;
}

int64_t count_choices(const Ranges& ranges) {
  constexpr int64_t kMostCounted = int64_t{1} << 31;
  int64_t count = 1;
  for (const Dimension& dimension : ranges.dimensions) count = std::min(count * dimension.count(), kMostCounted);
  return count;
}

void sweep(const Ranges& ranges, int64_t most, const std::function<bool(const Lengths&)>& visit) {
  constexpr int64_t kScatter = 2654435761;  // A prime above any count, so that its multiples visit each length once.
  const int64_t count = count_choices(ranges);
  Lengths lengths;
  for (int64_t number = 1; number <= std::min(count, most); ++number) {
    int64_t digits = number * kScatter % count;
    lengths.clear();
    for (const Dimension& dimension : ranges.dimensions) {
      lengths.push_back(dimension.low + digits % dimension.count() * dimension.step);
      digits /= dimension.count();
    }
    if (!visit(lengths)) return;
  }
}

std::vector<Lengths> lengths_in_doubt(const Program& program, const std::vector<Lengths>& probes) {
  Program sized = program;
  RemainderCases cases(program);
  const auto meets_new_case = [&](const Lengths& lengths) {
    check_fits_plan(sized, apply_lengths(sized, lengths), program);
    return cases.meets_new_case(sized, lengths);
  };
  for (const Lengths& probe : probes)
    with_context(cat("at ", lengths_text(program.ranges, probe)), [&] { meets_new_case(probe); });

  constexpr int64_t kMostSwept = 1024;  // A session checks any other length when it meets it.
  std::vector<Lengths> in_doubt;
  sweep(program.ranges, kMostSwept, [&](const Lengths& lengths) {
    try {
      if (meets_new_case(lengths)) in_doubt.push_back(lengths);
      return true;
    } catch (const Error&) {
      in_doubt = {lengths};
      return false;
    }
  });
  return in_doubt;
}

}  // namespace omf
