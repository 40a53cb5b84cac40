// Operators that pick or place elements by their values or by computed positions.

#include "converter/frontend/lowering/counts.h"
#include "converter/frontend/onnx/rules.h"
#include "format/limits.h"

namespace omf {
namespace {

using N = const SourceNode&;

/// [rank, count]: the coordinates of the elements that are not zero.
Term nonzero(ImportBuilder& b, N node) {
  const Shape& shape = b.shape(node[0]);
  if (shape.empty()) unsupported("the input is a scalar");
  const Term positions = Term(b, nonzero_positions(b, node[0]));
  const Term row(b, insert_axis(b, positions.id(), 1));
  if (shape.size() == 1) return row;
  const auto column = [&](const Shape& values) { return Term(b, b.ints(values)).reshape({std::ssize(values), 1}); };
  return row / column(strides_of(shape)) % column(shape);
}

ValueId flattened(ImportBuilder& b, ValueId x) {
  const Shape line{b.type(x).elements()};
  return b.counted_axis(x) ? reshape_valid(b, x, line, 0) : b.reshape(x, line);
}

Term compress(ImportBuilder& b, N node) {
  const auto given_axis = node.find<int64_t>("axis");
  const Term x(b, given_axis ? node[0] : flattened(b, node[0]));
  const int64_t axis = resolve_axis(given_axis.value_or(0), b.rank(x.id()));
  check_rank(b.type(node[1]), 1);
  const auto counted = b.counted_axis(x.id());
  if (counted && counted->axis != axis) refuse_data_dependent();
  const Term positions(b, nonzero_positions(b, node[1]));
  return Term(b, b.at_capacity(x.id())).gather(axis, positions);
}

Results unique(ImportBuilder& b, N node) {
  const auto axis = node.find<int64_t>("axis");
  const ValueId x = axis ? node[0] : flattened(b, node[0]);
  const UniqueResults found = lower_unique(b, x, resolve_axis(axis.value_or(0), b.rank(x)), node.flag("sorted", true));
  return {{found.values, found.first_positions, found.inverse, found.occurrences}};
}

Term one_hot(Builder& b, N node) {
  const int64_t depth = node.constant_int(1);
  require(depth >= 1 && depth <= limits::kFoldGrowth, "the depth is out of range");
  require(b.type(node[2]).elements() == 2, "expected two values, for off and on");
  const int64_t axes_after = b.rank(node[0]) - resolve_axis(node.integer("axis", -1), b.rank(node[0]) + 1);
  Term index(b, insert_axis(b, b.cast(node[0], DType::kInt64), axes_after));
  if (node.opset >= 11) index = index + (index < 0.0).cast(DType::kInt64) * depth;
  const Term values = Term(b, node[2]).reshape({2});
  return choose(equal(index, index_ramp(b, depth, axes_after)), values.slice(0, 1, 1), values.slice(0, 0, 1));
}

Term hardmax(Builder& b, N node) {
  const Shape& shape = b.shape(node[0]);
  const int64_t axis = resolve_axis(node.integer("axis", node.opset < 13 ? 1 : -1), std::ssize(shape));
  // Before opset 13 it spans every axis from `axis` on.
  const AxisSplit split(shape, axis, node.opset < 13 ? std::ssize(shape) - axis : 1);
  const ValueId lines = b.reshape(node[0], {split.outer, split.length, split.inner});
  const Term best(b, b.add_all(TopK{.axis = 1}, {lines})[1]);
  return equal(best, index_ramp(b, split.length, 1)).cast(DType::kFloat32).reshape(shape);
}

Term eye_like(ImportBuilder& b, N node) {
  check_rank(b.type(node[0]), 2);
  if (b.counted_axis(node[0])) refuse_data_dependent();
  const Shape& shape = b.shape(node[0]);
  const Term diagonal = index_ramp(b, shape[0], 1) + node.integer("k", 0);
  const Term ones = equal(diagonal, index_ramp(b, shape[1]));
  const auto type = node.find<int64_t>("dtype");
  return type ? Term(b, lower_standard(b, "Cast", {ones.id()}, {{"to", *type}})) : ones.cast(b.type(node[0]).dtype);
}

/// Reverses the first steps of each sequence of a batch.
Term reverse_sequence(Builder& b, N node) {
  const int64_t time_axis = node.integer("time_axis", 0);
  require(b.rank(node[0]) >= 2 && (time_axis == 0 || time_axis == 1) && node.integer("batch_axis", 1) == 1 - time_axis,
          "time and batch must be the first two axes");
  const Shape& shape = b.shape(node[0]);
  const int64_t batch = shape[1 - time_axis];
  const Term time = index_ramp(b, shape[time_axis], 1 - time_axis);
  const Term lengths = Term(b, node[1]).reshape(time_axis == 0 ? Shape{batch} : Shape{batch, 1});
  const Term mirrored = lengths - 1.0 - time;
  const Term source = choose(time < lengths, mirrored, time);
  const Term sequence = index_ramp(b, batch, time_axis);
  const Term row = time_axis == 0 ? source * batch + sequence : source + sequence * shape[1];
  return Term(b, node[0]).reshape({shape[0] * shape[1], product(shape, 2)}).gather(0, row).reshape(shape);
}

/// Writes new keys or values into a cache, from a position that each sequence of the batch has for itself.
ValueId tensor_scatter(Builder& b, N node) {
  const Shape& shape = b.shape(node[0]);
  const int64_t axis = resolve_axis(node.integer("axis", -2), std::ssize(shape));
  require(axis > 0 && b.rank(node[1]) == std::ssize(shape), "the axis is the batch, or the update differs in rank");
  const AxisSplit cache(shape, axis);
  const int64_t steps = b.shape(node[1])[axis];
  Term position = index_ramp(b, steps);
  if (node.has(2)) position = position + Term(b, node[2]).reshape({shape[0], 1, 1});
  if (node.choice<bool>("mode", {{"linear", false}, {"circular", true}})) position = position % cache.length;

  const Shape lines{shape[0], product(shape, 1, axis), steps};
  const auto coordinate = [&](Term values) { return b.reshape(b.broadcast(values.id(), lines), {product(lines), 1}); };
  const Term line = index_ramp(b, cache.outer).reshape({lines[0], lines[1], 1});
  const ValueId places = b.concat({coordinate(line), coordinate(position)}, 1);
  const ValueId before = b.reshape(node[0], {cache.outer, cache.length, cache.inner});
  return b.reshape(b.add(ScatterND{}, {before, places, b.reshape(node[1], {product(lines), cache.inner})}), shape);
}

}  // namespace

ImportRules selection_rules() {
  return {
      {"Compress", 2, compress, "Gives a counted axis"},
      {"EyeLike", 1, eye_like},
      {"Hardmax", 1, hardmax},
      {"NonZero", 1, nonzero, "Gives a counted axis"},
      {"OneHot", 3, one_hot},
      {"ReverseSequence", 2, reverse_sequence},
      {"TensorScatter", 3, tensor_scatter},
      {"Unique", 1, unique, "Slices of up to 256 elements. Gives a counted axis"},
  };
}

}  // namespace omf
