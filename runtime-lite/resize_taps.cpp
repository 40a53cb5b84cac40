#include "runtime-lite/resize_taps.h"

namespace omf {
namespace {

float filter_radius(Interpolation interpolation) { return interpolation == Interpolation::kCubic ? 2 : 1; }

}  // namespace

float filter_weight(Interpolation interpolation, float distance, float a) {
  const float x = std::fabs(distance);
  if (x >= filter_radius(interpolation)) return 0;
  if (interpolation == Interpolation::kLinear) return 1 - x;
  return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : a * (((x - 5) * x + 8) * x - 4);
}

std::vector<Tap> resize_taps(const Resize& op, int64_t output, int64_t length) {
  const float centre = op.source(output, length);
  const float squeeze = op.antialias ? std::min(op.scale, 1.0F) : 1;
  const float radius = filter_radius(op.interpolation) / squeeze;
  std::vector<Tap> taps;
  float total = 0;
  for (auto at = static_cast<int64_t>(std::floor(centre - radius)); at <= static_cast<int64_t>(centre + radius); ++at) {
    const float weight =
        filter_weight(op.interpolation, (static_cast<float>(at) - centre) * squeeze, op.cubic_coefficient);
    if (weight == 0 || (op.exclude_outside && (at < 0 || at >= length))) continue;
    taps.push_back({std::clamp<int64_t>(at, 0, length - 1), weight});
    total += weight;
  }
  for (Tap& tap : taps) tap.weight /= total;
  return taps;
}

}  // namespace omf
