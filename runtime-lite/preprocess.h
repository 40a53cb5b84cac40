#pragma once

#include "format/lengths.h"
#include "format/program.h"
#include "format/tensor.h"
#include "runtime-lite/frames/framing.h"
#include "runtime-lite/frames/image_view.h"

namespace omf {

/// Where the whole picture lies in the model's input, in input pixels. A crop reaches beyond the input.
using ImagePlacement = ImageRect;

ImageSize input_size(const Preprocessing& steps, const TensorType& input);

/// Throws unless pictures can become an input of this type under `steps`.
void check_image_input(const Preprocessing& steps, const TensorType& input);

/// For a model's one input with `ranges`, whose type at their top is `input`: the lengths that suit a picture. If one
/// side has a range, it follows the picture's proportions. If both have, the picture keeps its size as far as it fits.
Lengths lengths_for_picture(const Preprocessing& steps, const Ranges& ranges, const TensorType& input, int64_t width,
                            int64_t height);

ImagePlacement place_image(const Preprocessing& steps, const TensorType& input, int64_t width, int64_t height);

/// Turns a picture into the model's input. Resizing and gray conversion give the same bytes as Pillow's `resize` with
/// BILINEAR, which is antialiased, and `convert("L")`.
Tensor preprocess(const ImageView& image, const Preprocessing& steps, const TensorType& input);

}  // namespace omf
