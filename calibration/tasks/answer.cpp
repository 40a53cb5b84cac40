#include "calibration/tasks/answer.h"

#include <algorithm>

namespace omf {

double Box::area() const { return std::max(0.0, right - left) * std::max(0.0, bottom - top); }

double Box::intersection(const Box& other) const {
  return Box{.left = std::max(left, other.left),
             .top = std::max(top, other.top),
             .right = std::min(right, other.right),
             .bottom = std::min(bottom, other.bottom)}
      .area();
}

double Box::iou(const Box& other) const {
  const double shared = intersection(other);
  const double united = area() + other.area() - shared;
  return united > 0 ? shared / united : 0;
}

bool is_nothing(const Answer& answer) {
  if (const auto* found = std::get_if<Detections>(&answer)) return found->objects.empty();
  if (const auto* reading = std::get_if<Reading>(&answer)) return reading->symbols.empty();
  const auto* mask = std::get_if<ClassMask>(&answer);
  return mask != nullptr && std::ranges::all_of(mask->classes, [](int32_t found) { return found == 0; });
}

}  // namespace omf
