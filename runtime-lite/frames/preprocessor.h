#pragma once

#include "runtime-lite/frames/resizer.h"
#include "runtime-lite/frames/warper.h"
#include "runtime-lite/preprocess.h"

namespace omf {

/// Turns frames into a model's input in one pass: each row is read, resized or warped, normalized, and written where
/// the frame's orientation puts it.
class FramePreprocessor {
 public:
  /// Throws unless pictures can become an input of this type.
  FramePreprocessor(Preprocessing steps, const TensorType& input, const Port& port);

  /// After it, run() allocates nothing for a frame with sides of up to `longest_side`.
  void reserve(int64_t longest_side, const TensorType& input);
  /// Gives where the frame, or its crop, lies in the input. The crop must be within the frame.
  ImagePlacement run(const ImageView& image, const PictureFraming& framing, const TensorType& input, uint8_t* out);

 private:
  /// Which pixel of the input each pixel of the canvas is.
  struct CanvasOrder {
    int64_t first, step_across, step_down;
  };

  static CanvasOrder order_of(const Orientation& orientation, ImageSize input);
  void write_row(PixelFormat format, int64_t first_pixel, int64_t step, ImageSize input, uint8_t* out) const;

  Preprocessing steps_;
  int64_t element_bytes_;
  std::vector<uint8_t> tables_;  ///< Per channel, the input's element for each level.
  PixelReader reader_;
  Resizer resizer_;
  Warper warper_;
  std::vector<uint8_t> row_;  ///< Of the canvas, with four bytes to a pixel.
};

/// From the model's input to the upright frame.
AffineMap input_to_frame(const Preprocessing& steps, const TensorType& input, ImageSize frame,
                         const PictureFraming& framing);

}  // namespace omf
