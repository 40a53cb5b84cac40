#pragma once

#include "converter/frontend/lowering/import_builder.h"
#include "converter/frontend/lowering/term.h"

// Dynamic quantization: the scale and zero point of an activation are found at run time, and a layer multiplies bare
// levels. Our integer kernels need their input's encoding at conversion, so they get the levels with a scale of 1, and
// the zero point is taken out afterwards:
//
//     sum((q - z) * w) = sum(q * w) - z * sum(w)
//
// The sums are exact in int32, and then become float32, which holds every integer up to 2^24.

namespace omf {

/// Levels of type int8 or uint8, and their zero point as floats that broadcast against them.
struct IntegerOperand {
  ValueId levels, zero_point;
};

struct DynamicLevels {
  ValueId levels;
  QuantParameters parameters;
};

/// To uint8, with the scale and zero point that cover the values of `x` and zero.
DynamicLevels quantize_dynamically(ImportBuilder& b, ValueId x);

/// An activation's levels as a quantized tensor, in float form.
struct KernelLevels {
  Term steps;
  std::optional<Term> remaining_zero_point;  ///< What has not been taken off `steps`, as it is not one constant.
};

KernelLevels for_integer_kernels(ImportBuilder& b, const IntegerOperand& x);

/// (left - its zero point) times (right - its zero point), as floats.
Term lower_integer_matmul(ImportBuilder& b, const IntegerOperand& left, const IntegerOperand& right);

}  // namespace omf
