#include <algorithm>

#include "converter/export/tflite_step.h"
#include "optimizer/builder.h"

namespace omf::litert {
namespace {

Builtin reduction_code(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::kSum:
      return Builtin::SUM;
    case ReduceKind::kMean:
      return Builtin::MEAN;
    case ReduceKind::kMax:
      return Builtin::REDUCE_MAX;
    case ReduceKind::kMin:
      return Builtin::REDUCE_MIN;
    case ReduceKind::kProd:
      return Builtin::REDUCE_PROD;
  }
  internal_error("unknown reduction");
}

/// The result has the element type and the scale of `type`.
Id reduced(Writer& w, Builtin code, Id x, const AxisRange& range, const FileType& type) {
  Shape axes;
  Shape shape = w.shape(x);
  for (int64_t axis = range.first; axis < range.first + range.count; ++axis) {
    axes.push_back(axis);
    shape[axis] = 1;
  }
  return w.add(code, {x, w.ints(axes)}, type.with_shape(shape),
               {schema::Options::Reduce, schema::CreateReduce(w.buffer(), /*keeps_axes=*/true).Union()});
}

/// For operators that work only along the last axis.
class LastAxis {
 public:
  LastAxis(Writer& w, const Shape& shape, int64_t axis) : w_(w), split_(shape, axis) {}

  Id moved_there(Id x) const {
    if (split_.inner == 1) return w_.reshape(x, {split_.outer, split_.length});
    return reordered(w_, w_.reshape(x, {split_.outer, split_.length, split_.inner}), {0, 2, 1});
  }
  Id moved_back(Id x, const Shape& shape) const {
    return w_.reshape(split_.inner == 1 ? x : reordered(w_, x, {0, 2, 1}), shape);
  }

 private:
  Writer& w_;
  AxisSplit split_;
};

/// Microcontrollers have ARG_MAX, but no TOPK_V2.
std::vector<Id> extreme(const Step& step, const TopK& op) {
  Writer& w = step.w;
  const Id x = step.in(0);
  Shape without_axis = w.shape(x);
  without_axis.erase(without_axis.begin() + op.axis);
  const Options options{op.largest ? schema::Options::ArgMax : schema::Options::ArgMin,
                        schema::CreateArgExtreme(w.buffer(), schema::ElementType::Int32).Union()};
  const Id index = w.add(op.largest ? Builtin::ARG_MAX : Builtin::ARG_MIN, {x, w.integer(op.axis)},
                         {.dtype = DType::kInt32, .shape = without_axis}, options);
  return {reduced(w, op.largest ? Builtin::REDUCE_MAX : Builtin::REDUCE_MIN, x, {.first = op.axis}, w.type(x)),
          w.cast(w.reshape(index, step.result().shape), DType::kInt64)};
}

}  // namespace

Id write(const Step& step, const Reduce& op) {
  const bool on_integers = step.is_quantized() && op.kind == ReduceKind::kMean;
  const Id x = on_integers ? step.stored(0) : step.in(0);
  return reduced(step.w, reduction_code(op.kind), x, op.axes,
                 on_integers ? FileType::of(step.result()) : step.w.type(x));
}

Id write(const Step& step, const Normalize& op) {
  Writer& w = step.w;
  const Id x = step.in(Normalize::kInput);
  const Id centred = combine(w, Builtin::SUB, {x, reduced(w, Builtin::MEAN, x, op.axes, {})});
  const Id variance = reduced(w, Builtin::MEAN, apply(w, Builtin::SQUARE, centred), op.axes, {});
  const Id factor = apply(w, Builtin::RSQRT, combine(w, Builtin::ADD, {variance, w.scalar(op.epsilon)}));
  Id y = combine(w, Builtin::MUL, {centred, factor});
  if (step.has(Normalize::kGain)) y = combine(w, Builtin::MUL, {y, step.in(Normalize::kGain)});
  return step.has(Normalize::kShift) ? combine(w, Builtin::ADD, {y, step.in(Normalize::kShift)}) : y;
}

Id write(const Step& step, const Softmax& op) {
  Writer& w = step.w;
  const LastAxis last(w, step.result().shape, op.axis);
  const Id x = last.moved_there(step.in(0));
  if (op.logarithm) return last.moved_back(apply(w, Builtin::LOG_SOFTMAX, x), step.result().shape);
  const Options options{schema::Options::Softmax, schema::CreateSoftmax(w.buffer(), /*beta=*/1).Union()};
  return last.moved_back(w.add(Builtin::SOFTMAX, {x}, w.type(x), options), step.result().shape);
}

Id write(const Step& step, const CumSum& op) {
  Writer& w = step.w;
  const Id x = step.in(0);
  const Options options{schema::Options::CumSum, schema::CreateCumSum(w.buffer(), op.exclusive, op.reverse).Union()};
  return w.add(Builtin::CUMSUM, {x, w.integer(op.axis)}, w.type(x), options);
}

std::vector<Id> write(const Step& step, const TopK& op) {
  Writer& w = step.w;
  if (op.last_of_equals) step.refuse(" that takes the last of equals");
  if (op.count == 1 && step.type(0).is_real()) return extreme(step, op);
  const auto largest_first = [&](Id x) { return op.largest ? x : apply(w, Builtin::NEG, x); };
  const LastAxis last(w, step.type(0).shape, op.axis);
  const Id x = largest_first(last.moved_there(step.in(0)));
  FileType values = w.type(x);
  values.shape.back() = op.count;
  const std::vector<Id> best =
      w.add_all(Builtin::TOPK_V2, {x, w.integer(op.count)}, {values, {.dtype = DType::kInt32, .shape = values.shape}});
  const Shape& shape = step.result().shape;
  return {last.moved_back(largest_first(best[0]), shape), w.cast(last.moved_back(best[1], shape), DType::kInt64)};
}

/// TFLite suppresses one list of scores at a time, and fills each result up with zeros. So the valid rows of all lists
/// then have to move to the front.
std::vector<Id> write(const Step& step, const NonMaxSuppression& op) {
  Writer& w = step.w;
  const Shape& shape = step.type(1).shape;
  const int64_t capacity = step.result().shape[0];
  if (op.centered || capacity == 0) step.refuse(" of centred boxes, or of none,");
  const int64_t per_list = capacity / (shape[0] * shape[1]);
  const int64_t boxes = shape[2];
  const auto column = [&](const Shape& values) {
    return w.constant(Tensor::of_ints({per_list, 1}, values, DType::kInt32));
  };
  const Id ranks = column(iota(per_list));
  std::vector<Id> rows, flags;
  for (int64_t batch = 0; batch < shape[0]; ++batch) {
    const Id corners = w.reshape(sliced(w, step.in(0), {batch, 0, 0}, {1, boxes, 4}), {boxes, 4});
    for (int64_t list = 0; list < shape[1]; ++list) {
      const Id scores = w.reshape(sliced(w, step.in(1), {batch, list, 0}, {1, 1, boxes}), {boxes});
      const std::vector<Id> kept =
          w.add_all(Builtin::NON_MAX_SUPPRESSION_V4,
                    {corners, scores, w.integer(per_list), w.scalar(op.iou_threshold), w.scalar(op.score_threshold)},
                    {{.dtype = DType::kInt32, .shape = {per_list}}, {.dtype = DType::kInt32}});
      rows.push_back(joined(
          w, {column(Shape(per_list, batch)), column(Shape(per_list, list)), w.reshape(kept[0], {per_list, 1})}, 1));
      flags.push_back(combine(w, Builtin::LESS, {ranks, kept[1]}, FileType{.dtype = DType::kBool}));
    }
  }
  const Id is_valid = w.cast(joined(w, flags, 0), DType::kInt32);
  const Id masked = combine(w, Builtin::MUL, {joined(w, rows, 0), is_valid});
  // TOPK_V2 keeps equal values in their order.
  const FileType list_type{.dtype = DType::kInt32, .shape = {capacity}};
  const Id order =
      w.add_all(Builtin::TOPK_V2, {w.reshape(is_valid, {capacity}), w.integer(capacity)}, {list_type, list_type})[1];
  const Id count = reduced(w, Builtin::SUM, is_valid, {.first = 0, .count = 2}, list_type);
  return {w.cast(gathered(w, masked, order, 0, step.result().shape), DType::kInt64),
          w.cast(w.reshape(count, {}), DType::kInt64)};
}

}  // namespace omf::litert
