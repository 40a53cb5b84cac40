#include <algorithm>

#include "converter/export/formats.h"
#include "converter/export/tflite_step.h"
#include "optimizer/builder.h"

namespace omf::litert {
namespace {

/// LiteRT's kernels for slices, pads and transposes are written for a fixed number of axes.
void check_axes(const Writer& w, Id x, const char* what, size_t most) {
  if (w.shape(x).size() > most) unsupported(what, " of more than ", most, " axes has no mapping to TFLite");
}

/// An operand of indices as int32, with none that counts from the end. `lengths` go with its last axis, or with all.
Id forward_indices(const Step& step, const Shape& lengths) {
  Writer& w = step.w;
  const Tensor& known = step.slot(1).constant;
  if (!known) {
    const Id moduli = lengths.size() == 1 ? w.integer(lengths.front()) : w.ints(lengths);
    return combine(w, Builtin::FLOOR_MOD, {w.cast(step.in(1), DType::kInt32), moduli});
  }
  Shape indices = known.to_ints();
  for (size_t at = 0; at < indices.size(); ++at) indices[at] += indices[at] < 0 ? lengths[at % lengths.size()] : 0;
  return w.constant(Tensor::of_ints(known.shape(), indices, DType::kInt32));
}

}  // namespace

Id sliced(Writer& w, Id x, const Shape& starts, const Shape& shape) {
  if (w.shape(x) == shape) return x;
  check_axes(w, x, "Slice", 5);
  return w.add(Builtin::SLICE, {x, w.ints(starts), w.ints(shape)}, w.type(x).with_shape(shape));
}

Id padded(Writer& w, Id x, const Shape& before, const Shape& after, Id value) {
  Shape shape = w.shape(x);
  Shape pairs;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    pairs.insert(pairs.end(), {before[axis], after[axis]});
    shape[axis] += before[axis] + after[axis];
  }
  if (shape == w.shape(x)) return x;
  check_axes(w, x, "Pad", 5);
  std::vector<Id> inputs{x, w.constant(Tensor::of_ints({std::ssize(shape), 2}, pairs, DType::kInt32))};
  if (value != kAbsent) inputs.push_back(value);
  return w.add(value == kAbsent ? Builtin::PAD : Builtin::PADV2, inputs, w.type(x).with_shape(shape));
}

Id reordered(Writer& w, Id x, const Shape& order) {
  check_axes(w, x, "Transpose", 6);
  return w.add(Builtin::TRANSPOSE, {x, w.ints(order)}, w.type(x).with_shape(permuted(w.shape(x), order)));
}

Id joined(Writer& w, const std::vector<Id>& parts, int64_t axis) {
  if (parts.size() == 1) return parts.front();
  FileType result = w.type(parts.front());
  result.shape[axis] = 0;
  for (const Id part : parts) result.shape[axis] += w.shape(part)[axis];
  const Options options{schema::Options::Concat, schema::CreateConcat(w.buffer(), static_cast<int32_t>(axis)).Union()};
  return w.add(Builtin::CONCATENATION, parts, result, options);
}

Id gathered(Writer& w, Id x, Id indices, int64_t axis, const Shape& shape) {
  const Options options{schema::Options::Gather, schema::CreateGather(w.buffer(), static_cast<int32_t>(axis)).Union()};
  return w.add(Builtin::GATHER, {x, indices}, w.type(x).with_shape(shape), options);
}

Id write(const Step& step, const Reshape& op) { return step.w.reshape(step.stored(0), op.shape); }

Id write(const Step& step, const Broadcast& op) {
  const Id x = step.stored(0);
  return step.w.add(Builtin::BROADCAST_TO, {x, step.w.ints(op.shape)}, step.w.type(x).with_shape(op.shape));
}

Id write(const Step& step, const Transpose& op) { return reordered(step.w, step.stored(0), op.order); }

Id write(const Step& step, const Slice& op) {
  Writer& w = step.w;
  const Id x = step.stored(0);
  if (std::ranges::count(op.steps, 1) == std::ssize(op.steps)) return sliced(w, x, op.starts, op.shape);
  check_axes(w, x, "Slice", 5);
  Shape ends = op.starts;
  int32_t open_ends = 0;  // An end of -1 would count from the other side.
  for (size_t axis = 0; axis < ends.size(); ++axis) {
    ends[axis] += op.shape[axis] * op.steps[axis];
    if (ends[axis] < 0) open_ends |= 1 << axis;
  }
  const Options options{schema::Options::StridedSlice, schema::CreateStridedSlice(w.buffer(), 0, open_ends).Union()};
  return w.add(Builtin::STRIDED_SLICE, {x, w.ints(op.starts), w.ints(ends), w.ints(op.steps)},
               w.type(x).with_shape(op.shape), options);
}

Id write(const Step& step, const Pad& op) {
  const Tensor& value = step.slot(1).constant;
  if (value && step.result().is_real() && value.to_floats().front() == 0) {
    return padded(step.w, step.in(0, step.result().encoding), op.before, op.after);
  }
  const Id x = step.in(0);
  return padded(step.w, x, op.before, op.after, step.in(1));
}

/// On int8, all parts must have the scale of the result.
Id write(const Step& step, const Concat& op) {
  std::vector<Id> parts;
  for (size_t operand = 0; operand < step.operation.inputs.size(); ++operand) {
    parts.push_back(step.in(operand, step.result().encoding));
  }
  return joined(step.w, parts, op.axis);
}

Id write(const Step& step, const Gather& op) {
  const Id x = step.stored(0);
  return gathered(step.w, x, forward_indices(step, {step.type(0).shape[op.axis]}), op.axis, step.result().shape);
}

/// A gather from the flattened tensor. On all axes but one, an element's position is known.
Id write(const Step& step, const GatherElements& op) {
  Writer& w = step.w;
  const Shape& shape = step.result().shape;
  const Shape strides = strides_of(step.type(0).shape);
  const Id indices = forward_indices(step, {step.type(0).shape[op.axis]});
  const Id along = combine(w, Builtin::MUL, {indices, w.integer(strides[op.axis])});
  const Id positions =
      combine(w, Builtin::ADD, {along, w.constant(offsets_beside_axis(step.type(0).shape, shape, op.axis))});
  return gathered(w, w.reshape(step.in(0), {step.type(0).elements()}), positions, 0, shape);
}

Id write(const Step& step, const GatherND& op) {
  const Shape& data = step.type(0).shape;
  const int64_t addressed = step.type(1).channels();
  if (op.batch_axes != 0 || addressed == 0) step.refuse(" with batch axes");
  const Id x = step.in(0);
  const Id indices = forward_indices(step, {data.begin(), data.begin() + addressed});
  return step.w.add(Builtin::GATHER_ND, {x, indices}, FileType::of(step.result()));
}

}  // namespace omf::litert
