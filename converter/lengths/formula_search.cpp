#include "converter/lengths/formula_search.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "format/limits.h"

namespace omf {
namespace {

using Signals = std::span<const Signal>;
using Found = std::optional<LengthFormula>;

/// The longest stride or frame that is looked for.
constexpr int64_t kLongestPeriod = 4096;

ExtentProduct scaled(const Signal& signal, int64_t factor) {
  return {.factor = factor, .extents = signal.source.extents};
}

/// factor * signal + constant
Found fit_line(const Series& wanted, const Signal& signal) {
  const auto [lowest, highest] = std::ranges::minmax_element(signal.values);
  const int64_t run = *highest - *lowest;
  const int64_t rise = wanted[highest - signal.values.begin()] - wanted[lowest - signal.values.begin()];
  if (run == 0 || rise == 0 || rise % run != 0) return std::nullopt;
  const int64_t factor = rise / run;
  const int64_t constant = wanted[0] - factor * signal.values[0];
  for (size_t probe = 0; probe < wanted.size(); ++probe) {
    if (wanted[probe] != factor * signal.values[probe] + constant) return std::nullopt;
  }
  if (std::abs(constant) > limits::kDimension) return std::nullopt;
  return LengthFormula{.terms = {scaled(signal, factor)}, .constant = constant};
}

Found as_one_signal(const Series& wanted, Signals signals) {
  const auto same = std::ranges::find(signals, wanted, &Signal::values);
  return same == signals.end() ? Found() : LengthFormula{.terms = {same->source}};
}

Found as_line(const Series& wanted, Signals signals) {
  for (const Signal& signal : signals) {
    if (Found line = fit_line(wanted, signal)) return line;
  }
  return std::nullopt;
}

/// Such as the length of a cache and the new tokens together.
Found as_sum(const Series& wanted, Signals signals) {
  for (const Signal& first : signals) {
    for (const int64_t sign : {1, -1}) {
      Series rest = wanted;
      for (size_t probe = 0; probe < rest.size(); ++probe) rest[probe] -= sign * first.values[probe];
      Found line = as_line(rest, signals);
      if (!line) continue;
      line->terms.push_back(scaled(first, sign));
      return line;
    }
  }
  return std::nullopt;
}

/// Such as two axes that are merged.
Found as_product(const Series& wanted, Signals signals) {
  for (size_t first = 0; first < signals.size(); ++first) {
    for (const Signal& second : signals.first(first + 1)) {
      Signal both = signals[first];
      both.source.extents.insert(both.source.extents.end(), second.source.extents.begin(), second.source.extents.end());
      for (size_t probe = 0; probe < wanted.size(); ++probe) both.values[probe] *= second.values[probe];
      if (Found line = fit_line(wanted, both)) return line;
    }
  }
  return std::nullopt;
}

/// (signal + constant) / divisor, such as the number of frames in a sound.
Found fit_quotient(const Series& wanted, const Signal& signal, int64_t divisor) {
  int64_t least = -limits::kDimension;
  int64_t most = limits::kDimension;
  for (size_t probe = 0; probe < wanted.size(); ++probe) {
    const int64_t exact = wanted[probe] * divisor - signal.values[probe];
    least = std::max(least, exact);
    most = std::min(most, exact + divisor - 1);
  }
  if (least > most) return std::nullopt;
  // The probes leave a choice. Rounding down or up is likeliest; otherwise the middle lets further probes bisect it.
  const auto is_possible = [&](int64_t constant) { return constant >= least && constant <= most; };
  const int64_t constant = is_possible(0) ? 0 : is_possible(divisor - 1) ? divisor - 1 : (least + most) / 2;
  return LengthFormula{.terms = {signal.source}, .constant = constant, .divisor = divisor};
}

Found as_quotient(const Series& wanted, Signals signals) {
  // Padding that hardly changes would pass for a quotient by some large number.
  constexpr int64_t kLeastRise = 3;
  const auto [lowest, highest] = std::ranges::minmax(wanted);
  if (highest - lowest < kLeastRise) return std::nullopt;
  for (const Signal& signal : signals) {
    for (int64_t divisor = 2; divisor <= kLongestPeriod; ++divisor) {
      if (Found quotient = fit_quotient(wanted, signal, divisor)) return quotient;
    }
  }
  return std::nullopt;
}

/// Completes a formula that has its term, constant, modulus and divisor.
Found fit_remainder(const Series& wanted, const Signal& signal, LengthFormula formula) {
  int64_t least = -limits::kDimension;
  int64_t most = limits::kDimension;
  for (size_t probe = 0; probe < wanted.size() && least <= most; ++probe) {
    const int64_t sum = formula.terms[0].factor * signal.values[probe] + formula.constant;
    const int64_t exact = wanted[probe] * formula.divisor - (sum % formula.modulus + formula.modulus) % formula.modulus;
    least = std::max(least, exact);
    most = std::min(most, exact + formula.divisor - 1);
  }
  formula.offset = least;
  return least <= most ? Found(formula) : std::nullopt;
}

/// The padding that fills the last stride, or the half of it that goes on one side.
Found as_remainder(const Series& wanted, Signals signals) {
  constexpr int64_t kLongestShiftedPeriod = 16;  // With more freedom, a wrong formula could fit by chance.
  for (const Signal& signal : signals) {
    for (int64_t modulus = 2; modulus <= kLongestPeriod; ++modulus) {
      for (int64_t shift = 0; shift < (modulus <= kLongestShiftedPeriod ? modulus : 1); ++shift) {
        for (const auto& [sign, divisor] : {std::pair(-1, 1), std::pair(1, 1), std::pair(-1, 2)}) {
          const LengthFormula shaped{
              .terms = {scaled(signal, sign)}, .constant = shift, .modulus = modulus, .divisor = divisor};
          if (Found remainder = fit_remainder(wanted, signal, shaped)) return remainder;
        }
      }
    }
  }
  return std::nullopt;
}

}  // namespace

bool varies(const Series& values) { return std::ranges::count(values, values.front()) < std::ssize(values); }

std::optional<LengthFormula> find_formula(const Series& wanted, Signals signals) {
  for (const auto form : std::array{as_one_signal, as_line, as_sum, as_product, as_quotient, as_remainder}) {
    if (Found formula = form(wanted, signals)) return formula;
  }
  return std::nullopt;
}

}  // namespace omf
