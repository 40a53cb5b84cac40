#include "runtime-lite/backends/cpu/kernel.h"

namespace omf {
namespace {

struct Interval {
  float low, high;
};

Interval side(const float* box, int axis, bool centered) {
  const float a = box[axis];
  const float b = box[axis + 2];
  return centered ? Interval{a - b / 2, a + b / 2} : Interval{std::min(a, b), std::max(a, b)};
}

float intersection_over_union(const float* first, const float* second, bool centered) {
  float shared = 1;
  float first_area = 1;
  float second_area = 1;
  for (const int axis : {0, 1}) {
    const Interval a = side(first, axis, centered);
    const Interval b = side(second, axis, centered);
    shared *= std::max(0.0F, std::min(a.high, b.high) - std::max(a.low, b.low));
    first_area *= a.high - a.low;
    second_area *= b.high - b.low;
  }
  return shared > 0 ? shared / (first_area + second_area - shared) : 0;
}

/// Moves the boxes to keep to the front of `order`, best first, and returns their number.
int64_t select_boxes(const NonMaxSuppression& op, const float* boxes, const float* scores, int64_t count,
                     int64_t* order) {
  int64_t candidates = 0;
  for (int64_t box = 0; box < count; ++box) {
    if (scores[box] > op.score_threshold) order[candidates++] = box;
  }
  std::sort(order, order + candidates,
            [=](int64_t a, int64_t b) { return scores[a] != scores[b] ? scores[a] > scores[b] : a < b; });
  int64_t kept = 0;
  for (int64_t next = 0; next < candidates && kept < op.max_per_class; ++next) {
    const auto suppresses = [&](int64_t box) {
      return intersection_over_union(boxes + 4 * box, boxes + 4 * order[next], op.centered) > op.iou_threshold;
    };
    if (std::none_of(order, order + kept, suppresses)) order[kept++] = order[next];
  }
  return kept;
}

}  // namespace

Kernel make_kernel(const NonMaxSuppression& op, const KernelSetup& setup) {
  const Shape shape = setup.input(1).shape;
  const auto run = [op, shape, capacity = setup.result().elements()](const Call& call) {
    const int64_t boxes = shape[2];
    auto* order = call.scratch<int64_t>();
    auto* row = call.out<int64_t>(0);
    for (int64_t list = 0; list < shape[0] * shape[1]; ++list) {
      const int64_t batch = list / shape[1];
      const int64_t kept =
          select_boxes(op, call.in<float>(0) + batch * boxes * 4, call.in<float>(1) + list * boxes, boxes, order);
      for (int64_t rank = 0; rank < kept; ++rank) {
        for (const int64_t field : {batch, list % shape[1], order[rank]}) *row++ = field;
      }
    }
    *call.out<int64_t>(1) = (row - call.out<int64_t>(0)) / 3;
    std::fill(row, call.out<int64_t>(0) + capacity, 0);
  };
  return {run, shape[2] * 8};
}

}  // namespace omf
