#pragma once

#include "calibration/samples/sample_source.h"
#include "calibration/tasks/task.h"

/// Answers drawn on pictures. Drawings are SVG, so that the viewer brings the font, for class names in any script.
namespace omf {

/// Moves boxes and points from the model's input into the picture's own pixels. Other answers stay as they are.
Answer in_picture_pixels(Answer answer, const PlacedPicture& picture);

/// The picture that a model's input holds, shrunk to `longest_side` if it is larger. Nothing if it holds none.
std::optional<PlacedPicture> picture_of_input(const Tensor& input, const ModelInterface& model, int64_t longest_side);

/// One SVG file that holds the picture. `answer` is in the pixels of the model's input. Lines and letters are sized
/// for showing it with `longest_side` pixels.
std::string draw_answer(const PlacedPicture& picture, const Task& task, const Answer& answer, int64_t longest_side);

}  // namespace omf
