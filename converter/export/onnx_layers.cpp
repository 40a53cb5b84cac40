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

  std::string in_float(const std::string& x) const {
    const bool stays_compact = weights_.type().encoding.is_int8() && has_integer_form() && !is_for_ascend();
    const std::string weights =
        stays_compact ? dequantized_weights() : writer_.constant(in_onnx_order(weights_.decoded()));
    return multiply(x, weights, writer_.constant(real_bias(input_, weights_, bias_)));
  }

  std::string in_qdq(const std::string& x) const {
    const std::string weights = dequantized_weights();
    return multiply(x, weights, values_.convert("DequantizeLinear", writer_.constant(bias_), sum_encoding()));
  }

  /// AscendDequant takes each scale as the bits of a float, in the low half of a uint64.
  std::vector<uint64_t> ascend_scales() const {
    std::vector<uint64_t> scales;
    for (const float scale : sum_encoding().scales) scales.push_back(bit_cast<uint32_t>(scale));
    if (kind_ != OnnxLayer::kGemm) return scales;
    if (std::ranges::count(scales, scales.front()) != std::ssize(scales)) {
      // A layer that a SoC with an NPU leaves to the CPU gets the CPU's scales, one per channel.
      const bool was_left_to_cpu = !operation_.cpu_reason.empty();
      unsupported("FullyConnected: ATC takes one weight scale for it; convert the float model ",
                  was_left_to_cpu ? cat("with the layer in --keep-float and not in --cpu-nodes, since it has the CPU's "
                                        "scales (",
                                        operation_.cpu_reason, ")")
                                  : "with --soc=npu310");
    }
    return {scales.front()};
  }

  std::string for_ascend(const std::string& x) const {
    const std::vector<uint64_t> scales = ascend_scales();
    const std::string levels =
        writer_.add("AscendQuant", {x},
                    {{"scale", 1 / input_.encoding.scale()},
                     {"offset", static_cast<float>(input_.encoding.zero_point - kInt8LevelShift)},
                     {"dst_type", "INT8"}});
    const std::string weights = writer_.constant(in_onnx_order(weights_));
    const std::string sums = multiply(levels, weights, writer_.constant(bias_));
    const std::string_view bytes(reinterpret_cast<const char*>(scales.data()), scales.size() * sizeof(uint64_t));
    constexpr int64_t kAscendFloat32 = 0;
    return writer_.add("AscendDequant",
                       {sums, writer_.constant(onnx::TensorProto::UINT64, {std::ssize(scales)}, bytes)},
                       {{"dtype", kAscendFloat32}});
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
