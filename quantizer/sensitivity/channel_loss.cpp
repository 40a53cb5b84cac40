#include "quantizer/sensitivity/channel_loss.h"

#include <algorithm>

#include "calibration/statistics/range_rules.h"

namespace omf {
namespace {

/// An unseen input is taken to be a calibration sample that is stretched by some multiple of its curve's tail. The
/// multiples follow an exponential distribution, as excesses over a high threshold usually do; each share is that of
/// the stretch around its multiple.
struct Stretch {
  float tails;
  double share;
};
constexpr std::array<Stretch, 5> kStretches{{{0, 0.393}, {1, 0.383}, {2, 0.173}, {4, 0.048}, {8, 0.003}}};

double root_on_samples(const ClippingCurve& curve, float distance) {
  const float span = curve.farthest - curve.nearest;
  const float place = (distance - curve.nearest) / span * ClippingCurve::kIntervals;
  // In front of the first knot every value is clipped, and the first interval's slope goes on.
  const auto knot = static_cast<int>(std::clamp(place, 0.0F, ClippingCurve::kIntervals - 1.0F));
  return curve.roots[knot] + (place - static_cast<float>(knot)) * (curve.roots[knot + 1] - curve.roots[knot]);
}

double clipping_loss(const ClippingCurve& curve, float distance, double sensitivity) {
  const bool is_constant = !(curve.farthest > curve.nearest);
  if (is_constant) return distance < 0 ? sensitivity * distance * distance : 0;
  double loss = 0;
  for (const Stretch& stretch : kStretches) {
    const float factor = 1 + stretch.tails * curve.tail;
    if (distance >= factor * curve.farthest) continue;
    const double root = factor * root_on_samples(curve, distance / factor);
    loss += stretch.share * root * root;
  }
  return loss;
}

}  // namespace

double ChannelLoss::with_range(const Range& covered) const {
  return rounding_sensitivity * rounding_noise(step_of_width(covered.width())) +
         clipping_loss(below, mean - covered.low, sensitivity) + clipping_loss(above, covered.high - mean, sensitivity);
}

}  // namespace omf
