// Convolutions, pools and matrix products. Spatial operators are NHWC in the core, so they are wrapped in transposes.

#include "converter/frontend/lowering/layers.h"
#include "converter/frontend/lowering/pools.h"
#include "converter/frontend/onnx/rules.h"
#include "format/limits.h"

namespace omf {
namespace {

/// A list with as many values as `fallback`, none of them below `least`.
Shape window_attribute(const SourceNode& node, const char* name, const Shape& fallback, int64_t least) {
  Shape values = node.find<Shape>(name).value_or(fallback);
  const auto in_range = [&](int64_t value) { return value >= least && value <= limits::kWindowExtent; };
  require(values.size() == fallback.size() && std::ranges::all_of(values, in_range), name, " ", to_string(values),
          " is not valid here");
  return values;
}

bool pads_nothing(const SourceNode& node) { return node.text("auto_pad", "") == "VALID"; }

/// Requires an input with one or two spatial axes.
Windows read_windows(const SourceNode& node, const Shape& kernel) {
  Windows windows{.padding = node.choice<Padding>("auto_pad", {{"NOTSET", Padding::kExplicit},
                                                               {"", Padding::kExplicit},
                                                               {"VALID", Padding::kExplicit},
                                                               {"SAME_UPPER", Padding::kSameUpper},
                                                               {"SAME_LOWER", Padding::kSameLower}})};
  const size_t axes = node.graph->shape(node[0]).size() - 2;
  require(kernel.size() == axes && window_attribute(node, "kernel_shape", kernel, 1) == kernel,
          "kernel_shape does not match the weights or the input");
  const Shape strides = window_attribute(node, "strides", Shape(axes, 1), 1);
  const Shape dilations = window_attribute(node, "dilations", Shape(axes, 1), 1);
  Shape pads = window_attribute(node, "pads", Shape(2 * axes, 0), 0);
  if (windows.padding != Padding::kExplicit || pads_nothing(node)) pads.assign(2 * axes, 0);

  const auto window = [&](size_t axis) {
    return Window{.size = kernel[axis],
                  .stride = strides[axis],
                  .dilation = dilations[axis],
                  .pad_before = pads[axis],
                  .pad_after = pads[axes + axis]};
  };
  windows.cols = window(axes - 1);
  if (axes == 2) windows.rows = window(0);
  return windows;
}

Shape kernel_of(const SourceNode& node) {
  const Shape& weights = node.constant(1).shape();
  require(weights.size() == node.graph->shape(node[0]).size(), "the weights and the input differ in rank");
  return {weights.begin() + 2, weights.end()};
}

/// All but the weights, which the two kinds of convolution lay out differently.
ConvolutionArguments read_convolution(Builder& b, const SourceNode& node) {
  return {.input = to_channels_last(b, node[0]),
          .weights = kAbsent,
          .bias = node.has(2) ? node[2] : kAbsent,
          .windows = read_windows(node, kernel_of(node)),
          .groups = node.integer("group", 1)};
}

ValueId convolution(ImportBuilder& b, const SourceNode& node) {
  ConvolutionArguments arguments = read_convolution(b, node);
  arguments.weights = to_channels_last(b, node[1]);
  b.pass_scales(node[1], arguments.weights);
  return to_channels_first(b, lower_convolution(b, arguments), b.rank(node[0]));
}

/// From ONNX's [I, O / groups, kH, kW] to the core's [O, kH, kW, I / groups].
ValueId transposed_weights(Builder& b, ValueId weights, const ConvolutionArguments& arguments) {
  const int64_t groups = arguments.groups;
  const int64_t inputs = b.shape(weights)[0];
  const int64_t group_outputs = b.shape(weights)[1];
  require(groups >= 1 && inputs % groups == 0, "the input channels do not divide into ", groups, " groups");
  const int64_t height = arguments.windows.rows.size;
  const int64_t width = arguments.windows.cols.size;
  const ValueId grouped = b.reshape(weights, {groups, inputs / groups, group_outputs, height * width});
  return b.reshape(b.transpose(grouped, {0, 2, 3, 1}), {groups * group_outputs, height, width, inputs / groups});
}

ValueId transposed_convolution(ImportBuilder& b, const SourceNode& node) {
  ConvolutionArguments arguments = read_convolution(b, node);
  arguments.weights = transposed_weights(b, node[1], arguments);
  b.pass_scales(node[1], arguments.weights);

  const size_t axes = kernel_of(node).size();
  const Shape appended = node.find<Shape>("output_padding").value_or(Shape(axes));
  const auto lengths = node.find<Shape>("output_shape");  // Some exporters put the batch and channels in front.
  require(appended.size() == axes && (!lengths || lengths->size() >= axes),
          "output_padding or output_shape has the wrong length");
  const auto extent = [&](size_t from_end) -> TransposedExtent {
    if (from_end > axes) return {};
    return {.appended = appended[axes - from_end],
            .length = lengths ? std::optional((*lengths)[lengths->size() - from_end]) : std::nullopt};
  };
  return to_channels_first(b, lower_transposed_convolution(b, arguments, extent(2), extent(1)), b.rank(node[0]));
}

ValueId pool(Builder& b, const SourceNode& node, PoolKind kind) {
  node.ignore("storage_order");  // It concerns the indices.
  const ValueId input = to_channels_last(b, node[0]);
  const PoolArguments arguments{.kind = kind,
                                .windows = read_windows(node, node.required<Shape>("kernel_shape")),
                                .keeps_partial_window = node.flag("ceil_mode")};
  if (arguments.keeps_partial_window && pads_nothing(node)) {
    unsupported("ceil_mode with auto_pad=VALID is ambiguous; give explicit pads");
  }
  return to_channels_first(b, lower_pool(b, input, arguments), b.rank(node[0]));
}

ValueId max_pool(Builder& b, const SourceNode& node) {
  if (node.wants(1)) unsupported("the indices of the maxima are not supported; export without return_indices");
  return pool(b, node, PoolKind::kMax);
}

ValueId average_pool(Builder& b, const SourceNode& node) {
  return pool(b, node, node.flag("count_include_pad") ? PoolKind::kAverageWithPadding : PoolKind::kAverage);
}

/// alpha * A * B + beta * C
ValueId gemm(ImportBuilder& b, const SourceNode& node) {
  const auto matrix = [&](size_t input, const char* is_transposed) {
    check_rank(b.type(node[input]), 2);
    const ValueId result = node.flag(is_transposed) ? b.transpose(node[input], {1, 0}) : node[input];
    b.pass_scales(node[input], result);
    return result;
  };
  const auto scaled = [&](ValueId x, float factor) {
    return factor == 1 ? x : b.binary(BinaryKind::kMul, x, b.scalar(factor));
  };
  const ValueId left = matrix(0, "transA");
  const ValueId right = matrix(1, "transB");
  const ValueId product = scaled(lower_matmul(b, left, right), node.real("alpha", 1));
  const float beta = node.real("beta", 1);
  if (beta == 0 || !node.has(2)) return product;
  return b.binary(BinaryKind::kAdd, product, scaled(node[2], beta));
}

ValueId matmul(ImportBuilder& b, const SourceNode& node) { return lower_matmul(b, node[0], node[1]); }

}  // namespace

ImportRules layer_rules() {
  return {
      {"AveragePool", 1, average_pool, "1-D and 2-D"},
      {"Conv", 3, convolution, "1-D and 2-D, constant weights"},
      {"ConvTranspose", 3, transposed_convolution, "1-D and 2-D, constant weights"},
      {"Gemm", 3, gemm},
      {"MatMul", 2, matmul},
      {"MaxPool", 1, max_pool, "1-D and 2-D, without indices"},
  };
}

}  // namespace omf
