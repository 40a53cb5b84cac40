// Most operators need to know nothing of counted axes: they compute on the spare elements too, and RowCounts checks
// that these stay apart. This file has the rest: those that read a count, work along its axis, or take bounds that are
// computed at run time.

#include "converter/frontend/lowering/counts.h"
#include "converter/frontend/lowering/settings.h"
#include "converter/frontend/onnx/rules.h"
#include "format/limits.h"

namespace omf {
namespace {

using N = const SourceNode&;
using MaybeResults = std::optional<Results>;

/// The node's ordinary rule, with some inputs replaced.
Results lower_with_inputs(ImportBuilder& b, N node, const std::map<size_t, ValueId>& replaced) {
  SourceNode changed = node;
  for (const auto& [input, value] : replaced) changed.inputs[input] = value;
  return import_rules().at(node.op_type).lower(b, changed);
}

bool is_computed(N node, size_t input) { return node.has(input) && !node.is_constant(input); }

bool is_counted_along(ImportBuilder& b, ValueId x, int64_t axis) {
  const std::optional<CountedAxis> counted = b.counted_axis(x);
  return counted && counted->axis == axis;
}

/// One element of a list, as an int64 scalar.
Term list_item(Builder& b, ValueId list, int64_t position) {
  const Term item = Term(b, list).reshape({b.type(list).elements()}).slice(0, position, 1).reshape({});
  return {b, resolve_known_integers(b, item.cast(DType::kInt64).id())};
}

MaybeResults counted_shape(ImportBuilder& b, N node) {
  const std::optional<CountedAxis> counted = b.counted_axis(node[0]);
  if (!counted) return std::nullopt;
  Shape others = b.shape(node[0]);
  others[counted->axis] = 1;
  if (node.op_type == "Size") return Term(b, counted->count) * product(others);
  std::vector<ValueId> lengths;
  for (const int64_t axis : iota(std::ssize(others)))
    lengths.push_back(valid_length(b, node[0], axis).reshape({1}).id());
  const ValueId whole = b.concat(lengths, 0);
  return lower_standard(b, "Slice",
                        {whole, b.ints({node.integer("start", 0)}), b.ints({node.integer("end", INT64_MAX)})});
}

/// A shape in which one length is computed from counts, at its largest.
struct BoundedShape {
  Shape largest;
  std::optional<CountedAxis> counted;
};

BoundedShape bound_shape(ImportBuilder& b, ValueId list) {
  BoundedShape bounded;
  for (const int64_t axis : iota(std::min<int64_t>(b.type(list).elements(), limits::kRank + 1))) {
    const Term length = list_item(b, list, axis);
    const std::optional<int64_t> largest = largest_value(b, length.id());
    const bool is_known = b.graph().constant(length.id()) != nullptr;
    if (!largest || (!is_known && bounded.counted)) {
      unsupported("its shape is computed at run time; export it as a constant, or ", how_to_fix(b, length.id()));
    }
    if (!is_known) bounded.counted = {.axis = axis, .count = length.id()};
    bounded.largest.push_back(*largest);
  }
  return bounded;
}

/// The node's ordinary rule on all of its first input, valid or not.
ValueId lower_at_capacity(ImportBuilder& b, N node, std::map<size_t, ValueId> replaced = {}) {
  replaced.emplace(0, b.at_capacity(node[0]));
  return lower_with_inputs(b, node, replaced).values.front();
}

MaybeResults counted_reshape(ImportBuilder& b, N node) {
  const std::optional<CountedAxis> counted = b.counted_axis(node[0]);
  if (!counted && !is_computed(node, 1)) return std::nullopt;
  const BoundedShape shape = bound_shape(b, node[1]);
  const Shape& lengths = shape.largest;
  const ValueId whole = lower_at_capacity(b, node, {{1, b.ints(lengths)}});
  if (!counted && !shape.counted) return whole;
  if (!counted) refuse_data_dependent();

  // The new counted axis is the one that is computed, or else copied with a 0, or else left open with a -1.
  int64_t axis = std::ranges::find(lengths, -1) - lengths.begin();
  if (counted->axis < std::ssize(lengths) && lengths[counted->axis] == 0) axis = counted->axis;
  if (shape.counted) axis = shape.counted->axis;
  if (axis == std::ssize(lengths)) refuse_data_dependent();
  if (shape.counted && std::ranges::count(lengths, -1) > 0) {
    // The -1 was worked out at full capacity, which holds for every count only if the two grow in proportion.
    const int64_t capacity = b.shape(node[0])[counted->axis];
    const LinearForm rest = LinearForm{}
                                .plus(linear_form(b, shape.counted->count), capacity)
                                .plus(linear_form(b, counted->count), -lengths[axis]);
    if (lengths[axis] != capacity && !(rest.is_constant() && rest.constant == 0)) refuse_data_dependent();
  }
  return reshape_valid(b, node[0], b.shape(whole), axis);
}

MaybeResults counted_flatten(ImportBuilder& b, N node) {
  const std::optional<CountedAxis> counted = b.counted_axis(node[0]);
  if (!counted) return std::nullopt;
  const Shape& largest = b.shape(lower_at_capacity(b, node));
  const int64_t axis = node.integer("axis", 1);
  return reshape_valid(b, node[0], largest, counted->axis < (axis < 0 ? axis + b.rank(node[0]) : axis) ? 0 : 1);
}

/// Repeats other axes than the counted one, or repeats one element as often as a count says.
MaybeResults counted_tile(ImportBuilder& b, N node) {
  std::optional<CountedAxis> counted = b.counted_axis(node[0]);
  if (!counted && !is_computed(node, 1)) return std::nullopt;
  const BoundedShape repeats = bound_shape(b, node[1]);
  const ValueId whole = lower_at_capacity(b, node, {{1, b.ints(repeats.largest)}});
  if (counted && (repeats.counted || repeats.largest[counted->axis] != 1)) refuse_data_dependent();
  if (repeats.counted) {
    const int64_t axis = repeats.counted->axis;
    counted = {.axis = axis, .count = (Term(b, repeats.counted->count) * b.shape(node[0])[axis]).id()};
  }
  return counted ? b.with_count(whole, *counted) : whole;
}

/// Parts whose sizes are computed, as when detections are dealt out to the pictures of a batch.
MaybeResults counted_split(ImportBuilder& b, N node) {
  if (!is_computed(node, 1)) return std::nullopt;
  const int64_t axis = resolve_axis(node.integer("axis", 0), b.rank(node[0]));
  require(b.type(node[1]).elements() == std::ssize(node.wanted), "expected one size per output");
  if (node.wanted.size() == 1) return node[0];
  std::vector<ValueId> parts;
  Term start(b, b.scalar(0, DType::kInt64));
  while (parts.size() < node.wanted.size()) {
    const Term end = start + list_item(b, node[1], std::ssize(parts));
    parts.push_back(slice_between(b, node[0], axis, start, end));
    start = end;
  }
  return parts;
}

/// Softmax, LogSoftmax and CumSum, in which spare elements become ones that change nothing.
auto counted_along_axis(float neutral) {
  return [neutral](ImportBuilder& b, N node) -> MaybeResults {
    const std::optional<CountedAxis> counted = b.counted_axis(node[0]);
    if (!counted) return std::nullopt;
    const int64_t given =
        node.op_type == "CumSum" ? node.constant_int(1) : node.integer("axis", node.opset < 13 ? 1 : -1);
    const int64_t axis = resolve_axis(given, b.rank(node[0]));
    const bool is_along = node.opset < 13 && node.op_type != "CumSum" ? counted->axis >= axis : counted->axis == axis;
    const ValueId whole = is_along ? fill_spare_with(b, node[0], neutral) : b.at_capacity(node[0]);
    return b.with_count(lower_with_inputs(b, node, {{0, whole}}).values.front(), *counted);
  };
}

/// Expand and ConstantOfShape, whose last input is the shape.
MaybeResults counted_fill(ImportBuilder& b, N node) {
  const size_t input = node.op_type == "Expand" ? 1 : 0;
  if (!is_computed(node, input)) return std::nullopt;
  BoundedShape shape = bound_shape(b, node[input]);
  const ValueId result = lower_with_inputs(b, node, {{input, b.ints(shape.largest)}}).values.front();
  if (!shape.counted) return result;
  shape.counted->axis += b.rank(result) - std::ssize(shape.largest);
  return is_counted_along(b, result, shape.counted->axis) ? result : b.with_count(result, *shape.counted);
}

/// A range that starts at run time, or ends at a count.
MaybeResults counted_range(ImportBuilder& b, N node) {
  const bool has_computed_bound = is_computed(node, 0) || is_computed(node, 1);
  if (!has_computed_bound || b.type(node[0]).is_real() || node.constant_int(2) != 1) return std::nullopt;
  const Term start = Term(b, node[0]).reshape({});
  const Term count = (Term(b, node[1]).reshape({}) - start).cast(DType::kInt64);
  const std::optional<int64_t> largest = largest_value(b, count.id());
  if (!largest || *largest < 0 || *largest > limits::kFoldGrowth) return std::nullopt;
  const Term values = index_ramp(b, *largest).cast(b.type(node[0]).dtype) + start;
  return linear_form(b, count.id()).is_constant()
             ? values.id()
             : b.with_count(values.id(), {.axis = 0, .count = count.at_least(0.0).id()});
}

MaybeResults counted_slice(ImportBuilder& b, N node) {
  const bool has_computed_bound = is_computed(node, 1) || is_computed(node, 2);
  if (!has_computed_bound && !b.counted_axis(node[0])) return std::nullopt;
  const ValueId starts = node.opset < 10 ? b.ints(node.required<Shape>("starts")) : node[1];
  const ValueId ends = node.opset < 10 ? b.ints(node.required<Shape>("ends")) : node[2];
  const int64_t count = b.type(starts).elements();
  require(count <= b.rank(node[0]), "there are more starts than axes");
  const Shape axes = resolve_axes(node.list("axes", 3, 10).value_or(iota(count)), b.rank(node[0]));
  const Shape steps = node.has(4) ? node.constant(4).to_ints() : Shape(count, 1);
  require(b.type(ends).elements() == count && std::ssize(axes) == count && std::ssize(steps) == count,
          "starts, ends, axes and steps differ in length");
  ValueId x = node[0];
  for (const int64_t index : iota(count)) {
    const Term start = list_item(b, starts, index);
    const Term end = list_item(b, ends, index);
    const bool is_known = b.graph().constant(start.id()) != nullptr && b.graph().constant(end.id()) != nullptr;
    if (is_known && !is_counted_along(b, x, axes[index])) {
      x = lower_standard(b, "Slice", {x, start.id(), end.id(), b.ints({axes[index]}), b.ints({steps[index]})});
    } else if (steps[index] == 1) {
      x = slice_between(b, x, axes[index], start, end);
    } else {
      x = slice_in_steps(b, x, axes[index], start, end, steps[index]);
    }
  }
  return x;
}

/// Padding by fixed amounts, or by what a count lacks of a fixed length.
MaybeResults counted_pad(ImportBuilder& b, N node) {
  const std::optional<CountedAxis> counted = b.counted_axis(node[0]);
  if (!counted || !node.has(1) || node.has(3) || node.text("mode", "constant") != "constant") return std::nullopt;
  const int64_t rank = b.rank(node[0]);
  require(b.type(node[1]).elements() == 2 * rank, "expected two pads per axis");
  const bool has_value = node.has(2) && b.type(node[2]).elements() > 0;
  const ValueId filled = has_value ? fill_spare(b, node[0], b.reshape(node[2], {})) : fill_spare_with(b, node[0], 0);
  if (node.is_constant(1)) {
    const ValueId padded = lower_at_capacity(b, node, {{0, filled}});
    const int64_t growth = b.shape(padded)[counted->axis] - b.shape(filled)[counted->axis];
    const Term count = growth == 0 ? Term(b, counted->count) : Term(b, counted->count) + growth;
    return b.with_count(padded, {.axis = counted->axis, .count = count.id()});
  }
  Shape pads;
  for (const int64_t position : iota(2 * rank)) {
    LinearForm amount = linear_form(b, node[1], position);
    if (position == rank + counted->axis) {
      // The spare elements are padding already.
      amount = amount.plus(linear_form(b, counted->count)).plus({.constant = b.shape(node[0])[counted->axis]}, -1);
    }
    if (!amount.is_constant()) refuse_data_dependent();
    pads.push_back(amount.constant);
  }
  return lower_with_inputs(b, node, {{0, filled}, {1, b.ints(pads)}});
}

MaybeResults counted_concat(ImportBuilder& b, N node) {
  const std::vector<ValueId> parts = node.tensors();
  const int64_t axis = node.required<int64_t>("axis");
  const auto is_counted = [&](ValueId part) {
    return is_counted_along(b, part, axis < 0 ? axis + b.rank(part) : axis);
  };
  if (std::ranges::none_of(parts, is_counted)) return std::nullopt;
  ValueId joined = parts.front();
  for (size_t index = 1; index < parts.size(); ++index) {
    joined = concat_valid(b, joined, parts[index], resolve_axis(axis, b.rank(joined)));
  }
  return joined;
}

/// Gather, GatherElements and GatherND. Valid indices only read valid data, and spare ones are made harmless.
MaybeResults counted_gather(ImportBuilder& b, N node) {
  const std::optional<CountedAxis> data = b.counted_axis(node[0]);
  const std::optional<CountedAxis> picks = b.counted_axis(node[1]);
  if (!data && !picks) return std::nullopt;
  Term indices(b, b.cast(fill_spare_with(b, node[1], 0), DType::kInt64));
  const bool is_by_tuples = node.op_type == "GatherND";
  const int64_t first_axis =
      is_by_tuples ? node.integer("batch_dims", 0) : resolve_axis(node.integer("axis", 0), b.rank(node[0]));
  const int64_t axes = is_by_tuples ? b.type(node[1]).channels() : 1;
  require(first_axis >= 0 && first_axis <= b.rank(node[0]) - axes, "the indices do not match the data");

  ValueId source = node[0];
  if (data && data->axis >= first_axis && data->axis < first_axis + axes) {
    // A negative index counts from the last valid element.
    std::vector<ValueId> lengths;
    for (const int64_t axis : iota(axes)) lengths.push_back(valid_length(b, source, first_axis + axis).id());
    const Term length(b, axes == 1 ? lengths.front() : stack(b, lengths, 0));
    indices = indices + (indices < 0.0).cast(DType::kInt64) * length;
    source = b.at_capacity(source);
  } else if (data && picks && node.op_type == "GatherElements" && data->axis == picks->axis) {
    source = b.at_capacity(source);
  }
  const ValueId result = lower_with_inputs(b, node, {{0, source}, {1, indices.id()}}).values.front();
  if (!picks) return result;
  if (is_by_tuples && picks->axis == b.rank(node[1]) - 1) refuse_data_dependent();
  return b.with_count(result,
                      {.axis = picks->axis + (node.op_type == "Gather" ? first_axis : 0), .count = picks->count});
}

/// x[mask] = values, by ScatterND or ScatterElements. The spare updates go into one more slice, which is then cut off.
MaybeResults counted_scatter(ImportBuilder& b, N node) {
  const std::optional<CountedAxis> data = b.counted_axis(node[0]);
  const std::optional<CountedAxis> places = b.counted_axis(node[1]);
  if (!data && !places) return std::nullopt;
  const bool is_by_tuples = node.op_type == "ScatterND";
  const int64_t axis = resolve_axis(is_by_tuples ? 0 : node.integer("axis", 0), b.rank(node[0]));
  const int64_t axes = is_by_tuples ? b.type(node[1]).channels() : 1;
  require(axes >= 1 && axes <= b.rank(node[0]), "the indices do not match the data");
  if (is_by_tuples && places && places->axis == b.rank(node[1]) - 1) refuse_data_dependent();

  const int64_t length = b.shape(node[0])[axis];
  Shape nowhere(axes);
  nowhere[0] = length;
  std::vector<ValueId> lengths;
  for (const int64_t index : iota(axes)) lengths.push_back(valid_length(b, node[0], axis + index).id());
  const Term given = Term(b, node[1]).cast(DType::kInt64);
  const Term from_start = given + (given < 0.0).cast(DType::kInt64) * Term(b, stack(b, lengths, 0));
  const ValueId indices = fill_spare(b, from_start.id(), b.ints(nowhere));
  const std::optional<CountedAxis> values = b.counted_axis(node[2]);
  const ValueId updates = places && values && places->axis == values->axis
                              ? with_capacity(b, node[2], places->axis, b.shape(node[1])[places->axis])
                              : b.at_capacity(node[2]);
  const ValueId whole = b.at_capacity(node[0]);
  const ValueId longer = b.concat({whole, b.slice(whole, axis, 0, 1)}, axis);
  const ValueId written = lower_with_inputs(b, node, {{0, longer}, {1, indices}, {2, updates}}).values.front();
  const ValueId result = b.slice(written, axis, 0, length);
  return data ? b.with_count(result, *data) : result;
}

MaybeResults counted_suppression(ImportBuilder& b, N node) {
  if (!is_counted_along(b, node[0], 1) || !is_counted_along(b, node[1], 2)) return std::nullopt;
  return lower_with_inputs(b, node, {{0, b.at_capacity(node[0])}, {1, fill_spare_with(b, node[1], -kInfinity)}});
}

/// TopK, ArgMax and ArgMin. Of equal elements the first wins, so a spare one never beats a valid one.
MaybeResults counted_ranking(ImportBuilder& b, N node) {
  const bool is_top_k = node.op_type == "TopK";
  std::optional<CountedAxis> counted = b.counted_axis(node[0]);
  if (!counted && !is_computed(node, 1)) return std::nullopt;
  const int64_t axis = resolve_axis(node.integer("axis", is_top_k ? -1 : 0), b.rank(node[0]));
  std::map<size_t, ValueId> inputs{{0, b.at_capacity(node[0])}};
  if (counted && counted->axis == axis) {
    node.expect("select_last_index", 0);
    const bool largest = is_top_k ? node.flag("largest", true) : node.op_type == "ArgMax";
    inputs[0] = fill_spare_with(b, node[0], largest ? -kInfinity : kInfinity);
    counted.reset();
  }
  if (is_computed(node, 1)) {
    if (counted) refuse_data_dependent();
    const Term count = list_item(b, node[1], 0);
    const int64_t length = b.shape(node[0])[axis];
    const int64_t capacity = std::min(length, largest_value(b, count.id()).value_or(length));
    inputs[1] = b.ints({capacity});
    counted = {.axis = axis, .count = count.at_least(0.0).at_most(capacity).id()};
  }
  Results results = lower_with_inputs(b, node, inputs);
  if (!counted) return results;
  const bool drops_earlier_axis = !is_top_k && !node.flag("keepdims", true) && axis < counted->axis;
  if (drops_earlier_axis) --counted->axis;
  for (ValueId& result : results.values) result = b.with_count(result, *counted);
  return results;
}

/// A reduction over the counted axis, in which spare elements become ones that change nothing.
auto counted_reduction(float neutral) {
  return [neutral](ImportBuilder& b, N node) -> MaybeResults {
    const std::optional<CountedAxis> counted = b.counted_axis(node[0]);
    if (!counted || std::ranges::count(reduced_axes(node), counted->axis) == 0) return std::nullopt;
    const float fill = b.type(node[0]).dtype == DType::kBool ? (neutral > 0 ? 1.0F : 0.0F) : neutral;
    const Results reduced = lower_with_inputs(b, node, {{0, fill_spare_with(b, node[0], fill)}});
    if (node.op_type != "ReduceMean") return reduced;
    if (!b.type(node[0]).is_real()) refuse_data_dependent();
    const Term valid_share = Term(b, counted->count).cast(DType::kFloat32) / b.shape(node[0])[counted->axis];
    return Term(b, reduced.values.front()) / valid_share;
  };
}

/// A product that sums over the counted axis, or whose rows, columns or batch are counted.
MaybeResults counted_matmul(ImportBuilder& b, N node) {
  const std::optional<CountedAxis> left = b.counted_axis(node[0]);
  const std::optional<CountedAxis> right = b.counted_axis(node[1]);
  if (!left && !right) return std::nullopt;
  const bool sums_left = left && left->axis == b.rank(node[0]) - 1;
  const bool sums_right = right && right->axis == std::max<int64_t>(b.rank(node[1]) - 2, 0);
  if (sums_left && sums_right)
    return lower_with_inputs(b, node, {{0, fill_spare_with(b, node[0], 0)}, {1, fill_spare_with(b, node[1], 0)}});
  if (sums_left || sums_right || b.rank(node[0]) < 2 || b.rank(node[1]) < 2) return std::nullopt;

  const ValueId result = lower_at_capacity(b, node, {{1, b.at_capacity(node[1])}});
  const int64_t axes_after = left ? b.rank(node[0]) - 1 - left->axis : b.rank(node[1]) - 1 - right->axis;
  if (left && right && b.rank(node[1]) - 1 - right->axis != axes_after) refuse_data_dependent();
  const int64_t axis = b.rank(result) - 1 - axes_after;
  const int64_t capacity = left ? b.shape(node[0])[left->axis] : b.shape(node[1])[right->axis];
  if (b.shape(result)[axis] != capacity) refuse_data_dependent();
  return b.with_count(result, {.axis = axis, .count = left ? left->count : right->count});
}

MaybeResults counted_roi_align(ImportBuilder& b, N node) {
  if (!is_counted_along(b, node[1], 0) || !is_counted_along(b, node[2], 0)) return std::nullopt;
  const Results pooled =
      lower_with_inputs(b, node, {{1, fill_spare_with(b, node[1], 0)}, {2, fill_spare_with(b, node[2], 0)}});
  return b.with_count(pooled.values.front(), *b.counted_axis(node[1]));
}

}  // namespace

std::optional<Results> lower_with_counts(ImportBuilder& b, const SourceNode& node) {
  static const std::map<std::string, std::function<MaybeResults(ImportBuilder&, N)>> kRules{
      {"ArgMax", counted_ranking},
      {"ArgMin", counted_ranking},
      {"Concat", counted_concat},
      {"ConstantOfShape", counted_fill},
      {"CumSum", counted_along_axis(0)},
      {"Expand", counted_fill},
      {"Flatten", counted_flatten},
      {"Gather", counted_gather},
      {"GatherElements", counted_gather},
      {"GatherND", counted_gather},
      {"LogSoftmax", counted_along_axis(-kInfinity)},
      {"MatMul", counted_matmul},
      {"NonMaxSuppression", counted_suppression},
      {"Pad", counted_pad},
      {"Range", counted_range},
      {"ReduceL1", counted_reduction(0)},
      {"ReduceL2", counted_reduction(0)},
      {"ReduceLogSum", counted_reduction(0)},
      {"ReduceLogSumExp", counted_reduction(-kInfinity)},
      {"ReduceMax", counted_reduction(-kInfinity)},
      {"ReduceMean", counted_reduction(0)},
      {"ReduceMin", counted_reduction(kInfinity)},
      {"ReduceProd", counted_reduction(1)},
      {"ReduceSum", counted_reduction(0)},
      {"ReduceSumSquare", counted_reduction(0)},
      {"Reshape", counted_reshape},
      {"RoiAlign", counted_roi_align},
      {"ScatterElements", counted_scatter},
      {"ScatterND", counted_scatter},
      {"Shape", counted_shape},
      {"Size", counted_shape},
      {"Slice", counted_slice},
      {"Softmax", counted_along_axis(-kInfinity)},
      {"Split", counted_split},
      {"Tile", counted_tile},
      {"TopK", counted_ranking},
  };
  const auto rule = kRules.find(node.op_type);
  return rule == kRules.end() ? std::nullopt : rule->second(b, node);
}

}  // namespace omf
