#include <algorithm>

#include "converter/export/formats.h"
#include "converter/export/mindspore_step.h"
#include "optimizer/builder.h"

namespace omf::ms {
namespace {

/// Requires steps that go forward.
Id strided(Writer& w, Id x, const Slice& slice) {
  if (slice.shape == w.shape(x)) return x;
  Shape ends = slice.starts;
  for (size_t axis = 0; axis < ends.size(); ++axis) ends[axis] += (slice.shape[axis] - 1) * slice.steps[axis] + 1;
  return w.add(Operator::StridedSlice, {x, w.ints(slice.starts), w.ints(ends), w.ints(slice.steps)},
               w.type(x).with_shape(slice.shape));
}

/// Indices that count from the end, as those that count from the start.
Id from_start(Writer& w, Id indices, const Shape& lengths) {
  return combine(w, Operator::FloorMod, indices, w.ints(lengths));
}

}  // namespace

Id sliced(Writer& w, Id x, int64_t axis, int64_t first, int64_t count) {
  Slice slice{.starts = Shape(w.shape(x).size()), .steps = Shape(w.shape(x).size(), 1), .shape = w.shape(x)};
  slice.starts[axis] = first;
  slice.shape[axis] = count;
  return strided(w, x, slice);
}

Id joined(Writer& w, const std::vector<Id>& parts, int64_t axis) {
  std::vector<Id> filled;
  TensorType type = w.type(parts.front());
  type.shape[axis] = 0;
  for (const Id part : parts) {
    type.shape[axis] += w.shape(part)[axis];
    if (w.shape(part)[axis] > 0) filled.push_back(part);
  }
  if (filled.size() <= 1) return filled.empty() ? parts.front() : filled.front();
  AlongAxisT table;
  table.axis = axis;
  return w.add(Operator::Concat, filled, type, table);
}

Id gathered(Writer& w, Id x, Id indices, int64_t axis) {
  TensorType type = w.type(x).decoded();
  type.shape[axis] = w.type(indices).elements();
  return w.add(Operator::Gather, {x, w.reshape(indices, {type.shape[axis]}), w.ints({axis})}, type);
}

Id reordered(Writer& w, Id x, const Shape& order) {
  if (std::ranges::is_sorted(order)) return x;
  return w.add(Operator::Transpose, {x, w.ints(order)}, w.type(x).with_shape(permuted(w.shape(x), order)));
}

Id repeated(Writer& w, Id x, const Shape& shape) {
  if (w.type(x).elements() == product(shape)) return w.reshape(x, shape);
  Shape same_rank = w.shape(x);
  same_rank.insert(same_rank.begin(), shape.size() - same_rank.size(), 1);
  ToShapeT table;
  table.shape = shape;
  return w.add(Operator::Broadcast, {w.reshape(x, same_rank)}, w.type(x).with_shape(shape), table);
}

Id write(const Step& step, const Reshape& op) { return step.w.reshape(step.stored(0), op.shape); }
Id write(const Step& step, const Broadcast& op) { return repeated(step.w, step.in(0), op.shape); }
Id write(const Step& step, const Transpose& op) { return reordered(step.w, step.in(0), op.order); }

Id write(const Step& step, const Slice& op) {
  if (step.result().elements() == 0) step.refuse(" without elements");
  Writer& w = step.w;
  Id x = step.in(0);
  Slice forward = op;
  for (int64_t axis = 0; axis < std::ssize(op.shape); ++axis) {
    if (op.steps[axis] > 0) continue;
    Shape indices = iota(op.shape[axis]);
    for (int64_t& index : indices) index = op.starts[axis] + index * op.steps[axis];
    x = gathered(w, x, w.ints(indices), axis);
    forward.starts[axis] = 0;
    forward.steps[axis] = 1;
  }
  return strided(w, x, forward);
}

/// Its own takes only floats, and a constant value.
Id write(const Step& step, const omf::Pad& op) {
  Writer& w = step.w;
  const int64_t rank = step.result().rank();
  Id x = step.in(0);
  if (step.slot(1).constant && step.result().is_real()) {
    Shape pairs;
    for (int64_t axis = 0; axis < rank; ++axis) pairs.insert(pairs.end(), {op.before[axis], op.after[axis]});
    PadT table;
    table.value = step.slot(1).constant.to_floats().front();
    return w.add(Operator::Pad, {x, w.constant(omf::Tensor::of_ints({rank, 2}, pairs, DType::kInt32))}, step.plain(),
                 std::move(table));
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    const auto border = [&](int64_t width) {
      Shape shape = w.shape(x);
      shape[axis] = width;
      return repeated(w, step.in(1), shape);
    };
    x = joined(w, {border(op.before[axis]), x, border(op.after[axis])}, axis);
  }
  return x;
}

Id write(const Step& step, const Concat& op) {
  std::vector<Id> parts;
  for (size_t operand = 0; operand < step.operation.inputs.size(); ++operand) parts.push_back(step.in(operand));
  return joined(step.w, parts, op.axis);
}

Id write(const Step& step, const Gather& op) {
  Writer& w = step.w;
  const Encoding& storage = step.type(0).encoding;
  // The loader takes the scales of a table to lie along the axis that is gathered.
  const bool stays_compact = storage.is_half() || (storage.is_int8() && op.axis == 0);
  const Id x = stays_compact ? w.constant(step.slot(0).constant) : step.in(0);
  return w.reshape(gathered(w, x, step.in(1), op.axis), step.result().shape);
}

Id write(const Step& step, const GatherElements& op) {
  Writer& w = step.w;
  const Shape& data = step.type(0).shape;
  const Id along =
      arithmetic(w, Operator::Mul, from_start(w, step.in(1), {data[op.axis]}), w.ints({strides_of(data)[op.axis]}));
  const Id positions =
      arithmetic(w, Operator::Add, along, w.constant(offsets_beside_axis(data, step.result().shape, op.axis)));
  return w.reshape(gathered(w, w.reshape(step.in(0), {product(data)}), positions, 0), step.result().shape);
}

/// Each tuple of indices becomes the number of a row, which also serves batch axes and indices from the end.
Id write(const Step& step, const GatherND& op) {
  Writer& w = step.w;
  const Shape& data = step.type(0).shape;
  const int64_t addressed = step.type(1).channels();
  if (addressed == 0 || step.result().elements() == 0) step.refuse(" without elements");
  const Shape lengths(data.begin() + op.batch_axes, data.begin() + op.batch_axes + addressed);
  const int64_t batches = product(data, 0, op.batch_axes);
  const Id tuples = w.reshape(step.in(1), {batches, step.type(1).elements() / batches / addressed, addressed});
  const Id terms = arithmetic(w, Operator::Mul, from_start(w, tuples, lengths), w.ints(strides_of(lengths)));
  Id rows = reduced(w, ReduceKind::kSum, terms, {.first = 2});
  if (batches > 1) {
    Shape first_rows = iota(batches);
    for (int64_t& row : first_rows) row *= product(lengths);
    rows = arithmetic(w, Operator::Add, rows, w.constant(omf::Tensor::of_ints({batches, 1, 1}, first_rows)));
  }
  const Id table = w.reshape(step.in(0), {batches * product(lengths), product(data, op.batch_axes + addressed)});
  return w.reshape(gathered(w, table, rows, 0), step.result().shape);
}

}  // namespace omf::ms
