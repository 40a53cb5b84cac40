#pragma once

#include "format/tensor.h"

/// Compact forms of constants.
namespace omf {

/// The largest finite magnitude, or 0 if there is none.
float largest_magnitude(const Tensor& tensor);
/// A float constant rounded to binary16.
Tensor stored_as_half(const Tensor& tensor);

/// Whether no input can take the sums of an INT8 layer out of 32 bits.
bool sums_fit_int32(const Tensor& weights, const Tensor& bias, float input_scale);
/// A float bias in units of the sums of its INT8 layer.
Tensor stored_as_accumulator(const Tensor& bias, const Encoding& weights, float input_scale);

}  // namespace omf
