#pragma once

#include <optional>

#include "format/ops/common.h"

namespace omf {

/// How a convolution or a pool pads its input.
enum class Padding : uint8_t {
  kExplicit,   ///< As its windows say.
  kSameUpper,  ///< Enough for ceil(input / stride) outputs. An odd cell goes at the end, as in TensorFlow.
  kSameLower,  ///< The same, with the odd cell at the start.
};

/// The windows of a 2-D operator. A 1-D one leaves `rows` at its default.
struct Windows {
  Window rows, cols;
  Padding padding = Padding::kExplicit;
};

/// The same window with explicit padding, for an axis of length `input`.
Window with_explicit_padding(Window window, Padding padding, int64_t input);
/// The same windows with explicit padding, for an NHWC input.
Windows with_explicit_padding(Windows windows, const Shape& input);

/// What a transposed convolution may say about the length of one axis of its result.
struct TransposedExtent {
  int64_t appended = 0;           ///< Cells to add at the end, which no input reaches.
  std::optional<int64_t> length;  ///< If it is given, the padding follows from it.
};

/// One window of a transposed convolution with explicit padding, for an input axis of length `input`.
Window transposed_window(Window window, Padding padding, const TransposedExtent& extent, int64_t input);

/// The cells to add at the end so that a last, partial window counts, unless it would start beyond the input.
int64_t ceiling_padding(const Window& window, int64_t input);

}  // namespace omf
