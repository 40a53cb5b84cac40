#pragma once

#include "format/preprocessing.h"
#include "format/tensor.h"

namespace omf {

/// Eight-bit pixels: gray, or RGB.
struct ImageView {
  const uint8_t* pixels;
  int64_t width, height, channels, row_bytes;
};

/// Where the whole picture lies in the model's input, in input pixels. A crop reaches beyond the input.
struct Placement {
  int64_t left, top, width, height;
};

/// Throws unless pictures can become an input of this type under `steps`.
void check_image_input(const Preprocessing& steps, const TensorType& input);

Placement place_image(const Preprocessing& steps, const TensorType& input, int64_t width, int64_t height);

/// Turns a picture into the model's input. Resizing and gray conversion give the same bytes as Pillow's `resize` with
/// BILINEAR, which is antialiased, and `convert("L")`.
Tensor preprocess(const ImageView& image, const Preprocessing& steps, const TensorType& input);

}  // namespace omf
