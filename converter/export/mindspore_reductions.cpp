#include <algorithm>
#include <cfloat>

#include "converter/export/mindspore_step.h"
#include "optimizer/builder.h"

namespace omf::ms {
namespace {

ReduceMode reduce_mode(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::kSum:
      return ReduceMode::Sum;
    case ReduceKind::kMean:
      return ReduceMode::Mean;
    case ReduceKind::kMax:
      return ReduceMode::Max;
    case ReduceKind::kMin:
      return ReduceMode::Min;
    case ReduceKind::kProd:
      return ReduceMode::Prod;
  }
  internal_error("unknown reduction");
}

/// Far quicker than its TopK, which sorts each row.
std::vector<Id> largest_one(const Step& step, int64_t axis) {
  Writer& w = step.w;
  BestT table;
  table.axis = axis;
  table.keep_dims = true;
  const Id index = w.add(Operator::ArgMax, {step.in(0)}, {.dtype = DType::kInt32, .shape = step.result().shape}, table);
  return {reduced(w, ReduceKind::kMax, step.in(0), {.first = axis}), index};
}

}  // namespace

Id reduced(Writer& w, ReduceKind kind, Id x, const AxisRange& range) {
  Shape axes;
  Shape shape = w.shape(x);
  for (int64_t axis = range.first; axis < range.first + range.count; ++axis) {
    axes.push_back(axis);
    shape[axis] = 1;
  }
  ReduceT table;
  table.keep_dims = true;
  table.mode = reduce_mode(kind);
  table.factor = 1;
  return w.add(Operator::Reduce, {x, w.ints(axes)}, w.type(x).with_shape(shape), table);
}

Id write(const Step& step, const omf::Reduce& op) { return reduced(step.w, op.kind, step.in(0), op.axes); }

Id write(const Step& step, const Normalize& op) {
  Writer& w = step.w;
  const Id x = step.in(Normalize::kInput);
  const Id centred = arithmetic(w, Operator::Sub, x, reduced(w, ReduceKind::kMean, x, op.axes));
  const Id variance = reduced(w, ReduceKind::kMean, arithmetic(w, Operator::Mul, centred, centred), op.axes);
  const Id deviation =
      w.add(Operator::Sqrt, {arithmetic(w, Operator::Add, variance, w.scalar(op.epsilon))}, w.type(variance));
  Id y = arithmetic(w, Operator::Div, centred, deviation);
  if (step.has(Normalize::kGain)) y = arithmetic(w, Operator::Mul, y, step.in(Normalize::kGain));
  return step.has(Normalize::kShift) ? arithmetic(w, Operator::Add, y, step.in(Normalize::kShift)) : y;
}

Id write(const Step& step, const Softmax& op) {
  if (op.logarithm) {
    AlongAxisT table;
    table.axis = op.axis;
    return step.w.add(Operator::LogSoftmax, {step.in(0)}, step.plain(), table);
  }
  AlongAxesT table;
  table.axes = {op.axis};
  return step.w.add(Operator::Softmax, {step.in(0)}, step.plain(), table);
}

Id write(const Step& step, const CumSum& op) {
  RunningSumT table;
  table.exclusive = op.exclusive;
  table.reverse = op.reverse;
  return step.w.add(Operator::RunningSum, {step.in(0), step.w.ints({op.axis})}, step.plain(), table);
}

std::vector<Id> write(const Step& step, const omf::TopK& op) {
  if (op.last_of_equals) step.refuse(" that takes the last of equals");
  if (op.count == 1 && op.largest && step.type(0).is_real()) return largest_one(step, op.axis);
  Writer& w = step.w;
  const auto largest_first = [&](Id x) {
    return op.largest ? x : arithmetic(w, Operator::Mul, x, step.type(0).is_real() ? w.scalar(-1) : w.ints({-1}));
  };
  // Only the last axis works in every version.
  const AxisSplit split(step.type(0).shape, op.axis);
  const Shape swapping = split.inner == 1 ? Shape{0, 1, 2} : Shape{0, 2, 1};
  const Shape rows =
      split.inner == 1 ? Shape{split.outer, 1, split.length} : Shape{split.outer, split.length, split.inner};
  const Id x = largest_first(reordered(w, w.reshape(step.in(0), rows), swapping));
  TopKT table;
  table.axis = 2;
  table.largest = 1;
  const TensorType values = w.type(x).with_shape({split.outer, split.inner, op.count});
  const std::vector<Id> best = w.add_all(Operator::TopK, {x, w.ints({op.count})},
                                         {values, {.dtype = DType::kInt32, .shape = values.shape}}, table);
  const auto moved_back = [&](Id id) { return w.reshape(reordered(w, id, swapping), step.result().shape); };
  return {moved_back(largest_first(best[0])), moved_back(best[1])};
}

namespace {

/// Unit squares that overlap neither each other nor anything in a picture: [1, count, 4].
omf::Tensor filler_boxes(int64_t count, bool centered) {
  constexpr float kFarAway = -4e6;  // A float still holds halves there.
  std::vector<float> boxes;
  for (int64_t index = 0; index < count; ++index) {
    const float x = kFarAway + 2 * static_cast<float>(index);
    boxes.insert(boxes.end(), {x, kFarAway, centered ? 1 : x + 1, centered ? 1 : kFarAway + 1});
  }
  return omf::Tensor::of_floats({1, count, 4}, boxes);
}

/// The rows for which `is_valid` [rows, 1] has a 1, in their order, and then zeros.
Id valid_rows_first(Writer& w, Id rows, Id is_valid) {
  const int64_t count = w.shape(rows).front();
  Shape falling = iota(count);
  for (int64_t& rank : falling) rank = count - rank;
  const Id ranks = arithmetic(w, Operator::Mul, w.reshape(is_valid, {1, 1, count}), w.ints(falling));
  TopKT table;
  table.axis = 2;
  table.largest = 1;
  const Id order = w.add_all(Operator::TopK, {ranks, w.ints({count})}, {w.type(ranks), w.type(ranks)}, table)[1];
  return gathered(w, arithmetic(w, Operator::Mul, rows, is_valid), order, 0);
}

}  // namespace

/// MindSpore Lite gives only the rows that it finds, but the operators behind it keep the shapes of the first run. So
/// every class gets filler boxes that barely pass the threshold, and always gives the most rows that it may. Each
/// gets an operator of its own, since that limit is applied to all classes together.
std::vector<Id> write(const Step& step, const NonMaxSuppression& op) {
  Writer& w = step.w;
  if (step.result().shape.front() == 0) step.refuse(" of no boxes");
  const int64_t batch = step.type(1).shape[0];
  const int64_t classes = step.type(1).shape[1];
  const int64_t boxes = step.type(1).shape[2];
  const int64_t per_class = std::min(op.max_per_class, boxes);
  const float barely = std::max(std::nextafter(op.score_threshold, kInfinity), op.score_threshold + FLT_MIN);
  const Id fillers = w.constant(filler_boxes(per_class, op.centered));
  const Id filler_scores = repeated(w, w.scalar(barely), {1, 1, per_class});

  SuppressionT table;
  table.centered = op.centered ? 1 : 0;
  std::vector<Id> lists;
  for (int64_t picture = 0; picture < batch; ++picture) {
    const Id own_boxes = joined(w, {sliced(w, step.in(0), 0, picture, 1), fillers}, 1);
    const Id all_scores = sliced(w, step.in(1), 0, picture, 1);
    for (int64_t list = 0; list < classes; ++list) {
      const std::vector<Id> inputs{own_boxes, joined(w, {sliced(w, all_scores, 1, list, 1), filler_scores}, 2),
                                   w.ints({per_class}), w.scalar(op.iou_threshold), w.scalar(op.score_threshold)};
      const Id found = w.add(Operator::Suppression, inputs, step.plain().with_shape({per_class, 3}), table);
      lists.push_back(arithmetic(w, Operator::Add, found, w.ints({picture, list, 0})));
    }
  }
  const Id rows = joined(w, lists, 0);
  const Id is_valid = compare(w, Operator::Less, sliced(w, rows, 1, 2, 1), w.ints({boxes}));
  return {valid_rows_first(w, rows, is_valid), w.reshape(reduced(w, ReduceKind::kSum, is_valid, {.first = 0}), {})};
}

}  // namespace omf::ms
