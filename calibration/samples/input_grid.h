#pragma once

#include "format/preprocessing.h"
#include "format/types.h"

namespace omf {

/// Where a picture's values lie in an input that check_image_input() accepts, and how they are normalized.
class InputGrid {
 public:
  InputGrid(const Preprocessing& steps, const TensorType& input)
      : steps_(steps),
        is_planar_(steps.layout == Layout::kNchw),
        height_(input.shape[input.rank() - (is_planar_ ? 2 : 3)]),
        width_(input.shape[input.rank() - (is_planar_ ? 1 : 2)]) {}

  int64_t width() const { return width_; }
  int64_t height() const { return height_; }
  int64_t pixels() const { return width_ * height_; }

  // Of an element of the input, in any picture of its batch.
  int64_t channel_at(int64_t index) const { return (is_planar_ ? index / pixels() : index) % steps_.channels(); }
  int64_t pixel_at(int64_t index) const { return (is_planar_ ? index : index / steps_.channels()) % pixels(); }
  /// The position of one of the input's channels in an RGB pixel.
  int64_t rgb_position(int64_t channel) const { return steps_.color == Color::kBgr ? 2 - channel : channel; }

  float normalize(double level, int64_t channel) const {
    return static_cast<float>((level - of(steps_.mean, channel)) / of(steps_.deviation, channel));
  }
  double level_of(float value, int64_t channel) const {
    return value * of(steps_.deviation, channel) + of(steps_.mean, channel);
  }

 private:
  static double of(const std::vector<float>& values, int64_t channel) { return values[channel % values.size()]; }

  const Preprocessing& steps_;
  bool is_planar_;
  int64_t height_, width_;
};

}  // namespace omf
