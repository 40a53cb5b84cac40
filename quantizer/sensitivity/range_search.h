#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "quantizer/groups.h"
#include "quantizer/sensitivity/profile.h"

namespace omf {

/// A channel as its group holds it: multiplied by a gain, and then moved by an offset.
struct ScaledChannel {
  const ChannelLoss* loss;
  float gain = 1;
  float offset = 0;

  /// The channel's own values that a range of the group covers.
  Range covered_by(const Range& range) const {
    return between((range.low - offset) / gain, (range.high - offset) / gain);
  }
  /// Where the values that were seen lie in the group.
  Range observed() const {
    const Range own = loss->observed();
    return between(own.low * gain + offset, own.high * gain + offset);
  }
  /// The curve of the end that lies at the group's high end, or at its low one.
  const ClippingCurve& end(bool is_high) const { return is_high == (gain > 0) ? loss->above : loss->below; }

 private:
  /// A negative gain swaps the ends.
  static Range between(float a, float b) { return {.low = std::min(a, b), .high = std::max(a, b)}; }
};

/// The channels of all the sources of a group. Nothing if the profile lacks one of them. `names` is from
/// tensor_names().
std::optional<std::vector<ScaledChannel>> channels_of(const QuantizationGroup& group,
                                                      const std::vector<std::string>& names,
                                                      const SensitivityProfile& profile, const ChannelGains& gains);

double predicted_loss(const std::vector<ScaledChannel>& channels, const Range& range);

/// The range with the least predicted loss. It may be narrower than what was seen, where the largest values hardly
/// matter, or wider, where other inputs will go further and finer steps would gain little.
Range range_of_least_loss(const std::vector<ScaledChannel>& channels);

/// A range for each group that needs one: that of the least loss, with room to spare where that costs little. Each is
/// then `widening` times as wide. A group that the profile does not know keeps the range that was observed.
std::vector<Range> choose_ranges(const std::vector<QuantizationGroup>& groups, const std::vector<std::string>& names,
                                 const SensitivityProfile& profile, const ChannelGains& gains, float widening,
                                 const Workers& workers);

/// Where between two positive limits a function with one valley is lowest, to within a few percent. It is a
/// golden-section search on a logarithmic scale. Of equal values it prefers the higher place.
template <class Function>
float lowest_between(float low, float high, Function function) {
  constexpr float kGoldenSection = 0.618034F;
  constexpr float kPrecision = 0.03F;
  float left = std::log(low);
  float right = std::log(high);
  float inner_left = std::lerp(right, left, kGoldenSection);
  float inner_right = std::lerp(left, right, kGoldenSection);
  double at_left = function(std::exp(inner_left));
  double at_right = function(std::exp(inner_right));
  while (right - left > kPrecision) {
    if (at_left < at_right) {
      right = std::exchange(inner_right, inner_left);
      inner_left = std::lerp(right, left, kGoldenSection);
      at_right = std::exchange(at_left, function(std::exp(inner_left)));
    } else {
      left = std::exchange(inner_left, inner_right);
      inner_right = std::lerp(left, right, kGoldenSection);
      at_left = std::exchange(at_right, function(std::exp(inner_right)));
    }
  }
  return std::exp(at_left < at_right ? inner_left : inner_right);
}

/// A range is searched for from this many times narrower than what was seen, to as many times wider.
constexpr float kFarthestFromObserved = 8;

/// The same around an extent that was observed. One that is zero, or too small to search around, stays as it is.
template <class Function>
float lowest_around(float observed, Function function) {
  const float low = observed / kFarthestFromObserved;
  const float high = observed * kFarthestFromObserved;
  return std::isnormal(low) && std::isnormal(high) ? lowest_between(low, high, function) : observed;
}

}  // namespace omf
