#include "converter/export/onnx_values.h"
#include "format/half.h"
#include "runtime-lite/unfuse.h"

namespace omf {
namespace {

class LayerWriter {
 public:
  LayerWriter(const Operation& operation, OnnxValues& values, OnnxWriter& writer, OnnxDialect dialect)
      : operation_(operation),
        values_(values),
        writer_(writer),
        input_(values.type(operation.inputs[Layer::kInput])),
        weights_(values.tensors[operation.inputs[Layer::kWeights]].constant),
        bias_(values.tensors[operation.inputs[Layer::kBias]].constant),
        g_(layer_geometry(operation.op, Operands({&input_, &weights_.type()}))),
        ascend_(dialect == OnnxDialect::kAscend),
        dense_(std::holds_alternative<FullyConnected>(operation.op)),
        sums_(Encoding::accumulator()) {
    sums_.axis = 0;
    for (int64_t c = 0; input_.is_quantized() && c < g_.out_channels; ++c)
      sums_.scales.push_back(input_.encoding.scale() * weights_.type().encoding.scale(c));
  }

  void write() {
    const TensorId input = operation_.inputs[Layer::kInput];
    const TensorId result = operation_.outputs[0];
    const std::string x = dense_ ? values_.read(input, values_.natural(input), Shape{g_.out_pixels(), g_.in_channels})
                                 : values_.read(input, kChannelsFirst);
    // Scales of a grouped transposed convolution lie along no one axis, and AMCT quantizes no dilated one.
    const bool expressible =
        !g_.transposed || (ascend_ ? g_.rows.dilation == 1 && g_.cols.dilation == 1 : g_.groups == 1);
    std::string y = !input_.is_quantized() || !expressible ? in_float(x, expressible)
                    : ascend_                              ? for_ascend(x)
                                                           : in_qdq(x);

    const Activation& activation = as_layer(operation_.op)->activation;
    const Encoding& encoding = values_.type(result).encoding;
    // Left out where saturation does its work, so that runtimes fuse the layer with its QuantizeLinear.
    const bool implied = !encoding.plain() && encoding.zero_point == 0 && 254.5F * encoding.scale() < activation.beta;
    if (!implied) y = write_activation(activation, y, writer_);
    values_.write(result, y, dense_ ? values_.natural(result) : kChannelsFirst, dense_ && input_.rank() != 2);
  }

 private:
  Tensor in_onnx_order(const Tensor& weights) const {
    if (dense_) return weights;
    if (!g_.transposed) return transposed(weights, kChannelsFirst);
    const Tensor flat = transposed(weights, {0, 1, 2, 3});
    const Tensor grouped =
        flat.reshaped({g_.groups, g_.group_outputs(), g_.rows.size, g_.cols.size, g_.group_inputs()});
    return transposed(grouped, {0, 4, 1, 2, 3})
        .reshaped({g_.in_channels, g_.group_outputs(), g_.rows.size, g_.cols.size});
  }

  std::string multiply(const std::string& x, const std::string& weights, const std::string& bias) const {
    if (dense_) return writer_.add("Gemm", {x, weights, bias}, {{"transB", int64_t{1}}});
    const auto positive = [](int64_t value) { return std::max<int64_t>(value, 0); };
    if (g_.rows.pad_before < 0 || g_.cols.pad_before < 0 || -g_.rows.pad_after >= g_.rows.stride ||
        -g_.cols.pad_after >= g_.cols.stride) {
      unsupported("ConvTranspose2d: its output is larger than ONNX's padding can express");
    }
    OnnxWriter::Attributes attributes{{"kernel_shape", Shape{g_.rows.size, g_.cols.size}},
                                      {"strides", Shape{g_.rows.stride, g_.cols.stride}},
                                      {"dilations", Shape{g_.rows.dilation, g_.cols.dilation}},
                                      {"group", g_.groups},
                                      {"pads", Shape{g_.rows.pad_before, g_.cols.pad_before,
                                                     positive(g_.rows.pad_after), positive(g_.cols.pad_after)}}};
    if (g_.transposed) attributes["output_padding"] = Shape{positive(-g_.rows.pad_after), positive(-g_.cols.pad_after)};
    return writer_.add(g_.transposed ? "ConvTranspose" : "Conv", {x, weights, bias}, attributes);
  }

  std::string dequantized_weights() const {
    return values_.convert("DequantizeLinear", writer_.constant(in_onnx_order(weights_)), weights_.type().encoding,
                           g_.transposed ? 1 : 0);
  }

  std::string in_float(const std::string& x, bool expressible) const {
    std::vector<float> bias = sums_.scales.empty() ? bias_.to_floats() : sums_.scales;
    for (size_t c = 0; c < sums_.scales.size(); ++c) bias[c] *= static_cast<float>(bias_.data<int32_t>()[c]);
    const bool stays_compact = weights_.type().encoding.is_int8() && expressible && !ascend_;
    const std::string weights =
        stays_compact ? dequantized_weights() : writer_.constant(in_onnx_order(weights_.decoded()));
    return multiply(x, weights, writer_.constant(Tensor::of_floats({g_.out_channels}, bias)));
  }

  std::string in_qdq(const std::string& x) const {
    const std::string weights = dequantized_weights();
    return multiply(x, weights, values_.convert("DequantizeLinear", writer_.constant(bias_), sums_));
  }

  std::string for_ascend(const std::string& x) const {
    std::vector<uint64_t> scales;
    for (const float scale : sums_.scales) scales.push_back(bit_cast<uint32_t>(scale));
    if (dense_ && std::ranges::count(scales, scales.front()) != std::ssize(scales)) {
      unsupported("FullyConnected: ATC takes one weight scale for it; convert the float model with --soc=npu310");
    }
    if (dense_) scales.resize(1);
    const std::string q = writer_.add("AscendQuant", {x},
                                      {{"scale", 1 / input_.encoding.scale()},
                                       {"offset", static_cast<float>(input_.encoding.zero_point - 128)},
                                       {"dst_type", "INT8"}});
    const std::string weights = writer_.constant(in_onnx_order(weights_));
    const std::string sums = multiply(q, weights, writer_.constant(bias_));
    const std::string_view bytes(reinterpret_cast<const char*>(scales.data()), scales.size() * sizeof(uint64_t));
    return writer_.add("AscendDequant",
                       {sums, writer_.constant(onnx::TensorProto::UINT64, {std::ssize(scales)}, bytes)},
                       {{"dtype", int64_t{0}}});
  }

  const Operation& operation_;
  OnnxValues& values_;
  OnnxWriter& writer_;
  const TensorType input_;
  const Tensor weights_, bias_;
  const LayerGeometry g_;
  bool ascend_, dense_;
  Encoding sums_;  ///< Without scales for a float layer.
};

/// For Ascend, what follows a layer's sums is in float, so its weights' scales stay as they are.
std::vector<Operation> steps_of(const Operation& operation, OnnxValues& values, OnnxDialect dialect) {
  return unfuse(operation, values.tensors, dialect == OnnxDialect::kAscend ? Sums::kFloat : Sums::kInteger);
}

}  // namespace

std::string to_onnx(const Program& program, OnnxDialect dialect) {
  OnnxWriter writer(program);
  OnnxValues values(writer, program, dialect);
  for_each_operation(program, [&](const Operation& operation) {
    writer.label(operation.name);
    if (dialect == OnnxDialect::kAscend && std::holds_alternative<Reinterpret>(operation.op))
      unsupported("ATC sets the types of ports itself; convert without --input-type and --output-type");
    for (const Operation& step : steps_of(operation, values, dialect)) {
      as_layer(step.op) != nullptr ? LayerWriter(step, values, writer, dialect).write()
                                   : write_onnx_operation(step, values, writer);
    }
  });
  for (const Port& port : program.outputs) {
    writer.label(port.name);
    std::string value = values.read(port.tensor);
    if (port.row_count != kAbsent)
      value = writer.add("Slice", {value, writer.ints({0}), writer.reshape(values.read(port.row_count), {1})});
    writer.add_output(port.name, value, program.type(port.tensor), port.row_count != kAbsent);
  }
  return writer.finish();
}

}  // namespace omf
