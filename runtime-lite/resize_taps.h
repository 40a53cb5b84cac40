#pragma once

#include <vector>

#include "format/ops/spatial.h"

namespace omf {

/// The share that one index of the input has in an interpolated value.
struct Tap {
  int64_t index;
  float weight;
};

/// `a` is the cubic coefficient.
float filter_weight(Interpolation interpolation, float distance, float a);
/// Of one index of the result, on an input axis of `length`.
std::vector<Tap> resize_taps(const Resize& op, int64_t output, int64_t length);

}  // namespace omf
