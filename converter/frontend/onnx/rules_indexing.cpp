// Operators that select, join or place parts of tensors.

#include "converter/frontend/lowering/reductions.h"
#include "converter/frontend/onnx/rules.h"
#include "format/limits.h"

namespace omf {
namespace {

int64_t axis_of(Builder& b, const SourceNode& node) { return resolve_axis(node.integer("axis", 0), b.rank(node[0])); }

ValueId indices_of(Builder& b, const SourceNode& node) {
  const DType dtype = b.type(node[1]).dtype;
  require(dtype == DType::kInt32 || dtype == DType::kInt64, "indices must be int32 or int64");
  return b.cast(node[1], DType::kInt64);
}

ValueId concat(Builder& b, const SourceNode& node) {
  std::vector<ValueId> parts;
  int64_t rank = 0;
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    parts.push_back(node[index]);
    rank = std::max(rank, b.rank(parts.back()));  // Old exporters join empty tensors of a lower rank.
  }
  return b.concat(parts, resolve_axis(node.required<int64_t>("axis"), rank));
}

Results split_axis(Builder& b, const SourceNode& node) {
  const int64_t axis = axis_of(b, node);
  const int64_t length = b.shape(node[0])[axis];
  const auto count = std::ssize(node.wanted);
  node.expect("num_outputs", count);
  Shape sizes = node.list("split", 1, 13).value_or(Shape{});
  if (sizes.empty()) {
    require(length % count == 0 || node.opset >= 18, length, " elements do not split evenly into ", count);
    sizes.assign(count, ceil_div(length, count));
    sizes.back() = length - sizes.front() * (count - 1);
  }
  require(std::ssize(sizes) == count, "expected one size per output");
  return split_into(b, node[0], axis, sizes);
}

ValueId slice(Builder& b, const SourceNode& node) {
  const Shape starts = node.list("starts", 1, 10).value_or(Shape{});
  const Shape ends = node.list("ends", 2, 10).value_or(Shape{});
  const Shape axes = resolve_axes(node.list("axes", 3, 10).value_or(iota(std::ssize(starts))), b.rank(node[0]));
  const Shape steps = node.has(4) ? node.constant(4).to_ints() : Shape(starts.size(), 1);
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "starts, ends, axes and steps differ in length");
  ValueId result = node[0];
  for (size_t index = 0; index < axes.size(); ++index) {
    const int64_t length = b.shape(result)[axes[index]];
    require(steps[index] != 0, "a step is zero");
    if (length == 0) continue;
    const int64_t step = std::clamp(steps[index], -length, length);
    const auto bound = [&](int64_t at, int64_t lowest) {
      return std::clamp(at < 0 ? at + length : at, lowest, step > 0 ? length : length - 1);
    };
    const int64_t start = bound(starts[index], 0);
    const int64_t distance = step > 0 ? bound(ends[index], 0) - start : start - bound(ends[index], -1);
    result = b.slice(result, axes[index], start, ceil_div(std::max<int64_t>(distance, 0), std::abs(step)), step);
  }
  return result;
}

ValueId gather(Builder& b, const SourceNode& node) {
  const int64_t axis = axis_of(b, node);
  const ValueId indices = indices_of(b, node);
  const Tensor* known = b.graph().constant(indices);
  const int64_t length = b.shape(node[0])[axis];
  const Shape picks = known == nullptr ? Shape{} : known->to_ints();
  for (const int64_t pick : picks)
    require(pick >= -length && pick < length, "index ", pick, " is out of range for an axis of ", length);
  if (picks.size() != 1) return b.add(Gather{{axis}}, {node[0], indices});
  // One known index is a Slice, which passes and NPUs handle better.
  const Shape shape = infer_types(Gather{{axis}}, b.graph().operands({node[0], indices})).front().shape;
  return b.reshape(b.slice(node[0], axis, (picks[0] + length) % length, 1), shape);
}

ValueId gather_elements(Builder& b, const SourceNode& node) {
  return b.add(GatherElements{{axis_of(b, node)}}, {node[0], indices_of(b, node)});
}

ValueId gather_nd(Builder& b, const SourceNode& node) {
  return b.add(GatherND{.batch_axes = node.integer("batch_dims", 0)}, {node[0], indices_of(b, node)});
}

ValueId scatter(Builder& b, const SourceNode& node) {
  using enum ScatterMode;
  const auto mode = node.choice<ScatterMode>(
      "reduction", {{"none", kReplace}, {"add", kAdd}, {"mul", kMul}, {"min", kMin}, {"max", kMax}});
  const Op op = node.op_type == "ScatterND" ? Op(ScatterND{mode}) : Op(ScatterElements{axis_of(b, node), mode});
  const ValueId indices = indices_of(b, node);
  const auto lower = [&](ValueId data) { return b.add(op, {data, indices, b.cast(node[2], b.type(data).dtype)}); };
  return mode == kReplace ? lower(node[0]) : widened(b, node[0], lower);
}

enum class PadMode : uint8_t { kConstant, kEdge, kReflect, kWrap };

/// The element that position `index`, which may lie outside the axis, takes its value from.
int64_t padded_source(PadMode mode, int64_t index, int64_t length) {
  if (mode == PadMode::kEdge || length == 1) return std::clamp<int64_t>(index, 0, length - 1);
  const int64_t period = mode == PadMode::kWrap ? length : 2 * (length - 1);
  const int64_t folded = (index % period + period) % period;
  return folded < length ? folded : period - folded;
}

/// Padding that repeats elements is a Gather along each axis. `padded` is the shape of the result.
ValueId pad_by_gathering(Builder& b, ValueId x, PadMode mode, const Shape& before, const Shape& padded) {
  for (int64_t axis = b.rank(x) - 1; axis >= 0; --axis) {
    const int64_t length = b.shape(x)[axis];
    if (padded[axis] == length) continue;
    require(length > 0 && padded[axis] <= limits::kFoldGrowth,
            "the axis is empty, or the padding is beyond the limits");
    Shape sources = iota(padded[axis]);
    for (int64_t& index : sources) index = padded_source(mode, index - before[axis], length);
    x = b.add(Gather{{axis}}, {x, b.ints(sources)});
  }
  return x;
}

ValueId pad(Builder& b, const SourceNode& node) {
  using enum PadMode;
  const auto mode =
      node.choice<PadMode>("mode", {{"constant", kConstant}, {"edge", kEdge}, {"reflect", kReflect}, {"wrap", kWrap}});
  ValueId x = node[0];
  const int64_t rank = b.rank(x);
  const Shape pads = node.list("pads", 1, 11).value_or(Shape{});
  const Shape axes = resolve_axes(node.has(3) ? node.constant(3).to_ints() : iota(rank), rank);
  require(pads.size() == 2 * axes.size(), "expected two pads per axis");
  const ValueId value = node.has(2) && b.type(node[2]).elements() > 0
                            ? b.reshape(node[2], {})
                            : b.scalar(node.real("value", 0), b.type(x).dtype);
  Pad op{.before = Shape(rank), .after = Shape(rank)};
  // A negative amount cuts the tensor.
  for (size_t index = 0; index < axes.size(); ++index) {
    const int64_t axis = axes[index];
    const auto amount = [&](size_t at) { return std::clamp(pads[at], -limits::kDimension, limits::kDimension); };
    const int64_t cut_before = std::max<int64_t>(0, -amount(index));
    const int64_t cut_after = std::max<int64_t>(0, -amount(index + axes.size()));
    x = b.slice(x, axis, cut_before, b.shape(x)[axis] - cut_before - cut_after);
    op.before[axis] = amount(index) + cut_before;
    op.after[axis] = amount(index + axes.size()) + cut_after;
  }
  if (mode == kConstant) return b.add(op, {x, value});
  return pad_by_gathering(b, x, mode, op.before, infer_types(op, b.graph().operands({x, value})).front().shape);
}

/// Cuts or pads axes to a length, equally at both ends. An odd element is at the end.
ValueId center_crop_or_pad(ImportBuilder& b, const SourceNode& node) {
  const Shape lengths = node.constant(1).to_ints();
  const Shape axes = resolve_axes(node.find<Shape>("axes").value_or(iota(b.rank(node[0]))), b.rank(node[0]));
  require(lengths.size() == axes.size(), "expected one length per axis");
  Shape pads(2 * axes.size());
  for (size_t index = 0; index < axes.size(); ++index) {
    require(lengths[index] >= 0, "a length is negative");
    const int64_t growth = lengths[index] - b.shape(node[0])[axes[index]];
    pads[index] = growth / 2;
    pads[axes.size() + index] = growth - pads[index];
  }
  return lower_standard(b, "Pad", {node[0], b.ints(pads), kAbsent, b.ints(axes)});
}

/// Keeps the elements on one side of a diagonal, and zeroes the others.
ValueId triangle(Builder& b, const SourceNode& node) {
  const Shape& shape = b.shape(node[0]);
  require(shape.size() >= 2, "the input must be a matrix");
  const int64_t rows = shape[shape.size() - 2];
  ValueId diagonal = b.reshape(b.ints(iota(rows)), {rows, 1});
  if (node.has(1)) diagonal = b.binary(BinaryKind::kAdd, diagonal, b.reshape(node[1], {}));
  const ValueId column = b.ints(iota(shape.back()));
  const ValueId kept = node.flag("upper", true) ? b.binary(BinaryKind::kLessOrEqual, diagonal, column)
                                                : b.binary(BinaryKind::kLessOrEqual, column, diagonal);
  return b.add(Where{}, {kept, node[0], b.scalar(0, b.type(node[0]).dtype)});
}

ValueId non_max_suppression(Builder& b, const SourceNode& node) {
  const NonMaxSuppression op{.max_per_class = node.has(2) ? std::max<int64_t>(0, node.constant_int(2)) : 0,
                             .iou_threshold = node.has(3) ? node.constant_float(3) : 0,
                             .score_threshold = node.has(4) ? node.constant_float(4) : -kInfinity,
                             .centered = node.flag("center_point_box")};
  const std::vector<ValueId> results = b.add_all(op, {node[0], node[1]});
  // If it was folded, the number of rows is known, and the spare ones can go.
  const Tensor* count = b.graph().constant(results[1]);
  return count == nullptr ? results[0] : b.slice(results[0], 0, 0, count->to_ints().front());
}

}  // namespace

ImportRules indexing_rules() {
  return {
      {"CenterCropPad", 2, center_crop_or_pad},
      {"Concat", kAnyNumber, concat, "", 4},
      {"Gather", 2, gather},
      {"GatherElements", 2, gather_elements},
      {"GatherND", 2, gather_nd},
      {"NonMaxSuppression", 5, non_max_suppression, "Constant thresholds. Gives a counted axis"},
      {"Pad", 4, pad, "", 2},
      {"Scatter", 3, scatter},
      {"ScatterElements", 3, scatter},
      {"ScatterND", 3, scatter},
      {"Slice", 5, slice, "Starts and ends may be computed at run time"},
      {"Split", 2, split_axis, "", 2},
      {"Trilu", 2, triangle},
  };
}

}  // namespace omf
