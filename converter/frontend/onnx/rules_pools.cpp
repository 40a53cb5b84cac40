// Pools, and the operators that put windows back into a picture.

#include "converter/frontend/lowering/patches.h"
#include "converter/frontend/lowering/reductions.h"
#include "converter/frontend/onnx/rules.h"
#include "converter/frontend/onnx/window_attributes.h"

namespace omf {
namespace {

std::vector<Window> pool_windows(const Builder& b, const SourceNode& node) {
  if (node.flag("ceil_mode") && node.text("auto_pad", "") == "VALID") {
    unsupported("ceil_mode with auto_pad=VALID is ambiguous; give explicit pads");
  }
  return read_windows(node, node.required<Shape>("kernel_shape")).resolve(spatial_lengths(b.shape(node[0])));
}

/// With ceil_mode as further padding, for pools in which padding changes nothing.
std::vector<Window> pool_windows_with_ceiling(const Builder& b, const SourceNode& node) {
  std::vector<Window> windows = pool_windows(b, node);
  for (size_t axis = 0; node.flag("ceil_mode") && axis < windows.size(); ++axis) {
    windows[axis].pad_after += ceiling_padding(windows[axis], b.shape(node[0])[2 + axis]);
  }
  return windows;
}

Results max_pool(ImportBuilder& b, const SourceNode& node) {
  const std::vector<Window> windows = pool_windows_with_ceiling(b, node);
  const bool column_major = node.flag("storage_order");
  const auto maxima_of = [&](ValueId x) { return lower_channels_first_pool(b, x, PoolKind::kMax, windows, false); };
  ValueId maxima = kAbsent;
  if (const std::optional<QuantParameters> parameters = b.parameters_of(node[0])) {
    // As the pool of a quantized tensor, it joins the integer layers on either side.
    maxima = b.quantize(maxima_of(b.dequantize(node[0], *parameters)), *parameters, b.type(node[0]).dtype);
  } else {
    maxima = maxima_of(node[0]);
  }
  if (!node.wants(1)) return maxima;
  const std::vector<TapTable> tables = tap_tables(windows, spatial_lengths(b.shape(node[0])));
  return {{maxima, positions_of_maxima(b, node[0], tables, column_major)}};
}

ValueId average_pool(Builder& b, const SourceNode& node) {
  const PoolKind kind = node.flag("count_include_pad") ? PoolKind::kAverageWithPadding : PoolKind::kAverage;
  return lower_channels_first_pool(b, node[0], kind, pool_windows(b, node), node.flag("ceil_mode"));
}

Term lp_pool(Builder& b, const SourceNode& node) {
  const int64_t order = node.integer("p", 2);
  require(order >= 1, "p must be positive");
  const Term x(b, node[0]);
  const Term powers = x.apply(UnaryKind::kAbs).combine(BinaryKind::kPow, x.like(order));
  const auto sums = [&] {
    if (node.op_type == "GlobalLpPool") {
      Shape axes = iota(b.rank(node[0]));
      std::erase_if(axes, [](int64_t axis) { return axis < 2; });
      return Term(b, lower_reduce(b, ReduceKind::kSum, powers.id(), axes));
    }
    const auto windows = pool_windows_with_ceiling(b, node);
    const Term means(b, lower_channels_first_pool(b, powers.id(), PoolKind::kAverageWithPadding, windows, false));
    return means * product(node.required<Shape>("kernel_shape"));
  };
  return sums().combine(BinaryKind::kPow, x.like(1 / static_cast<double>(order)));
}

ValueId max_unpool(Builder& b, const SourceNode& node) {
  Shape shape = b.shape(node[0]);
  const auto windows = read_windows(node, node.required<Shape>("kernel_shape")).resolve(spatial_lengths(shape));
  for (size_t axis = 0; axis < windows.size(); ++axis)
    shape[2 + axis] = windows[axis].transposed_extent(shape[2 + axis]);
  if (node.has(2) && node.constant(2).to_ints() != shape) {
    // A MaxPool's indices point into its own input, which output_shape restores. For others, runtimes disagree.
    if (b.producer(node[1]) == nullptr) {
      unsupported("it is ambiguous which shape given indices refer to; leave output_shape out, and pad the result");
    }
    shape = node.constant(2).to_ints();
  }
  const ValueId zeros = b.broadcast(b.scalar(0, b.type(node[0]).dtype), {product(shape)});
  const Shape flat{b.type(node[0]).elements()};
  return b.reshape(b.add(ScatterElements{}, {zeros, b.reshape(node[1], flat), b.reshape(node[0], flat)}), shape);
}

ValueId columns_to_image(Builder& b, const SourceNode& node) {
  check_rank(b.type(node[0]), 3);
  const Shape& x = b.shape(node[0]);
  const Shape lengths = node.constant(1).to_ints();
  const Shape block = node.constant(2).to_ints();
  const std::vector<TapTable> tables = tap_tables(read_windows(node, block).resolve(lengths), lengths);
  const int64_t taps = product(block);
  return sum_patches(b, b.reshape(node[0], {x[0], x[1] / taps, taps, x[2]}), tables, lengths);
}

}  // namespace

ImportRules pool_rules() {
  return {
      {"AveragePool", 1, average_pool, "Up to 3-D"},
      {"Col2Im", 3, columns_to_image, "Up to 3-D"},
      {"GlobalLpPool", 1, lp_pool, "", 2},
      {"LpPool", 1, lp_pool, "Up to 3-D", 2},
      {"MaxPool", 1, max_pool, "Up to 3-D"},
      {"MaxUnpool", 3, max_unpool, "An output_shape that adds cells needs the indices of a MaxPool"},
  };
}

}  // namespace omf
