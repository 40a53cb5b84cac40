#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>

namespace omf {

/// A polynomial in three variables, multiplied out, so that equal ones have equal terms.
class Polynomial {
 public:
  enum Variable : uint8_t {
    kInput,      ///< The tensor that a formula is a function of.
    kParameter,  ///< A constant tensor, such as the slopes of a PRelu.
    kCall,       ///< The result of a function that is no polynomial.
  };

  Polynomial(double constant = 0);  // Implicit, so that formulas read as formulas.
  static Polynomial of(Variable variable);

  friend Polynomial operator+(Polynomial a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + b * -1; }
  bool operator==(const Polynomial&) const = default;

  /// Whether both have the very same terms, with coefficients that differ by no more than an exporter's rounding of a
  /// constant such as 1/6. A term that only one of them has always counts, however small it is.
  bool equals_but_for_rounding(const Polynomial& other) const;

  bool uses(Variable variable) const;
  double constant_term() const;
  /// The c for which this is c * term, if there is one. `term` is a product of variables, or 1.
  std::optional<double> multiple_of(const Polynomial& term) const;

 private:
  using Powers = std::array<int, 3>;

  void add_term(const Powers& powers, double coefficient);

  std::map<Powers, double> terms_;  ///< No coefficient is zero.
};

}  // namespace omf
