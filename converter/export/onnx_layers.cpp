// A layer is written in one of three forms: in float, between DequantizeLinears (QDQ), or with Ascend's own operators.

#include "converter/export/onnx_values.h"
#include "format/half.h"

namespace omf {
namespace {

class LayerWriter {
 public:
  LayerWriter(const Operation& operation, OnnxLayer kind, OnnxValues& values, OnnxWriter& writer)
      : operation_(operation),
        kind_(kind),
        values_(values),
        writer_(writer),
        input_(values.type(operation.inputs[Layer::kInput])),
        weights_(values.tensors[operation.inputs[Layer::kWeights]].constant),
        bias_(values.tensors[operation.inputs[Layer::kBias]].constant),
        geometry_(layer_geometry(operation.op, Operands({&input_, &weights_.type()}))) {}

  void write(const Activation& activation) {
    const TensorId result = operation_.outputs[0];
    std::string y = write_sums(read_input());
    if (!saturation_implies(activation, values_.type(result).encoding)) y = write_activation(activation, y, writer_);
    if (kind_ == OnnxLayer::kGemm) {
      values_.write(result, y, values_.natural(result), /*reshapes=*/input_.rank() != 2);
    } else {
      values_.write(result, y, kChannelsFirst);
    }
  }

 private:
  bool is_for_ascend() const { return values_.dialect() == OnnxDialect::kAscend; }

  /// Whether quantizing the result already clips it as the fused Relu or Relu6 would. The activation is then left out,
  /// so that runtimes fuse the layer with its QuantizeLinear.
  static bool saturation_implies(const Activation& activation, const Encoding& result) {
    if (result.plain() || result.zero_point != 0) return false;
    const float rounds_to_top_level = (static_cast<float>(result.top_level()) - 0.5F) * result.scale();
    return rounds_to_top_level < activation.beta;
  }

  /// Scales of a grouped transposed convolution lie along no one axis, and Huawei's quantizer takes no dilated one.
  bool has_integer_form() const {
    if (kind_ != OnnxLayer::kConvTranspose) return true;
    return is_for_ascend() ? geometry_.rows.dilation == 1 && geometry_.cols.dilation == 1 : geometry_.groups == 1;
  }

  std::string read_input() const {
    const TensorId input = operation_.inputs[Layer::kInput];
    if (kind_ != OnnxLayer::kGemm) return values_.read(input, kChannelsFirst);
    return values_.read(input, values_.natural(input), Shape{geometry_.out_pixels(), geometry_.in_channels});
  }

  std::string write_sums(const std::string& x) const {
    if (!input_.is_quantized() || !has_integer_form()) return in_float(x);
    return is_for_ascend() ? for_ascend(x) : in_qdq(x);
  }

  Tensor in_onnx_order(const Tensor& weights) const {
    if (kind_ == OnnxLayer::kGemm) return weights;
    if (kind_ == OnnxLayer::kConv) return transposed(weights, kChannelsFirst);
    // ConvTranspose takes [I, O / groups, kH, kW].
    const LayerGeometry& g = geometry_;
    const Tensor without_channel_scales = transposed(weights, {0, 1, 2, 3});
    const Tensor grouped =
        without_channel_scales.reshaped({g.groups, g.group_outputs(), g.rows.size, g.cols.size, g.group_inputs()});
    return transposed(grouped, {0, 4, 1, 2, 3}).reshaped({g.in_channels, g.group_outputs(), g.rows.size, g.cols.size});
  }

  std::string multiply(const std::string& x, const std::string& weights, const std::string& bias) const {
    if (kind_ == OnnxLayer::kGemm) return writer_.add("Gemm", {x, weights, bias}, {{"transB", int64_t{1}}});
    const Window& rows = geometry_.rows;
    const Window& cols = geometry_.cols;
    // Negative padding appends cells to a transposed convolution. ONNX has that only at the end, and below the stride.
    const auto appended = [](const Window& window) { return std::max<int64_t>(-window.pad_after, 0); };
    for (const Window& window : {rows, cols}) {
      if (window.pad_before < 0 || appended(window) >= window.stride) {
        unsupported("ConvTranspose2d: its output is larger than ONNX's padding can express");
      }
    }
    OnnxWriter::Attributes attributes{{"kernel_shape", Shape{rows.size, cols.size}},
                                      {"strides", Shape{rows.stride, cols.stride}},
                                      {"dilations", Shape{rows.dilation, cols.dilation}},
                                      {"group", geometry_.groups},
                                      {"pads", Shape{rows.pad_before, cols.pad_before, rows.pad_after + appended(rows),
                                                     cols.pad_after + appended(cols)}}};
    if (kind_ == OnnxLayer::kConv) return writer_.add("Conv", {x, weights, bias}, attributes);
    attributes["output_padding"] = Shape{appended(rows), appended(cols)};
    return writer_.add("ConvTranspose", {x, weights, bias}, attributes);
  }

  std::string dequantized_weights() const {
    const int64_t output_axis = kind_ == OnnxLayer::kConvTranspose ? 1 : 0;
    return values_.convert("DequantizeLinear", writer_.constant(in_onnx_order(weights_)), weights_.type().encoding,
                           output_axis);
  }

  /// That of an integer layer's sums and bias: input scale times weight scale, per output channel.
  Encoding sum_encoding() const {
    Encoding sums = Encoding::accumulator();
    sums.axis = 0;
    for (int64_t channel = 0; channel < geometry_.out_channels; ++channel) {
      sums.scales.push_back(input_.encoding.scale() * weights_.type().encoding.scale(channel));
    }
    return sums;
  }

  /// The real weights in ONNX's order, from the storage that they have.
  std::string expanded_weights() const {
    if (kind_ == OnnxLayer::kGemm) return values_.expanded(weights_, {0, 1});
    if (kind_ == OnnxLayer::kConv) return values_.expanded(weights_, kChannelsFirst);
    const LayerGeometry& g = geometry_;
    if (g.groups == 1) return values_.expanded(weights_, {3, 0, 1, 2});
    const std::string grouped =
        writer_.reshape(values_.expanded(weights_, {0, 1, 2, 3}),
                        {g.groups, g.group_outputs(), g.rows.size, g.cols.size, g.group_inputs()});
    return writer_.reshape(writer_.add("Transpose", {grouped}, {{"perm", Shape{0, 4, 1, 2, 3}}}),
                           {g.in_channels, g.group_outputs(), g.rows.size, g.cols.size});
  }

  std::string in_float(const std::string& x) const {
    const bool dequantizes = weights_.type().encoding.is_int8() && has_integer_form() && !is_for_ascend();
    const std::string weights = dequantizes ? dequantized_weights() : expanded_weights();
    return multiply(x, weights, writer_.constant(real_bias(input_, weights_, bias_)));
  }

  std::string in_qdq(const std::string& x) const {
    const std::string weights = dequantized_weights();
    return multiply(x, weights, values_.convert("DequantizeLinear", writer_.constant(bias_), sum_encoding()));
  }

  std::string ascend_quant(const std::string& x) const {
    return writer_.add("AscendQuant", {values_.unsaturated(x)},
                       {{"scale", 1 / input_.encoding.scale()},
                        {"offset", static_cast<float>(input_.encoding.zero_point - kInt8LevelShift)},
                        {"dst_type", "INT8"}});
  }

  /// It takes each scale as the bits of a float, in the low half of a uint64.
  std::string ascend_dequant(const std::string& sums, const std::vector<float>& scales) const {
    std::vector<uint64_t> words;
    words.reserve(scales.size());
    for (const float scale : scales) words.push_back(bit_cast<uint32_t>(scale));
    const std::string_view bytes(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint64_t));
    constexpr int64_t kAscendFloat32 = 0;
    return writer_.add("AscendDequant", {sums, writer_.constant(onnx::TensorProto::UINT64, {std::ssize(words)}, bytes)},
                       {{"dtype", kAscendFloat32}});
  }

  std::string for_ascend(const std::string& x) const {
    const std::vector<float> scales = sum_encoding().scales;
    const std::string bias = writer_.constant(bias_);
    if (kind_ != OnnxLayer::kGemm) {
      const std::string levels = ascend_quant(x);
      return ascend_dequant(multiply(levels, writer_.constant(in_onnx_order(weights_)), bias), scales);
    }
    // Huawei's quantizer gives a Gemm one scale, and its weights as [inputs, outputs].
    if (std::ranges::count(scales, scales.front()) == std::ssize(scales)) {
      const std::string sums = writer_.add(
          "Gemm", {ascend_quant(x), writer_.constant(transposed(weights_, {1, 0})), bias}, {{"transB", int64_t{0}}});
      return ascend_dequant(sums, {scales.front()});
    }
    // Only a convolution may have one for each channel.
    const LayerGeometry& g = geometry_;
    const std::string levels =
        ascend_quant(writer_.reshape(values_.unsaturated(x), {g.out_pixels(), g.in_channels, 1, 1}));
    const std::string weights = writer_.constant(weights_.reshaped({g.out_channels, g.in_channels, 1, 1}));
    const std::string sums = writer_.add("Conv", {levels, weights, bias}, {{"kernel_shape", Shape{1, 1}}});
    return writer_.reshape(ascend_dequant(sums, scales), {g.out_pixels(), g.out_channels});
  }

  const Operation& operation_;
  OnnxLayer kind_;
  OnnxValues& values_;
  OnnxWriter& writer_;
  const TensorType input_;
  const Tensor weights_, bias_;
  const LayerGeometry geometry_;
};

}  // namespace

void write_onnx_layer(const Operation& operation, OnnxLayer kind, const Activation& activation, OnnxValues& values,
                      OnnxWriter& writer) {
  LayerWriter(operation, kind, values, writer).write(activation);
}

}  // namespace omf
