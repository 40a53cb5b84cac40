// Operators that make constants, or give a tensor another shape.

#include "converter/frontend/onnx/rules.h"
#include "format/limits.h"

namespace omf {
namespace {

using N = const SourceNode&;

ValueId constant(Builder& b, const SourceNode& node) {
  if (const auto tensor = node.find<Tensor>("value")) return b.constant(*tensor);
  if (const auto value = node.find<float>("value_float")) return b.scalar(*value);
  if (const auto values = node.find<std::vector<float>>("value_floats")) return b.floats(*values);
  if (const auto value = node.find<int64_t>("value_int")) return b.constant(Tensor::of_ints({}, {*value}));
  if (const auto values = node.find<Shape>("value_ints")) return b.ints(*values);
  unsupported("only dense numeric constants are supported");
}

ValueId constant_of_shape(Builder& b, const SourceNode& node) {
  const Tensor value = node.find<Tensor>("value").value_or(Tensor::of_floats({}, {0}));
  return b.broadcast(b.constant(value.reshaped({})), node.constant(0).to_ints());
}

ValueId range(Builder& b, const SourceNode& node) {
  constexpr size_t kStart = 0, kLimit = 1, kStep = 2;
  node.ignore("stash_type");  // Floats are always computed in float32.
  const bool real = b.type(node[0]).is_real();
  const auto value = [&](size_t input) -> long double {
    return real ? static_cast<long double>(node.constant_float(input)) : node.constant_int(input);
  };
  // Runtimes divide floats as floats, which decides whether a last element just short of the limit is there.
  const long double steps = (value(kLimit) - value(kStart)) / value(kStep);
  const long double count = std::ceil(real ? static_cast<float>(steps) : steps);
  require(count <= limits::kFoldGrowth, "the range is endless or above the limit of ", limits::kFoldGrowth,
          " elements");
  const ValueId indices = b.cast(b.ints(iota(count > 0 ? static_cast<int64_t>(count) : 0)), b.type(node[0]).dtype);
  const ValueId offsets = b.binary(BinaryKind::kMul, indices, b.reshape(node[kStep], {}));
  return b.binary(BinaryKind::kAdd, offsets, b.reshape(node[kStart], {}));
}

ValueId shape_of(Builder& b, const SourceNode& node) {
  const Shape& shape = b.shape(node[0]);
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](int64_t index) { return std::clamp<int64_t>(index < 0 ? index + rank : index, 0, rank); };
  const int64_t start = bound(node.integer("start", 0));
  return b.ints({shape.begin() + start, shape.begin() + std::max(start, bound(node.integer("end", rank)))});
}

ValueId reshape(Builder& b, const SourceNode& node) {
  Shape shape = node.constant(1).to_ints();
  const Shape& input = b.shape(node[0]);
  const bool zero_copies = !node.flag("allowzero");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && zero_copies && axis < input.size()) shape[axis] = input[axis];
  }
  // A -1 takes what the other axes leave. If nothing fits, it stays, and the Reshape is refused.
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    const int64_t known = product(shape);
    *open = known > 0 && product(input) % known == 0 ? product(input) / known : -1;
  }
  return b.reshape(node[0], shape);
}

ValueId flatten_at(Builder& b, const SourceNode& node) {
  const Shape& shape = b.shape(node[0]);
  int64_t axis = node.integer("axis", 1);
  if (axis != std::ssize(shape)) axis = resolve_axis(axis, std::ssize(shape));
  return b.reshape(node[0], {product(shape, 0, axis), product(shape, axis)});
}

ValueId squeeze(Builder& b, const SourceNode& node) {
  const Shape& input = b.shape(node[0]);
  const Shape axes = resolve_axes(node.list("axes", 1, 13).value_or(Shape{}), std::ssize(input));
  Shape shape;
  for (int64_t axis = 0; axis < std::ssize(input); ++axis) {
    const bool dropped = axes.empty() ? input[axis] == 1 : std::ranges::count(axes, axis) > 0;
    require(!dropped || input[axis] == 1, "axis ", axis, " has length ", input[axis], ", not 1");
    if (!dropped) shape.push_back(input[axis]);
  }
  return b.reshape(node[0], shape);
}

ValueId unsqueeze(Builder& b, const SourceNode& node) {
  Shape shape = b.shape(node[0]);
  const auto listed = node.list("axes", 1, 13);
  require(listed.has_value(), "the axes are missing");
  Shape axes = resolve_axes(*listed, std::ssize(shape) + std::ssize(*listed));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return b.reshape(node[0], shape);
}

ValueId transpose(ImportBuilder& b, const SourceNode& node) {
  Shape reversed = iota(b.rank(node[0]));
  std::ranges::reverse(reversed);
  const Shape order = node.find<Shape>("perm").value_or(reversed);
  return node.is_constant(0) ? b.transpose_weights(node[0], order) : b.transpose(node[0], order);
}

/// Weights of a quantized model keep their scales when they are rearranged.
ImportRule keeping_scales(const char* op_type, size_t most_inputs, ValueId (*lower)(Builder&, const SourceNode&),
                          int64_t first_opset = 1) {
  const auto rule = [lower](ImportBuilder& b, const SourceNode& node) {
    const ValueId result = lower(b, node);
    b.pass_scales(node[0], result);
    return result;
  };
  return {op_type, most_inputs, rule, "", first_opset};
}

/// SpaceToDepth and DepthToSpace split axes, reorder them and merge them again.
ValueId move_blocks(Builder& b, const SourceNode& node) {
  check_rank(b.type(node[0]), 4);
  const Shape& x = b.shape(node[0]);
  const int64_t size = node.required<int64_t>("blocksize");
  require(size >= 1 && size <= limits::kWindowExtent, "the block size is out of range");
  const auto rearrange = [&](const Shape& split, const Shape& order, const Shape& result) {
    return b.reshape(b.transpose(b.reshape(node[0], split), order), result);
  };
  if (node.op_type == "SpaceToDepth") {
    return rearrange({x[0], x[1], x[2] / size, size, x[3] / size, size}, {0, 3, 5, 1, 2, 4},
                     {x[0], x[1] * size * size, x[2] / size, x[3] / size});
  }
  const int64_t channels = x[1] / (size * size);
  const Shape result{x[0], channels, x[2] * size, x[3] * size};
  return node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}})
             ? rearrange({x[0], size, size, channels, x[2], x[3]}, {0, 3, 4, 1, 5, 2}, result)
             : rearrange({x[0], channels, size, size, x[2], x[3]}, {0, 1, 4, 2, 5, 3}, result);
}

ValueId tile(Builder& b, const SourceNode& node) {
  const Shape repeats = node.constant(1).to_ints();
  ValueId result = node[0];
  require(std::ssize(repeats) == b.rank(result), "expected one repeat count per axis");
  for (int64_t axis = 0; axis < std::ssize(repeats); ++axis) {
    Shape shape = b.shape(result);
    const int64_t outer = product(shape, 0, axis);
    const int64_t inner = product(shape, axis);
    result = b.broadcast(b.reshape(result, {outer, 1, inner}), {outer, repeats[axis], inner});
    shape[axis] *= repeats[axis];
    result = b.reshape(result, shape);
  }
  return result;
}

}  // namespace

ImportRules shape_rules() {
  return {
      {"Constant", 0, constant, "Dense and numeric"},
      {"ConstantOfShape", 1, constant_of_shape},
      {"DepthToSpace", 1, move_blocks},
      {"Expand", 2,
       [](Builder& b, N node) {
         return b.broadcast(node[0], broadcast_shapes(b.shape(node[0]), node.constant(1).to_ints()));
       }},
      {"Flatten", 1, flatten_at},
      {"Range", 3, range},
      keeping_scales("Reshape", 2, reshape, 5),
      {"Shape", 1, shape_of},
      {"Size", 1, [](Builder& b, N node) { return b.constant(Tensor::of_ints({}, {b.type(node[0]).elements()})); }},
      {"SpaceToDepth", 1, move_blocks},
      keeping_scales("Squeeze", 2, squeeze),
      {"Tile", 2, tile, "", 6},
      {"Transpose", 1, transpose},
      keeping_scales("Unsqueeze", 2, unsqueeze),
  };
}

}  // namespace omf
