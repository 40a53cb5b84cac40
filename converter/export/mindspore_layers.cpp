#include <algorithm>
#include <optional>
#include <utility>

#include "converter/export/formats.h"
#include "converter/export/mindspore_step.h"
#include "quantizer/weights.h"

namespace omf::ms {
namespace {

std::optional<CoordinateMode> coordinate_mode(Coordinates coordinates) {
  switch (coordinates) {
    case Coordinates::kHalfPixel:
      return CoordinateMode::HalfPixel;
    case Coordinates::kAsymmetric:
      return CoordinateMode::Asymmetric;
    case Coordinates::kAlignCorners:
      return CoordinateMode::AlignCorners;
    case Coordinates::kHalfPixelSymmetric:
      return std::nullopt;
  }
  internal_error("unknown coordinates");
}

template <class Table, class Windowed>
Table with_window(const Windowed& op) {
  Table table;
  table.format = Format::Nhwc;
  table.kernel = {op.rows.size, op.cols.size};
  table.strides = {op.rows.stride, op.cols.stride};
  table.pads = {op.rows.pad_before, std::max<int64_t>(op.rows.pad_after, 0), op.cols.pad_before,
                std::max<int64_t>(op.cols.pad_after, 0)};
  return table;
}

template <class Table>
Table convolution_table(const omf::Convolution& op, int64_t in_channels, int64_t out_channels) {
  auto table = with_window<Table>(op);
  table.dilations = {op.rows.dilation, op.cols.dilation};
  table.groups = op.groups;
  table.in_channels = in_channels;
  table.out_channels = out_channels;
  table.activation = fused(op.activation);
  return table;
}

/// The operands of a layer, and the type of its result.
struct LayerOperands {
  Id input;
  omf::Tensor weights, bias;
  TensorType sums;
};

LayerOperands float_operands(const Step& step) {
  const omf::Tensor& weights = step.slot(Layer::kWeights).constant;
  return {.input = step.in(Layer::kInput),
          .weights = weights,
          .bias = real_bias(step.type(Layer::kInput), weights, step.slot(Layer::kBias).constant),
          .sums = step.plain()};
}

/// A layer runs on integers only if both its ends are quantized.
LayerOperands layer_operands(const Step& step) {
  if (!step.type(Layer::kInput).is_quantized() || !step.result().is_quantized()) return float_operands(step);
  return {.input = step.stored(Layer::kInput),
          .weights = step.slot(Layer::kWeights).constant,
          .bias = step.slot(Layer::kBias).constant,
          .sums = step.result()};
}

/// The server build of version 2.0.0 loads INT8 weights into no float layer but a pointwise convolution.
omf::Tensor in_fp16_if_int8(const omf::Tensor& weights) {
  return weights.type().encoding.is_int8() ? round_weights(weights.decoded(), {.format = NumberFormat::fp16()})
                                           : weights;
}

bool is_pointwise(const Conv2d& op) {
  const auto is_one_cell = [](const Window& window) {
    return window.size == 1 && window.stride == 1 && !window.padded();
  };
  return op.groups == 1 && is_one_cell(op.rows) && is_one_cell(op.cols);
}

Id convolve(Writer& w, const Conv2d& op, const LayerOperands& layer) {
  const bool takes_int8 = layer.sums.is_quantized() || is_pointwise(op);
  const Id weights = w.constant(takes_int8 ? layer.weights : in_fp16_if_int8(layer.weights));
  return w.add(Operator::Convolution, {layer.input, weights, w.constant(layer.bias)}, layer.sums,
               convolution_table<ConvolutionT>(op, w.type(layer.input).channels(), layer.sums.channels()));
}

/// Some output channels of a layer's weights or bias.
omf::Tensor channels_of(const omf::Tensor& tensor, int64_t first, int64_t count) {
  TensorType type = tensor.type();
  type.shape.front() = count;
  const std::vector<float>& scales = tensor.type().encoding.scales;
  if (scales.size() > 1) type.encoding = Encoding::int8({scales.begin() + first, scales.begin() + first + count});
  return omf::Tensor::copy_of(type, tensor.data<uint8_t>() + first * type.bytes() / count);
}

/// Its int8 kernel for groups does not take a scale per channel.
Id convolve_each_group(Writer& w, Conv2d op, const LayerOperands& layer) {
  const int64_t groups = std::exchange(op.groups, 1);
  const int64_t inputs = w.type(layer.input).channels() / groups;
  const int64_t outputs = layer.sums.channels() / groups;
  TensorType sums = layer.sums;
  sums.shape.back() = outputs;
  std::vector<Id> parts;
  parts.reserve(groups);
  for (int64_t group = 0; group < groups; ++group) {
    parts.push_back(convolve(w, op,
                             {.input = sliced(w, layer.input, 3, group * inputs, inputs),
                              .weights = channels_of(layer.weights, group * outputs, outputs),
                              .bias = channels_of(layer.bias, group * outputs, outputs),
                              .sums = sums}));
  }
  return joined(w, parts, 3);
}

Id pool(const Step& step, Operator kind, const Pool2d& op) {
  if (op.rows.dilation != 1 || op.cols.dilation != 1) step.refuse(" with dilation");
  return step.w.add(kind, {step.in(0)}, step.plain(), with_window<PoolT>(op));
}

}  // namespace

Id write(const Step& step, const Conv2d& op) {
  const LayerOperands layer = layer_operands(step);
  const bool is_depthwise = op.groups == step.result().channels() && op.groups == step.type(0).channels();
  const bool needs_splitting = layer.sums.is_quantized() && op.groups > 1 && !is_depthwise;
  return needs_splitting ? convolve_each_group(step.w, op, layer) : convolve(step.w, op, layer);
}

/// It is always in float, since the int8 kernel of version 2.0.0 gives wrong sums.
Id write(const Step& step, const ConvTranspose2d& op) {
  if (op.groups > 1 || op.rows.pad_before < 0 || op.cols.pad_before < 0)
    step.refuse(" with groups or negative padding");
  Writer& w = step.w;
  const LayerOperands layer = float_operands(step);
  // Its weights have the input channels first.
  const Id weights = w.constant(transposed(in_fp16_if_int8(layer.weights), {3, 1, 2, 0}));
  auto table = convolution_table<TransposedConvolutionT>(op, step.type(0).channels(), layer.sums.channels());
  table.output_pads = {std::max<int64_t>(-op.rows.pad_after, 0), std::max<int64_t>(-op.cols.pad_after, 0)};
  return w.add(Operator::TransposedConvolution, {layer.input, weights, w.constant(layer.bias)}, layer.sums, table);
}

Id write(const Step& step, const FullyConnected& op) {
  Writer& w = step.w;
  LayerOperands layer = layer_operands(step);
  const int64_t inputs = step.type(0).channels();
  const int64_t outputs = step.result().channels();
  const int64_t rows = step.result().elements() / outputs;
  // As a convolution, a float layer can keep its INT8 weights.
  if (layer.weights.type().encoding.is_int8() && !layer.sums.is_quantized()) {
    Conv2d pointwise;
    pointwise.activation = op.activation;
    layer.input = w.reshape(layer.input, {1, rows, 1, inputs});
    layer.weights = layer.weights.reshaped({outputs, 1, 1, inputs});
    layer.sums.shape = {1, rows, 1, outputs};
    return w.reshape(convolve(w, pointwise, layer), step.result().shape);
  }
  FullConnectionT table;
  table.has_bias = true;
  table.activation = fused(op.activation);
  const std::vector<Id> operands{w.reshape(layer.input, {rows, inputs}), w.constant(layer.weights),
                                 w.constant(layer.bias)};
  return w.reshape(w.add(Operator::FullConnection, operands, layer.sums.with_shape({rows, outputs}), table),
                   step.result().shape);
}

Id write(const Step& step, const MatMul& /*op*/) {
  return step.w.add(Operator::MatMul, {step.in(0), step.in(1)}, step.plain());
}
Id write(const Step& step, const MaxPool2d& op) { return pool(step, Operator::MaxPool, op); }
Id write(const Step& step, const AveragePool2d& op) { return pool(step, Operator::AveragePool, op); }

Id write(const Step& step, const omf::Resize& op) {
  Writer& w = step.w;
  const std::optional<CoordinateMode> coordinates = coordinate_mode(op.coordinates);
  const bool is_plain_linear = op.interpolation == Interpolation::kLinear && !op.antialias;
  if (!is_plain_linear || !coordinates || !scale_follows_from_sizes(op, step.type(0).shape))
    step.refuse(" in this mode");
  // It resizes pictures, so the axis becomes the height of one that is a single column wide.
  const AxisSplit split(step.type(0).shape, op.axis);
  ResizeT table;
  table.format = Format::Nhwc;
  table.height = op.size;
  table.width = 1;
  table.coordinates = *coordinates;
  const Id column = w.reshape(step.in(0), {split.outer, split.length, 1, split.inner});
  const TensorType resized = step.plain().with_shape({split.outer, op.size, 1, split.inner});
  return w.reshape(w.add(Operator::Resize, {column}, resized, table), step.result().shape);
}

}  // namespace omf::ms
