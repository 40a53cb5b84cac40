#include "optimizer/polynomial.h"

#include <algorithm>
#include <cmath>

namespace omf {

Polynomial::Polynomial(double constant) { add_term({}, constant); }

Polynomial Polynomial::of(Variable variable) {
  Powers powers{};
  powers[variable] = 1;
  Polynomial result;
  result.add_term(powers, 1);
  return result;
}

void Polynomial::add_term(const Powers& powers, double coefficient) {
  terms_[powers] += coefficient;
  if (terms_[powers] == 0) terms_.erase(powers);
}

Polynomial operator+(Polynomial a, const Polynomial& b) {
  for (const auto& [powers, coefficient] : b.terms_) a.add_term(powers, coefficient);
  return a;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial result;
  for (const auto& [left, left_coefficient] : a.terms_) {
    for (const auto& [right, right_coefficient] : b.terms_) {
      result.add_term({left[0] + right[0], left[1] + right[1], left[2] + right[2]},
                      left_coefficient * right_coefficient);
    }
  }
  return result;
}

bool Polynomial::equals_but_for_rounding(const Polynomial& other) const {
  constexpr double kRounding = 1e-5;  // Exporters write such constants with six digits or more.
  return std::ranges::equal(terms_, other.terms_, [](const auto& a, const auto& b) {
    return a.first == b.first && std::fabs(a.second - b.second) <= kRounding * std::fabs(b.second);
  });
}

bool Polynomial::uses(Variable variable) const {
  return std::ranges::any_of(terms_, [&](const auto& term) { return term.first[variable] > 0; });
}

double Polynomial::constant_term() const { return terms_.contains({}) ? terms_.at({}) : 0; }

std::optional<double> Polynomial::multiple_of(const Polynomial& term) const {
  if (terms_.empty()) return 0;
  if (terms_.size() > 1 || terms_.begin()->first != term.terms_.begin()->first) return std::nullopt;
  return terms_.begin()->second;
}

}  // namespace omf
