#pragma once

#include "format/lengths.h"
#include "format/program.h"
#include "format/tensor.h"

namespace omf {

enum class PixelFormat : uint8_t { kRgb, kBgr, kRgba, kNv21, kNv12, kGray };

/// Eight-bit pixels.
struct ImageView {
  const uint8_t* pixels;
  int64_t width, height;
  PixelFormat format;
  int64_t row_bytes = 0;
  // For NV21 and NV12, which are BT.601.
  const uint8_t* chroma = nullptr;
  int64_t chroma_row_bytes = 0;
  bool video_range = false;

  bool is_yuv() const { return format == PixelFormat::kNv21 || format == PixelFormat::kNv12; }
  /// In the first plane.
  int64_t pixel_bytes() const {
    if (format == PixelFormat::kRgba) return 4;
    return format == PixelFormat::kRgb || format == PixelFormat::kBgr ? 3 : 1;
  }
};

/// Where the whole picture lies in the model's input, in input pixels. A crop reaches beyond the input.
struct ImagePlacement {
  int64_t left, top, width, height;
};

/// Throws unless pictures can become an input of this type under `steps`.
void check_image_input(const Preprocessing& steps, const TensorType& input);

/// For a model's one input with `ranges`, whose type at their top is `input`: the lengths that suit a picture. If one
/// side has a range, it follows the picture's proportions. If both have, the picture keeps its size as far as it fits.
Lengths lengths_for_picture(const Preprocessing& steps, const Ranges& ranges, const TensorType& input, int64_t width,
                            int64_t height);

ImagePlacement place_image(const Preprocessing& steps, const TensorType& input, int64_t width, int64_t height);

/// Turns a picture into the model's input. Resizing and gray conversion give the same bytes as Pillow's `resize` with
/// BILINEAR, which is antialiased, and `convert("L")`.
ImagePlacement preprocess(const ImageView& image, const Preprocessing& steps, const TensorType& input, const Port& port,
                          uint8_t* out);
Tensor preprocess(const ImageView& image, const Preprocessing& steps, const TensorType& input);

}  // namespace omf
