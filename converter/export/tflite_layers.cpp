#include <algorithm>
#include <cfloat>
#include <span>

#include "converter/export/formats.h"
#include "converter/export/tflite_step.h"
#include "converter/frontend/lowering/windows.h"
#include "optimizer/builder.h"

namespace omf::litert {
namespace {

/// The operands of a layer, and the type of its result.
struct LayerOperands {
  Id input, weights, bias;
  FileType sums;
};

/// Its kernels on Arm overflow for a weight of -128.
bool runs_on_integers(const Step& step) {
  if (!step.type(Layer::kInput).is_quantized() || !step.result().is_quantized()) return false;
  const Tensor& weights = step.slot(Layer::kWeights).constant;
  return std::ranges::count(std::span(weights.data<int8_t>(), weights.elements()), INT8_MIN) == 0;
}

/// `order` brings the weights into TFLite's layout.
LayerOperands layer_operands(const Step& step, const Shape& order) {
  Writer& w = step.w;
  const Tensor& stored = step.slot(Layer::kWeights).constant;
  const Tensor& bias = step.slot(Layer::kBias).constant;
  const Encoding& encoding = stored.type().encoding;
  const Tensor weights = transposed(stored, order);
  const FileType weights_type{.dtype = weights.type().stored_dtype(),
                              .shape = weights.shape(),
                              .scales = encoding.scales,
                              .axis = static_cast<int32_t>(encoding.scales.size() > 1 ? inverse(order).front() : 0)};
  const Id stored_weights = w.constant(weights_type, weights.bytes());
  if (!runs_on_integers(step)) {
    return {.input = step.in(Layer::kInput),
            .weights = w.converted(stored_weights, {}),
            .bias = w.constant(real_bias(step.type(Layer::kInput), stored, bias)),
            .sums = step.floats()};
  }
  FileType bias_type{.dtype = DType::kInt32, .shape = bias.shape(), .scales = encoding.scales};
  for (float& scale : bias_type.scales) scale *= step.type(Layer::kInput).encoding.scale();
  return {.input = step.stored(Layer::kInput),
          .weights = stored_weights,
          .bias = w.constant(bias_type, bias.bytes()),
          .sums = FileType::of(step.result())};
}

/// TFLite has two kinds of padding. This gives the one whose windows lie where these do, if there is one.
std::optional<schema::Padding> named_padding(const Window& rows, const Window& cols, const Shape& input) {
  const auto lie_alike = [&](const Windows& other) {
    const auto alike = [](const Window& ours, const Window& theirs, int64_t length) {
      const bool has_room = length + theirs.pad_before + theirs.pad_after >= theirs.span();
      return has_room && ours.pad_before == theirs.pad_before &&
             ours.output_extent(length) == theirs.output_extent(length);
    };
    return alike(rows, other.rows, input[1]) && alike(cols, other.cols, input[2]);
  };
  const auto unpadded = [](const Window& window) { return Window{window.size, window.stride, window.dilation}; };
  Windows windows{.rows = unpadded(rows), .cols = unpadded(cols)};
  if (lie_alike(windows)) return schema::Padding::Valid;
  windows.padding = Padding::kSameUpper;
  if (lie_alike(with_explicit_padding(windows, input))) return schema::Padding::Same;
  return std::nullopt;
}

Id with_padding_of(Writer& w, Id x, const Window& rows, const Window& cols, Id value = kAbsent) {
  return padded(w, x, {0, rows.pad_before, cols.pad_before, 0}, {0, rows.pad_after, cols.pad_after, 0}, value);
}

int32_t narrow(int64_t value) { return static_cast<int32_t>(value); }

/// `rows` is [n, I].
Id dense(Writer& w, Id rows, Id weights, Id bias, const FileType& sums, const Activation& activation = {}) {
  return w.add(Builtin::FULLY_CONNECTED, {rows, weights, bias},
               sums.with_shape({w.shape(rows)[0], w.shape(weights)[0]}),
               {schema::Options::FullyConnected, schema::CreateFullyConnected(w.buffer(), fused(activation)).Union()});
}

Id pooled(const Step& step, Builtin code, const Pool2d& op, Id x, schema::Padding padding) {
  if (op.rows.dilation != 1 || op.cols.dilation != 1) step.refuse(" with dilation");
  const auto options = schema::CreatePool(step.w.buffer(), padding, narrow(op.cols.stride), narrow(op.rows.stride),
                                          narrow(op.cols.size), narrow(op.rows.size));
  return step.w.add(code, {x}, step.w.type(x).with_shape(step.result().shape),
                    {schema::Options::Pool, options.Union()});
}

/// The operand of a kernel whose int8 form cannot change the scale.
Id stored_if_scale_stays(const Step& step) {
  return step.type(0).encoding == step.result().encoding ? step.stored(0) : step.in(0);
}

/// How many cells of one window lie in the input.
int64_t cells_inside(const Window& window, int64_t position, int64_t length) {
  const int64_t first = position * window.stride - window.pad_before;
  return std::max<int64_t>(std::min(first + window.size, length) - std::max<int64_t>(first, 0), 1);
}

}  // namespace

Id write(const Step& step, const Conv2d& op) {
  Writer& w = step.w;
  const bool is_depthwise = op.groups > 1 && op.groups == step.type(Layer::kInput).channels();
  auto [x, weights, bias, sums] = layer_operands(step, is_depthwise ? Shape{3, 1, 2, 0} : iota(4));
  const std::optional<schema::Padding> named = named_padding(op.rows, op.cols, w.shape(x));
  if (!named) x = with_padding_of(w, x, op.rows, op.cols);
  const schema::Padding padding = named.value_or(schema::Padding::Valid);
  if (is_depthwise) {
    const auto options =
        schema::CreateDepthwiseConv(w.buffer(), padding, narrow(op.cols.stride), narrow(op.rows.stride),
                                    narrow(step.result().channels() / op.groups), fused(op.activation),
                                    narrow(op.cols.dilation), narrow(op.rows.dilation));
    return w.add(Builtin::DEPTHWISE_CONV_2D, {x, weights, bias}, sums,
                 {schema::Options::DepthwiseConv, options.Union()});
  }
  const auto options = schema::CreateConv(w.buffer(), padding, narrow(op.cols.stride), narrow(op.rows.stride),
                                          fused(op.activation), narrow(op.cols.dilation), narrow(op.rows.dilation));
  return w.add(Builtin::CONV_2D, {x, weights, bias}, sums, {schema::Options::Conv, options.Union()});
}

/// It is computed without padding, and then cropped.
Id write(const Step& step, const ConvTranspose2d& op) {
  Writer& w = step.w;
  if (op.groups > 1 || op.rows.dilation > 1 || op.cols.dilation > 1) step.refuse(" with groups or dilation");
  const LayerOperands layer = layer_operands(step, iota(4));
  Shape whole = step.result().shape;
  for (const auto& [window, axis] : {std::pair{op.rows, 1}, std::pair{op.cols, 2}}) {
    if (window.pad_before < 0 || -window.pad_after >= window.stride) step.refuse(" with this padding");
    whole[axis] += window.pad_before + std::max<int64_t>(window.pad_after, 0);
  }
  const auto options =
      schema::CreateTransposedConv(w.buffer(), schema::Padding::Valid, narrow(op.cols.stride), narrow(op.rows.stride));
  const Id sums = w.add(Builtin::TRANSPOSE_CONV, {w.ints(whole), layer.weights, layer.input, layer.bias},
                        layer.sums.with_shape(whole), {schema::Options::TransposedConv, options.Union()});
  const Id cropped = sliced(w, sums, {0, op.rows.pad_before, op.cols.pad_before, 0}, step.result().shape);
  // Older releases would pass over a fused activation here.
  const schema::Activation activation = fused(op.activation);
  if (activation == schema::Activation::None) return cropped;
  return apply(w, activation == schema::Activation::Relu ? Builtin::RELU : Builtin::RELU6, cropped);
}

Id write(const Step& step, const FullyConnected& op) {
  const LayerOperands layer = layer_operands(step, iota(2));
  const TensorType& input = step.type(Layer::kInput);
  const Id rows = step.w.reshape(layer.input, {input.elements() / input.channels(), input.channels()});
  return step.w.reshape(dense(step.w, rows, layer.weights, layer.bias, layer.sums, op.activation), step.result().shape);
}

Id write(const Step& step, const MatMul& /*op*/) {
  constexpr int64_t kMostAxes = 5;
  if (step.result().rank() > kMostAxes) step.refuse(" of more than 5 axes");
  const std::vector<Id> operands{step.in(0), step.in(1)};
  return step.w.add(Builtin::BATCH_MATMUL, operands, step.floats(),
                    {schema::Options::MatMul, schema::CreateMatMul(step.w.buffer()).Union()});
}

Id write(const Step& step, const MaxPool2d& op) {
  Writer& w = step.w;
  const Id x = step.stored(0);
  if (const auto padding = named_padding(op.rows, op.cols, w.shape(x)))
    return pooled(step, Builtin::MAX_POOL_2D, op, x, *padding);
  const TensorType scalar = step.type(0).with_shape({});
  const Id lowest = scalar.is_quantized() ? w.constant(Tensor::zeros(scalar)) : w.scalar(-FLT_MAX);
  return pooled(step, Builtin::MAX_POOL_2D, op, with_padding_of(w, x, op.rows, op.cols, lowest),
                schema::Padding::Valid);
}

Id write(const Step& step, const AveragePool2d& op) {
  const Shape& input = step.type(0).shape;
  if (const auto padding = named_padding(op.rows, op.cols, input)) {
    return pooled(step, Builtin::AVERAGE_POOL_2D, op, stored_if_scale_stays(step), *padding);
  }
  // Zeros in the tensor count toward the mean, which a factor for each window then undoes.
  const Id x = with_padding_of(step.w, step.in(0), op.rows, op.cols);
  const Id means = pooled(step, Builtin::AVERAGE_POOL_2D, op, x, schema::Padding::Valid);
  const Shape& shape = step.result().shape;
  std::vector<float> factors;
  for (int64_t row = 0; row < shape[1]; ++row) {
    for (int64_t col = 0; col < shape[2]; ++col) {
      const int64_t cells = cells_inside(op.rows, row, input[1]) * cells_inside(op.cols, col, input[2]);
      factors.push_back(static_cast<float>(op.rows.size * op.cols.size) / static_cast<float>(cells));
    }
  }
  return combine(step.w, Builtin::MUL, {means, step.w.constant(Tensor::of_floats({shape[1], shape[2], 1}, factors))});
}

Id write(const Step& step, const Resize& op) {
  Writer& w = step.w;
  const bool is_plain_linear = op.interpolation == Interpolation::kLinear && !op.antialias;
  if (!is_plain_linear || !scale_follows_from_sizes(op, step.type(0).shape)) step.refuse(" in this mode");
  // It resizes pictures, so the axis becomes the height of one that is a single column wide. With a scale that follows
  // from the sizes, the two kinds of half pixels are the same.
  const AxisSplit split(step.type(0).shape, op.axis);
  const Id column = w.reshape(stored_if_scale_stays(step), {split.outer, split.length, 1, split.inner});
  const bool aligns_corners = op.coordinates == Coordinates::kAlignCorners;
  const auto options =
      schema::CreateBilinear(w.buffer(), aligns_corners, !aligns_corners && op.coordinates != Coordinates::kAsymmetric);
  const Id resized = w.add(Builtin::RESIZE_BILINEAR, {column, w.ints({op.size, 1})},
                           w.type(column).with_shape({split.outer, op.size, 1, split.inner}),
                           {schema::Options::Bilinear, options.Union()});
  return w.reshape(resized, step.result().shape);
}

}  // namespace omf::litert
