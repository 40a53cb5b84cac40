#pragma once

#include <omforge/runtime.h>

#include "runtime-lite/frames/preprocessor.h"

namespace omf::api {

/// Throws unless all of the frame's planes lie within their bytes.
ImageView view_of(const omf_frame& frame);
/// Throws unless its rotation, crop and warp make sense for a picture of that size.
PictureFraming framing_of(const omf_frame& frame, ImageSize size);
omf_transform transform_of(const AffineMap& map);

/// Makes an input of a fixed size from frames, away from any session.
class FrameInput {
 public:
  FrameInput(FramePreprocessor preprocessor, TensorType type)
      : preprocessor_(std::move(preprocessor)), type_(std::move(type)) {}

  const TensorType& type() const { return type_; }
  void fill(const omf_frame& frame, uint8_t* input) {
    const ImageView image = view_of(frame);
    preprocessor_.run(image, framing_of(frame, {image.width, image.height}), type_, input);
  }

 private:
  FramePreprocessor preprocessor_;
  TensorType type_;
};

}  // namespace omf::api
