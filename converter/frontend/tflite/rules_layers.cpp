// Layers, pools and resizing. TFLite has its channels last, as the core does.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "converter/frontend/lowering/channels_first.h"
#include "converter/frontend/lowering/layers.h"
#include "converter/frontend/lowering/pools.h"
#include "converter/frontend/lowering/resize.h"
#include "converter/frontend/tflite/rules.h"
#include "format/limits.h"

namespace omf::tflite {
namespace {

Window checked_window(int64_t size, int64_t stride, int64_t dilation = 1) {
  for (const int64_t extent : {size, stride, dilation}) {
    require(extent >= 1 && extent <= limits::kWindowExtent, "a window's size, stride or dilation is beyond the limits");
  }
  return {.size = size, .stride = stride, .dilation = dilation};
}

Padding padding_of(schema::Padding padding) {
  require(padding == schema::Padding::Same || padding == schema::Padding::Valid, "the padding is invalid");
  return padding == schema::Padding::Same ? Padding::kSameUpper : Padding::kExplicit;
}

ValueId picture(const Builder& b, ValueId x) {
  check_rank(b.type(x), 4);
  return x;
}

ValueId constant_kernel(const Builder& b, ValueId weights) {
  if (b.graph().constant(weights) == nullptr) unsupported("weights that are computed at run time are not supported");
  require(b.type(weights).elements() > 0, "the weights are empty");
  return weights;
}

/// The sums of a quantized layer count in units of the input's scale times the weights', and so does its bias. The
/// scale that the file gives the bias only repeats that, where it is there at all.
ValueId layer_bias(Builder& b, const SourceOperator& op, size_t input, size_t weights, size_t bias) {
  const StoredConstant* stored = op.has(bias) ? op.operand(bias).constant : nullptr;
  if (stored == nullptr || stored->elements.type().is_real() || !is_quantized(op.tensor(input))) return op.bias(bias);
  const int64_t channels = stored->elements.elements();
  StoredConstant scaled{.elements = stored->elements.reshaped({channels}),
                        .quantization = {.scales = quantization_of(op.tensor(weights)).scales}};
  std::vector<float>& scales = scaled.quantization.scales;
  require(scales.size() == 1 || std::ssize(scales) == channels, "the weights have not one scale for each bias");
  const float input_scale = quantization_of(op.tensor(input)).scales.front();
  for (float& scale : scales) scale *= input_scale;
  scaled.quantization.zero_points.assign(scales.size(), 0);
  return b.constant(scaled.dequantized());
}

/// A convolution can do the work of a Pad in front of it, unless a rounding stands between them. So this leaves out one
/// that changes nothing: that of zeros around a picture which has just been rounded the same way.
ValueId without_rounding_of_padding(const Builder& b, ValueId x) {
  const Node* to_floats = b.producer_of<Convert>(x);
  const Node* to_levels = to_floats != nullptr ? b.producer_of<Convert>(to_floats->inputs[0]) : nullptr;
  const Node* padding = to_levels != nullptr ? b.producer_of<Pad>(to_levels->inputs[0]) : nullptr;
  if (padding == nullptr || b.scalar_value(padding->inputs[1]) != 0.0F) return x;
  const auto& [before, after] = *padding->as<Pad>();
  const bool pads_only_space = before[0] + after[0] + before[3] + after[3] == 0;
  const Node* earlier = b.producer_of<Convert>(padding->inputs[0]);
  const bool is_rounded_alike =
      earlier != nullptr && b.type(earlier->inputs[0]).encoding == b.type(to_levels->output()).encoding;
  return pads_only_space && is_rounded_alike ? padding->output() : x;
}

/// `order` brings the weights into the core's layout.
template <class Options>
ValueId convolve(ImportBuilder& b, const SourceOperator& op, const Options& options, const Shape& order) {
  const ValueId x = without_rounding_of_padding(b, picture(b, op[0]));
  const ValueId weights = constant_kernel(b, op.weights(1, order));
  const Shape kernel = b.shape(weights);
  const Windows windows{.rows = checked_window(kernel[1], options.stride_y(), options.dilation_y()),
                        .cols = checked_window(kernel[2], options.stride_x(), options.dilation_x()),
                        .padding = padding_of(options.padding())};
  const ValueId sums = lower_convolution(b, {.input = x,
                                             .weights = weights,
                                             .bias = layer_bias(b, op, 0, 1, 2),
                                             .windows = windows,
                                             .groups = b.type(x).channels() / kernel[3]});
  return activated(b, sums, options.activation());
}

ValueId convolution(ImportBuilder& b, const SourceOperator& op) {
  return convolve(b, op, op.options(&schema::Operator::options_as_Conv), {0, 1, 2, 3});
}

/// Its weights are [1, kH, kW, O].
ValueId depthwise_convolution(ImportBuilder& b, const SourceOperator& op) {
  return convolve(b, op, op.options(&schema::Operator::options_as_DepthwiseConv), {3, 1, 2, 0});
}

/// From NDHWC, with weights [kD, kH, kW, I, O].
ValueId volume_convolution(ImportBuilder& b, const SourceOperator& op) {
  const auto& options = op.options(&schema::Operator::options_as_Conv3d);
  const Shape to_channels_first{0, 4, 1, 2, 3};
  const ValueId x = b.transpose(op[0], to_channels_first);
  const ValueId weights = op.weights(1, {4, 3, 0, 1, 2});
  require(b.type(weights).elements() > 0, "the weights are empty");
  const Shape strides{options.stride_z(), options.stride_y(), options.stride_x()};
  const Shape dilations{options.dilation_z(), options.dilation_y(), options.dilation_x()};
  ChannelsFirstConvolution volume{.input = x, .weights = weights, .bias = layer_bias(b, op, 0, 1, 2)};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const Windows line{.cols = checked_window(b.shape(weights)[axis + 2], strides[axis], dilations[axis]),
                       .padding = padding_of(options.padding())};
    volume.windows.push_back(with_explicit_padding(line, {1, 1, b.shape(x)[axis + 2], 1}).cols);
  }
  const ValueId sums = lower_channels_first_convolution(b, volume);
  return activated(b, b.transpose(sums, inverse(to_channels_first)), options.activation());
}

/// It is padded as the convolution would be that leads from its result back to its input.
ValueId spread(ImportBuilder& b, ConvolutionArguments arguments, const Shape& result) {
  TensorType{.shape = result}.validate();
  require(result.size() == 4, "the shape of the result must have four axes");
  Windows& windows = arguments.windows;
  windows = with_explicit_padding(windows, result);
  for (const auto& [window, axis] : {std::pair{&windows.rows, 1}, std::pair{&windows.cols, 2}}) {
    const int64_t uncropped = (b.shape(arguments.input)[axis] - 1) * window->stride + window->size;
    window->pad_after = uncropped - window->pad_before - result[axis];
  }
  return lower_transposed_convolution(b, arguments, {}, {});
}

ValueId transposed_convolution(ImportBuilder& b, const SourceOperator& op) {
  enum Input : uint8_t { kResultShape, kWeights, kData, kBias };
  const auto& options = op.options(&schema::Operator::options_as_TransposedConv);
  const ValueId weights = constant_kernel(b, op.weights(kWeights, iota(4)));
  const ConvolutionArguments arguments{.input = picture(b, op[kData]),
                                       .weights = weights,
                                       .bias = layer_bias(b, op, kData, kWeights, kBias),
                                       .windows = {.rows = checked_window(b.shape(weights)[1], options.stride_y()),
                                                   .cols = checked_window(b.shape(weights)[2], options.stride_x()),
                                                   .padding = padding_of(options.padding())}};
  return activated(b, spread(b, arguments, op.ints(kResultShape)), options.activation());
}

/// MediaPipe's own operator, from before the builtin one took a bias. Its options are a C struct.
ValueId mediapipe_transposed_convolution(ImportBuilder& b, const SourceOperator& op) {
  constexpr int32_t kSame = 1;
  struct {
    int32_t padding, stride_x, stride_y;
  } options{};
  const std::vector<uint8_t> bytes = numbers_of(op.table.custom_options());
  require(bytes.size() >= sizeof(options), "its options are missing");
  std::memcpy(&options, bytes.data(), sizeof(options));
  const ValueId weights = constant_kernel(b, op.weights(1, iota(4)));
  const ConvolutionArguments arguments{
      .input = picture(b, op[0]),
      .weights = weights,
      .bias = op.bias(2),
      .windows = {.rows = checked_window(b.shape(weights)[1], options.stride_y),
                  .cols = checked_window(b.shape(weights)[2], options.stride_x),
                  .padding = options.padding == kSame ? Padding::kSameUpper : Padding::kExplicit}};
  return spread(b, arguments, ints_of(op.output_tensors.front()->shape()));
}

ValueId fully_connected(ImportBuilder& b, const SourceOperator& op) {
  const auto& options = op.options(&schema::Operator::options_as_FullyConnected);
  if (options.has_shuffled_weights()) unsupported("shuffled weights are not supported");
  const ValueId weights = op.weights(1, {0, 1});
  const int64_t features = b.type(weights).channels();
  require(features > 0, "the weights are empty");
  ValueId x = op[0];
  if (!options.keeps_rank()) x = b.reshape(x, {b.type(x).elements() / features, features});
  return activated(b, project(b, x, weights, layer_bias(b, op, 0, 1, 2)), options.activation());
}

Shape with_last_two_swapped(Shape order) {
  std::iter_swap(order.end() - 2, order.end() - 1);
  return order;
}

ValueId batch_matmul(ImportBuilder& b, const SourceOperator& op) {
  const auto& options = op.options(&schema::Operator::options_as_MatMul);
  ValueId left = op[0];
  const Shape right = op.shape(1);
  const int64_t rank = std::ssize(right);
  require(b.rank(left) >= 2 && rank >= 2, "the operands must be matrices");
  if (options.transposes_left()) left = b.transpose(left, with_last_two_swapped(iota(b.rank(left))));
  Shape order = options.transposes_right() ? with_last_two_swapped(iota(rank)) : iota(rank);

  const bool is_layer = op.operand(1).constant != nullptr && product(right, 0, rank - 2) == 1 && rank <= b.rank(left);
  if (!is_layer) return lower_matmul(b, left, b.transpose(op[1], order));
  std::rotate(order.begin(), order.end() - 1, order.end());
  return project(b, left, op.weights(1, order, {right[order.front()], right[order.back()]}), kAbsent);
}

ValueId pooled(Builder& b, const SourceOperator& op, PoolKind kind, ValueId x) {
  const auto& options = op.options(&schema::Operator::options_as_Pool);
  const Windows windows{.rows = checked_window(options.height(), options.stride_y()),
                        .cols = checked_window(options.width(), options.stride_x()),
                        .padding = padding_of(options.padding())};
  return lower_pool(b, picture(b, x), {.kind = kind, .windows = windows});
}

ImportRule pool(const char* name, PoolKind kind) {
  return {name, [kind](Builder& b, const SourceOperator& op) {
            return activated(b, pooled(b, op, kind, op[0]),
                             op.options(&schema::Operator::options_as_Pool).activation());
          }};
}

ValueId l2_pool(Builder& b, const SourceOperator& op) {
  const ValueId x = op[0];
  const ValueId means = pooled(b, op, PoolKind::kAverage, b.binary(BinaryKind::kMul, x, x));
  return activated(b, b.unary(UnaryKind::kSqrt, means), op.options(&schema::Operator::options_as_Pool).activation());
}

/// x / (bias + alpha * the sum of squares of the channels within a radius) ^ beta
ValueId normalize_responses(Builder& b, const SourceOperator& op) {
  using enum BinaryKind;
  const auto& options = op.options(&schema::Operator::options_as_ResponseNorm);
  const ValueId x = picture(b, op[0]);
  const Shape shape = b.shape(x);
  const int64_t radius = std::min<int64_t>(options.radius(), shape[3]);
  Window window = checked_window(2 * radius + 1, 1);
  window.pad_before = window.pad_after = radius;
  const ValueId lines = b.reshape(b.binary(kMul, x, x), {product(shape, 0, 3), 1, shape[3], 1});
  const ValueId means = lower_pool(b, lines, {.kind = PoolKind::kAverageWithPadding, .windows = {.cols = window}});
  const ValueId sums = b.binary(kMul, means, b.scalar(options.alpha() * static_cast<float>(window.size)));
  const ValueId base = b.reshape(b.binary(kAdd, sums, b.scalar(options.bias())), shape);
  return b.binary(kMul, x, b.binary(kPow, base, b.scalar(-options.beta())));
}

Shape new_size(const SourceOperator& op) {
  Shape size = op.ints(1);
  const auto is_valid = [](int64_t length) { return length >= 1 && length <= limits::kFoldGrowth; };
  require(size.size() == 2 && std::ranges::all_of(size, is_valid), "the new size is invalid, or beyond the limits");
  return size;
}

ValueId resize_bilinear(Builder& b, const SourceOperator& op) {
  const auto& options = op.options(&schema::Operator::options_as_Bilinear);
  require(!options.align_corners() || !options.half_pixel(), "align_corners and half_pixel_centers are both set");
  ResizeMode mode{.interpolation = Interpolation::kLinear};
  if (options.align_corners()) mode.grid = ResizeGrid::kAlignCorners;
  if (options.half_pixel()) mode.grid = ResizeGrid::kHalfPixel;
  const ValueId x = picture(b, op[0]);
  const auto targets = targets_from_sizes(b.shape(x), {1, 2}, new_size(op), AspectPolicy::kStretch);
  if (b.type(x).is_real()) return lower_resize(b, x, targets, mode);
  // Pictures of plain integers are rounded back to them.
  const ValueId resized = lower_resize(b, b.cast(x, DType::kFloat32), targets, mode);
  return b.cast(b.unary(UnaryKind::kRound, resized), b.type(x).dtype);
}

/// TFLite multiplies by input / output, where lower_resize() divides by its reciprocal. In floats the two can choose
/// different neighbours.
ValueId resize_nearest(Builder& b, const SourceOperator& op) {
  const auto& options = op.options(&schema::Operator::options_as_Nearest);
  const Shape size = new_size(op);
  ValueId x = picture(b, op[0]);
  for (const int64_t axis : {2, 1}) {
    const int64_t input = b.shape(x)[axis];
    const int64_t output = size[axis - 1];
    require(input > 0, "the picture is empty");
    const int64_t corner = options.align_corners() && output > 1 ? 1 : 0;
    const float step = static_cast<float>(input - corner) / static_cast<float>(output - corner);
    Shape sources = iota(output);
    for (int64_t& source : sources) {
      const float position = (static_cast<float>(source) + (options.half_pixel() ? 0.5F : 0)) * step;
      source = std::min(static_cast<int64_t>(options.align_corners() ? std::round(position) : position), input - 1);
    }
    if (output != input || !std::ranges::equal(sources, iota(output))) x = b.add(Gather{{axis}}, {x, b.ints(sources)});
  }
  return x;
}

}  // namespace

ValueId project(ImportBuilder& b, ValueId x, ValueId weights, ValueId bias) {
  check_rank(b.type(weights), 2);
  if (b.graph().constant(weights) != nullptr) return lower_fully_connected(b, x, weights, bias);
  const ValueId sums = lower_matmul(b, x, b.transpose(weights, {1, 0}));
  return bias == kAbsent ? sums : b.binary(BinaryKind::kAdd, sums, bias);
}

ImportRules layer_rules() {
  return {
      pool("AVERAGE_POOL_2D", PoolKind::kAverage),
      pool("MAX_POOL_2D", PoolKind::kMax),
      {"BATCH_MATMUL", batch_matmul},
      {"CONV_2D", convolution, "Constant weights"},
      {"CONV_3D", volume_convolution},
      {.name = "Convolution2DTransposeBias", .lower = mediapipe_transposed_convolution, .is_custom = true},
      {"DEPTHWISE_CONV_2D", depthwise_convolution, "Constant weights"},
      {"FULLY_CONNECTED", fully_connected, "No shuffled weights"},
      {"L2_POOL_2D", l2_pool},
      {"LOCAL_RESPONSE_NORMALIZATION", normalize_responses},
      {"RESIZE_BILINEAR", resize_bilinear},
      {"RESIZE_NEAREST_NEIGHBOR", resize_nearest},
      {"TRANSPOSE_CONV", transposed_convolution, "Constant weights"},
  };
}

}  // namespace omf::tflite
