#pragma once

#include <optional>

#include "converter/frontend/tflite/model_file.h"
#include "optimizer/builder.h"

// What the tensors of a file mean.
//
// In the IR a quantized tensor is its real values. Where the file has 8 bits, those pass through a rounding (a pair of
// Converts), which the optimizer moves into the operators on both sides. So no import rule deals with quantization.

namespace omf::tflite {

/// real = (level - zero_point) * scale
struct Quantization {
  std::vector<float> scales, zero_points;  ///< Equally many: none, one, or one for each index of `axis`.
  int64_t axis = 0;

  bool is_per_channel() const { return scales.size() > 1; }
};

/// The file's scales and zero points for a tensor, even if nothing uses them.
Quantization quantization_of(const schema::Tensor& tensor);
/// Whether a tensor's elements are the levels of real values. A wide integer is not: only a bias has a scale that
/// counts.
bool is_quantized(const schema::Tensor& tensor);
/// False for null, an omitted input.
bool is_complex(const schema::Tensor* tensor);
/// For a computed tensor of 8 bits with a scale.
std::optional<Levels> eight_bit_levels(const schema::Tensor& tensor);
/// The type that the IR computes a tensor in. Throws if there is none.
DType computed_dtype(const schema::Tensor& tensor);

/// `x`, the result of an operator, as `tensor` would hold it: rounded to its 8 bits, or clipped to the range of its 16.
/// Integers are taken for the levels of a quantized tensor.
ValueId held_as(Builder& b, ValueId x, const schema::Tensor& tensor);
/// The levels of the values of a quantized tensor, as floats.
ValueId levels_of(Builder& b, ValueId x, const schema::Tensor& tensor);

/// A constant as the file has it, but dense, and widened to one of our types.
struct StoredConstant {
  Tensor elements;
  Quantization quantization;
  bool is_quantized = false;

  /// The elements as levels of real values.
  Tensor dequantized() const;
  /// The same bytes as int8 levels around zero. Requires uint8 elements.
  StoredConstant as_signed() const;
};

/// Requires that `data`, the tensor's buffer, is not empty unless the tensor is.
StoredConstant read_constant(const schema::Tensor& tensor, const Bytes& data);

}  // namespace omf::tflite
