// Operators that select, join or place parts of tensors.

#include <algorithm>

#include "converter/frontend/lowering/reductions.h"
#include "converter/frontend/lowering/term.h"
#include "converter/frontend/tflite/rules.h"
#include "format/limits.h"

namespace omf::tflite {
namespace {

ValueId concatenate(Builder& b, const SourceOperator& op) {
  const auto& options = op.options(&schema::Operator::options_as_Concat);
  std::vector<ValueId> parts{op[0]};
  for (size_t input = 1; input < op.inputs.size(); ++input) parts.push_back(op[input]);
  return activated(b, b.concat(parts, resolve_axis(options.axis(), b.rank(parts.front()))), options.activation());
}

ValueId pack(Builder& b, const SourceOperator& op) {
  const Shape shape = op.shape(0);
  const int64_t axis = resolve_axis(op.options(&schema::Operator::options_as_Pack).axis(), std::ssize(shape) + 1);
  std::vector<ValueId> parts;
  for (size_t input = 0; input < op.inputs.size(); ++input) {
    require(op.shape(input) == shape, "the parts differ in shape");
    parts.push_back(insert_axis(b, op[input], std::ssize(shape) - axis));
  }
  return b.concat(parts, axis);
}

Results unpack(Builder& b, const SourceOperator& op) {
  const ValueId x = op[0];
  const int64_t axis = resolve_axis(op.options(&schema::Operator::options_as_Unpack).axis(), b.rank(x));
  std::vector<ValueId> parts = split_into(b, x, axis, Shape(op.output_tensors.size(), 1));
  for (ValueId& part : parts) part = erase_axes(b, part, {axis});
  return parts;
}

Results split_evenly(Builder& b, const SourceOperator& op) {
  const ValueId x = op[1];
  const int64_t axis = resolve_axis(op.integer(0), b.rank(x));
  const int64_t count = std::ssize(op.output_tensors);
  return split_into(b, x, axis, Shape(count, b.shape(x)[axis] / count));
}

/// A size of -1 takes what the others leave.
Results split_by_sizes(Builder& b, const SourceOperator& op) {
  const ValueId x = op[0];
  const int64_t axis = resolve_axis(op.integer(2), b.rank(x));
  Shape sizes = op.ints(1);
  int64_t rest = b.shape(x)[axis];
  for (const int64_t size : sizes) rest -= std::clamp<int64_t>(size, 0, limits::kDimension);
  std::ranges::replace(sizes, -1, rest);
  return split_into(b, x, axis, sizes);
}

/// index_ramp() for a count that the file chooses.
Term positions(Builder& b, int64_t count, int64_t axes_after = 0) {
  require(count >= 0 && count <= limits::kFoldGrowth, "an axis of ", count, " is beyond the limits for this operator");
  return index_ramp(b, count, axes_after);
}

/// A size of -1 takes the rest of its axis. A start that is computed makes it a Gather.
ValueId slice(Builder& b, const SourceOperator& op) {
  ValueId x = op[0];
  const ValueId starts = op.indices(1);
  const Shape sizes = op.ints(2);
  require(b.shape(starts) == Shape{b.rank(x)} && std::ssize(sizes) == b.rank(x),
          "expected one start and size per axis");
  for (int64_t axis = 0; axis < b.rank(x); ++axis) {
    const int64_t length = b.shape(x)[axis];
    const bool has_computed_start = b.graph().constant(starts) == nullptr && sizes[axis] != -1;
    if (!has_computed_start) {
      const int64_t start = op.ints(1)[axis];
      require(start >= 0 && start <= length, "the slice starts outside an axis of ", length);
      x = b.slice(x, axis, start, sizes[axis] == -1 ? length - start : sizes[axis]);
    } else if (sizes[axis] != length) {
      const ValueId offsets = positions(b, sizes[axis]).id();
      x = b.add(Gather{{axis}}, {x, b.binary(BinaryKind::kAdd, offsets, b.slice(starts, 0, axis, 1))});
    }
  }
  return x;
}

/// Python's x[begin:end:step] on one axis. An absent bound is open.
ValueId slice_axis(Builder& b, ValueId x, int64_t axis, std::optional<int64_t> begin, std::optional<int64_t> end,
                   int64_t step) {
  require(step != 0, "a stride is zero");
  const int64_t length = b.shape(x)[axis];
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = step > 0 ? length : length - 1;
  const auto bound = [&](int64_t at) { return std::clamp(at < 0 ? at + length : at, lowest, highest); };
  const int64_t first = begin ? bound(*begin) : (step > 0 ? lowest : highest);
  const int64_t beyond = end ? bound(*end) : (step > 0 ? highest : lowest);
  const int64_t distance = std::max<int64_t>(step > 0 ? beyond - first : first - beyond, 0);
  return b.slice(x, axis, first, ceil_div(distance, std::abs(step)), step);
}

/// NumPy's basic indexing: each entry is a range, one index, a new axis or the ellipsis.
ValueId strided_slice(Builder& b, const SourceOperator& op) {
  const auto& options = op.options(&schema::Operator::options_as_StridedSlice);
  const auto bounds = [&](size_t input) {
    Shape values = op.ints(input);
    for (int64_t& value : values) value = std::clamp(value, -limits::kDimension, limits::kDimension);
    return values;
  };
  const Shape begins = bounds(1);
  const Shape ends = bounds(2);
  const Shape steps = bounds(3);
  const int64_t entries = std::ssize(begins);
  constexpr int64_t kMaskBits = 32;
  require(std::ssize(ends) == entries && std::ssize(steps) == entries && entries <= kMaskBits,
          "begins, ends and strides differ in length");
  const auto is_set = [](int32_t mask, int64_t entry) { return (static_cast<uint32_t>(mask) >> entry & 1U) != 0; };
  const auto reads_an_axis = [&](int64_t entry) {
    return !is_set(options.ellipsis_mask(), entry) && !is_set(options.new_axis_mask(), entry);
  };

  ValueId x = op[0];
  int64_t axes_without_entry = b.rank(x) - std::ranges::count_if(iota(entries), reads_an_axis);
  require(axes_without_entry >= 0, "there are more bounds than axes");
  Shape shape;
  int64_t axis = 0;
  const auto keep_axes_without_entry = [&] {
    for (; axes_without_entry > 0; --axes_without_entry) shape.push_back(b.shape(x)[axis++]);
  };
  for (int64_t entry = 0; entry < entries; ++entry) {
    if (is_set(options.ellipsis_mask(), entry)) {
      keep_axes_without_entry();
      continue;
    }
    if (is_set(options.new_axis_mask(), entry)) {
      shape.push_back(1);
      continue;
    }
    std::optional<int64_t> begin, end;
    if (!is_set(options.open_begin_mask(), entry)) begin = begins[entry];
    if (!is_set(options.open_end_mask(), entry)) end = ends[entry] + (options.ends_are_lengths() ? begins[entry] : 0);
    if (is_set(options.shrink_mask(), entry)) {
      x = b.slice(x, axis, resolve_axis(begin.value_or(0), b.shape(x)[axis]), 1);
    } else {
      x = slice_axis(b, x, axis, begin, end, steps[entry]);
      shape.push_back(b.shape(x)[axis]);
    }
    ++axis;
  }
  keep_axes_without_entry();
  return b.reshape(x, shape);
}

ValueId reverse(Builder& b, const SourceOperator& op) {
  ValueId x = op[0];
  for (const int64_t axis : resolve_axes(op.ints(1), b.rank(x))) x = slice_axis(b, x, axis, {}, {}, -1);
  return x;
}

Pad margins_of(const SourceOperator& op) {
  const Shape pairs = op.ints(1);
  require(pairs.size() == 2 * op.shape(0).size(), "expected two pads per axis");
  Pad margins;
  for (size_t index = 0; index < pairs.size(); index += 2) {
    margins.before.push_back(pairs[index]);
    margins.after.push_back(pairs[index + 1]);
  }
  return margins;
}

ValueId pad(Builder& b, const SourceOperator& op) {
  const ValueId x = op[0];
  const Pad margins = margins_of(op);
  return b.add(margins, {x, op.has(2) ? b.reshape(op[2], {}) : b.scalar(0, b.type(x).dtype)});
}

ValueId mirror_pad(Builder& b, const SourceOperator& op) {
  const int64_t edge = op.options(&schema::Operator::options_as_MirrorPad).repeats_edge() ? 1 : 0;
  const Pad margins = margins_of(op);
  ValueId x = op[0];
  for (int64_t axis = b.rank(x) - 1; axis >= 0; --axis) {
    const int64_t length = b.shape(x)[axis];
    const int64_t before = margins.before[axis];
    const int64_t after = margins.after[axis];
    if (before == 0 && after == 0) continue;
    require(std::min(before, after) >= 0 && std::max(before, after) < length + edge && length <= limits::kFoldGrowth,
            "the padding does not fit an axis of ", length);
    Shape sources;
    for (int64_t at = -before; at < length + after; ++at) {
      const int64_t reflected = at < 0 ? -at - edge : 2 * (length - 1) - at + edge;
      sources.push_back(at >= 0 && at < length ? at : reflected);
    }
    x = b.add(Gather{{axis}}, {x, b.ints(sources)});
  }
  return x;
}

/// A table of INT8 rows stays that small.
ValueId look_up_rows(Builder& b, const SourceOperator& op, size_t table, size_t rows) {
  const ValueId data = op.weights(table, iota(std::ssize(op.shape(table))));
  return b.add(Gather{{0}}, {data, op.indices(rows)});
}

ValueId gather(Builder& b, const SourceOperator& op) {
  const auto& options = op.options(&schema::Operator::options_as_Gather);
  const Shape data = op.shape(0);
  const Shape picks = op.shape(1);
  const int64_t axis = resolve_axis(options.axis(), std::ssize(data));
  const int64_t batch_axes = options.batch_axes() + (options.batch_axes() < 0 ? std::ssize(picks) : 0);
  if (batch_axes == 0) return axis == 0 ? look_up_rows(b, op, 0, 1) : b.add(Gather{{axis}}, {op[0], op.indices(1)});

  require(batch_axes > 0 && batch_axes <= std::min(axis, std::ssize(picks)), "batch_dims is out of range");
  // GatherND wants the axis right behind the batch.
  const int64_t batch = product(data, 0, batch_axes);
  const Shape swap{0, 2, 1, 3};
  const ValueId blocks =
      b.reshape(op[0], {batch, product(data, batch_axes, axis), data[axis], product(data, axis + 1)});
  const ValueId indices = b.reshape(op.indices(1), {batch, product(picks, batch_axes), 1});
  const ValueId picked = b.add(GatherND{.batch_axes = 1}, {b.transpose(blocks, swap), indices});
  Shape shape(data.begin(), data.begin() + axis);
  shape.insert(shape.end(), picks.begin() + batch_axes, picks.end());
  shape.insert(shape.end(), data.begin() + axis + 1, data.end());
  return b.reshape(b.transpose(picked, swap), shape);
}

/// Adds the updates to zeros.
ValueId scatter(Builder& b, const SourceOperator& op) {
  return widened(b, op[1], [&](ValueId updates) {
    const ValueId zero = b.scalar(0, b.type(updates).dtype);
    return b.add(ScatterND{ScatterMode::kAdd}, {b.broadcast(zero, op.ints(2)), op.indices(0), updates});
  });
}

/// Writes a block into a tensor, at a start that is moved back as far as the block would stick out.
ValueId update_slice(Builder& b, const SourceOperator& op) {
  const Term x(b, op[0]);
  Term block(b, op[1]);
  const Term starts(b, op.indices(2));
  const int64_t rank = std::ssize(x.shape());
  require(std::ssize(block.shape()) == rank && starts.shape() == Shape{rank}, "expected one start per axis");
  if (product(block.shape()) == 0) return x.id();
  Term is_in_block(b, b.scalar(1, DType::kBool));
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t length = x.shape()[axis];
    const int64_t size = block.shape()[axis];
    require(size <= length, "the update is larger than the tensor");
    if (size == length) continue;
    const Term start = starts.slice(0, axis, 1).at_least(0.0).at_most(length - size);
    const Term offsets = positions(b, length, rank - 1 - axis) - start;
    const Term sources = offsets.at_least(0.0).at_most(size - 1);
    if (size > 1) block = block.gather(axis, sources.reshape({length}));
    is_in_block = is_in_block & equal(offsets, sources);
  }
  return choose(is_in_block, block, x).id();
}

ValueId one_hot(Builder& b, const SourceOperator& op) {
  const ValueId indices = op.indices(0);
  const int64_t axis = resolve_axis(op.options(&schema::Operator::options_as_OneHot).axis(), b.rank(indices) + 1);
  const int64_t axes_after = b.rank(indices) - axis;
  const Term classes = positions(b, op.integer(1), axes_after);
  const Term is_hot = equal(Term(b, insert_axis(b, indices, axes_after)), classes);
  return b.add(Where{}, {is_hot.id(), b.reshape(op[2], {}), b.reshape(op[3], {})});
}

}  // namespace

ImportRules indexing_rules() {
  using Source = const SourceOperator&;
  return {
      {"CONCATENATION", concatenate},
      {"DYNAMIC_UPDATE_SLICE", update_slice},
      {"EMBEDDING_LOOKUP", [](Builder& b, Source op) { return look_up_rows(b, op, 1, 0); }},
      {"GATHER", gather},
      {"GATHER_ND",
       [](Builder& b, Source op) {
         return b.add(GatherND{}, {op[0], op.indices(1)});
       }},
      {"MIRROR_PAD", mirror_pad},
      {"ONE_HOT", one_hot},
      {"PACK", pack},
      {"PAD", pad},
      {"PADV2", pad},
      {"REVERSE_V2", reverse},
      {"SCATTER_ND", scatter},
      {"SLICE", slice, "The start may be computed", OnComplex::kRearranges},
      {"SPLIT", split_evenly},
      {"SPLIT_V", split_by_sizes},
      {"STRIDED_SLICE", strided_slice, "", OnComplex::kRearranges},
      {"UNPACK", unpack},
  };
}

}  // namespace omf::tflite
