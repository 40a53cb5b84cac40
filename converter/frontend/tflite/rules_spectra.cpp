// Fourier transforms, and what reads their results. A complex tensor has one more axis, for its two parts.

#include "converter/frontend/lowering/reductions.h"
#include "converter/frontend/lowering/spectra.h"
#include "converter/frontend/tflite/rules.h"

namespace omf::tflite {
namespace {

/// Over the last two axes. Sound models give the first of those a length of 1.
ValueId real_fourier_transform(ImportBuilder& b, const SourceOperator& op) {
  const Shape lengths = op.ints(1);
  const ValueId x = op[0];
  const int64_t rank = b.rank(x);
  require(lengths.size() == 2 && rank >= 2, "expected two axes, and a length for each");
  const ValueId rows =
      lower_fourier_transform(b, insert_axis(b, x, 0), rank - 1, {.length = lengths[1], .one_sided = true});
  if (lengths[0] == 1) return b.slice(rows, rank - 2, 0, 1);
  return lower_fourier_transform(b, rows, rank - 2, {.length = lengths[0]});
}

ValueId complex_input(const SourceOperator& op) {
  require(is_complex(&op.tensor(0)), "its input must be complex");
  return op[0];
}

ValueId magnitude(Builder& b, const SourceOperator& op) {
  const ValueId x = complex_input(op);
  return erase_axis(b, euclidean_length(b, x, {resolve_axis(-1, b.rank(x))}), 0);
}

}  // namespace

ValueId complex_part(Builder& b, ValueId x, ComplexPart part) {
  return erase_axis(b, b.slice(x, b.rank(x) - 1, static_cast<int64_t>(part), 1), 0);
}

ImportRules spectrum_rules() {
  const auto reading = [](ComplexPart part) {
    return [part](Builder& b, const SourceOperator& op) { return complex_part(b, complex_input(op), part); };
  };
  return {
      {.name = "COMPLEX_ABS", .lower = magnitude, .complex = OnComplex::kComputes},
      {.name = "IMAG", .lower = reading(ComplexPart::kImaginary), .complex = OnComplex::kComputes},
      {.name = "REAL", .lower = reading(ComplexPart::kReal), .complex = OnComplex::kComputes},
      {.name = "RFFT2D", .lower = real_fourier_transform, .complex = OnComplex::kComputes},
  };
}

}  // namespace omf::tflite
