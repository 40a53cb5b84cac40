#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "calibration/statistics/statistics.h"

namespace omf {

/// What clipping one end of a channel costs. Distances are measured outward from the channel's mean.
struct ClippingCurve {
  static constexpr int kIntervals = 32;

  /// The root of the loss on the samples, at evenly spaced distances from `nearest` to `farthest`, which are the other
  /// extreme and this one. A root is nearly linear in between.
  std::array<float, kIntervals + 1> roots{};
  float nearest = 0, farthest = 0;
  /// By how much the peaks of the most extreme samples exceed those of the next, as a share of `farthest`. It tells how
  /// far beyond them other inputs will go. It is 0 at a hard limit, such as the zero of a Relu.
  float tail = 0;
};

/// Predicts the loss of the whole model when one channel of one tensor is quantized, for any range.
struct ChannelLoss {
  float mean = 0, variance = 0;
  /// The loss per unit of squared error, if each element has an error of its own.
  double sensitivity = 0;
  /// The same for rounding. That spares zeros, and gives all of a flat area the same error, which then adds up.
  double rounding_sensitivity = 0;
  ClippingCurve below, above;

  Range observed() const { return {.low = mean - below.farthest, .high = mean + above.farthest}; }
  /// The same for the channel's values times -1.
  ChannelLoss negated() const {
    ChannelLoss result = *this;
    result.mean = -mean;
    std::swap(result.below, result.above);
    return result;
  }
  /// Rounding and clipping together, on inputs that the samples did not show. `covered` need not include zero.
  double with_range(const Range& covered) const;
};

/// One for each channel.
using TensorLoss = std::vector<ChannelLoss>;

/// The step of an activation whose levels span this width.
constexpr double step_of_width(double width) { return width / UINT8_MAX; }

}  // namespace omf
