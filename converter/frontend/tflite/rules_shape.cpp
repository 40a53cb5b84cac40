// Operators that make constants, or give a tensor another shape.

#include <algorithm>
#include <array>
#include <cmath>

#include "converter/frontend/tflite/rules.h"
#include "format/limits.h"

namespace omf::tflite {
namespace {

ValueId reshape(Builder& b, const SourceOperator& op) {
  // Old files have the shape in the options. Some of those also have a second input, which is no list.
  const bool has_shape_input = op.has(1) && op.shape(1).size() == 1;
  Shape shape = has_shape_input ? op.ints(1) : ints_of(op.options(&schema::Operator::options_as_Reshape).values());
  if (!has_shape_input && shape == Shape{0}) shape.clear();  // Their way to ask for a scalar.
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    require(product(shape) > 0, "the shape ", to_string(shape), " does not say what its -1 stands for");
    *open = product(op.shape(0)) / product(shape);
  }
  return b.reshape(op[0], shape);
}

ValueId squeeze(Builder& b, const SourceOperator& op) {
  const Shape input = op.shape(0);
  Shape axes = ints_of(op.options(&schema::Operator::options_as_Squeeze).values());
  for (int64_t& axis : axes) axis = resolve_axis(axis, std::ssize(input));
  Shape shape;
  for (int64_t axis = 0; axis < std::ssize(input); ++axis) {
    const bool is_dropped = axes.empty() ? input[axis] == 1 : std::ranges::count(axes, axis) > 0;
    if (!is_dropped) shape.push_back(input[axis]);
  }
  return b.reshape(op[0], shape);
}

ValueId expand_dims(Builder& b, const SourceOperator& op) {
  const ValueId x = op[0];
  return insert_axis(b, x, b.rank(x) - resolve_axis(op.integer(1), b.rank(x) + 1));
}

ValueId transpose(Builder& b, const SourceOperator& op) {
  const ValueId x = op[0];
  return b.transpose(x, resolve_axes(op.ints(1), b.rank(x)));
}

ValueId range(Builder& b, const SourceOperator& op) {
  const auto value = [&](size_t input) {
    return op.constant(input).type().is_real() ? op.real(input) : static_cast<double>(op.integer(input));
  };
  const double steps = (value(1) - value(0)) / value(2);
  // Floats are divided as floats, which decides whether a last element just short of the limit is there.
  const double count = std::ceil(op.result_dtype() == DType::kFloat32 ? static_cast<float>(steps) : steps);
  require(count >= 0 && count <= limits::kFoldGrowth, "the range is endless or above the limit of ",
          limits::kFoldGrowth, " elements");
  const ValueId positions = b.cast(b.ints(iota(static_cast<int64_t>(count))), op.result_dtype());
  const ValueId offsets = b.binary(BinaryKind::kMul, positions, b.reshape(op[2], {}));
  return b.binary(BinaryKind::kAdd, offsets, b.reshape(op[0], {}));
}

ValueId tile(Builder& b, const SourceOperator& op) {
  const Shape repeats = op.ints(1);
  ValueId x = op[0];
  require(std::ssize(repeats) == b.rank(x), "expected one repeat count per axis");
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    Shape shape = b.shape(x);
    const Shape copies{product(shape, 0, axis), repeats[axis], product(shape, axis)};
    x = b.broadcast(b.reshape(x, {copies[0], 1, copies[2]}), copies);
    shape[axis] *= repeats[axis];
    x = b.reshape(x, shape);
  }
  return x;
}

/// Splits axes, reorders them and merges them again.
ValueId regroup(Builder& b, ValueId x, const Shape& split, const Shape& order, const Shape& merged) {
  return b.reshape(b.transpose(b.reshape(x, split), order), merged);
}

int64_t checked_block(int64_t size) {
  require(size >= 1 && size <= limits::kWindowExtent, "the block size is out of range");
  return size;
}

/// The batch, height, width and channels of a picture.
std::array<int64_t, 4> nhwc(const Builder& b, ValueId x) {
  check_rank(b.type(x), 4);
  const Shape& shape = b.shape(x);
  return {shape[0], shape[1], shape[2], shape[3]};
}

ValueId space_to_depth(Builder& b, const SourceOperator& op) {
  const ValueId x = op[0];
  const auto [n, h, w, c] = nhwc(b, x);
  const int64_t s = checked_block(op.options(&schema::Operator::options_as_SpaceToDepth).size());
  return regroup(b, x, {n, h / s, s, w / s, s, c}, {0, 1, 3, 2, 4, 5}, {n, h / s, w / s, product({s, s, c})});
}

ValueId depth_to_space(Builder& b, const SourceOperator& op) {
  const ValueId x = op[0];
  const auto [n, h, w, c] = nhwc(b, x);
  const int64_t s = checked_block(op.options(&schema::Operator::options_as_DepthToSpace).size());
  return regroup(b, x, {n, h, w, s, s, c / (s * s)}, {0, 1, 3, 2, 4, 5}, {n, h * s, w * s, c / (s * s)});
}

/// The operands of SPACE_TO_BATCH_ND and its inverse, which TensorFlow puts around a dilated convolution. A line is
/// taken for a picture of one column.
struct BatchBlocks {
  bool is_line;
  ValueId picture;
  Shape block;    ///< Rows and columns.
  Shape margins;  ///< To pad or to crop: top, bottom, left and right.

  BatchBlocks(Builder& b, const SourceOperator& op)
      : is_line(op.shape(0).size() == 3),
        picture(is_line ? insert_axis(b, op[0], 1) : op[0]),
        block(op.ints(1)),
        margins(op.ints(2)) {
    require(block.size() == (is_line ? 1 : 2) && margins.size() == 2 * block.size(), "expected one block per axis");
    block.resize(2, 1);
    margins.resize(4, 0);
    std::ranges::for_each(block, checked_block);
    for (const int64_t margin : margins) require(margin >= 0 && margin <= limits::kDimension, "a margin is invalid");
  }

  ValueId in_own_rank(Builder& b, ValueId x) const { return is_line ? erase_axis(b, x, 1) : x; }
};

ValueId space_to_batch(Builder& b, const SourceOperator& op) {
  const BatchBlocks blocks(b, op);
  const Shape& margins = blocks.margins;
  const Pad pad{.before = {0, margins[0], margins[2], 0}, .after = {0, margins[1], margins[3], 0}};
  const ValueId padded = b.add(pad, {blocks.picture, b.scalar(0, b.type(blocks.picture).dtype)});
  const auto [n, h, w, c] = nhwc(b, padded);
  const int64_t rows = blocks.block[0];
  const int64_t cols = blocks.block[1];
  return blocks.in_own_rank(b, regroup(b, padded, {n, h / rows, rows, w / cols, cols, c}, {2, 4, 0, 1, 3, 5},
                                       {product({rows, cols, n}), h / rows, w / cols, c}));
}

ValueId batch_to_space(Builder& b, const SourceOperator& op) {
  const BatchBlocks blocks(b, op);
  const auto [n, h, w, c] = nhwc(b, blocks.picture);
  const int64_t rows = blocks.block[0];
  const int64_t cols = blocks.block[1];
  const int64_t batch = n / (rows * cols);
  ValueId x =
      regroup(b, blocks.picture, {rows, cols, batch, h, w, c}, {2, 3, 0, 4, 1, 5}, {batch, h * rows, w * cols, c});
  x = b.slice(x, 1, blocks.margins[0], h * rows - blocks.margins[0] - blocks.margins[1]);
  x = b.slice(x, 2, blocks.margins[2], w * cols - blocks.margins[2] - blocks.margins[3]);
  return blocks.in_own_rank(b, x);
}

ValueId fill(Builder& b, const SourceOperator& op) {
  const ValueId value = b.reshape(op[1], {});
  return b.broadcast(value, op.ints(0));
}

ValueId broadcast_to(Builder& b, const SourceOperator& op) {
  const ValueId x = op[0];
  return b.broadcast(x, op.ints(1));
}

ValueId common_shape(Builder& b, const SourceOperator& op) {
  const Shape first = op.ints(0);
  return b.cast(b.ints(broadcast_shapes(first, op.ints(1))), op.result_dtype());
}

ValueId rank_of(Builder& b, const SourceOperator& op) {
  return b.scalar(static_cast<float>(op.shape(0).size()), op.result_dtype());
}

}  // namespace

ImportRules shape_rules() {
  using Source = const SourceOperator&;
  return {
      {"BATCH_TO_SPACE_ND", batch_to_space},
      {"BROADCAST_ARGS", common_shape},
      {"BROADCAST_TO", broadcast_to},
      {"DEPTH_TO_SPACE", depth_to_space},
      {"EXPAND_DIMS", expand_dims, "", OnComplex::kRearranges},
      {"FILL", fill},
      {"RANGE", range},
      {"RANK", rank_of},
      {"RESHAPE", reshape, "", OnComplex::kRearranges},
      {"SHAPE", [](Builder& b, Source op) { return b.cast(b.ints(op.shape(0)), op.result_dtype()); }},
      {"SPACE_TO_BATCH_ND", space_to_batch},
      {"SPACE_TO_DEPTH", space_to_depth},
      {"SQUEEZE", squeeze, "", OnComplex::kRearranges},
      {"TILE", tile},
      {"TRANSPOSE", transpose, "", OnComplex::kRearranges},
      {"ZEROS_LIKE", [](Builder& b, Source op) { return b.broadcast(b.scalar(0, op.result_dtype()), op.shape(0)); }},
  };
}

}  // namespace omf::tflite
