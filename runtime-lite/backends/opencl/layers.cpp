// Rearranges a layer's constants for layer.cl.

#include "runtime-lite/backends/opencl/launch.h"

namespace omf::opencl {
namespace {

class LayerPlanner {
 public:
  LayerPlanner(const Program& program, const Operation& operation, MemoryPlan& memory)
      : program_(program),
        operation_(operation),
        memory_(memory),
        geometry_(layer_geometry(operation.op, program.operands(operation))),
        // The kernel takes a depthwise layer's channels four at a time, like those of one group.
        group_outputs_(geometry_.depthwise() ? geometry_.out_channels : geometry_.group_outputs()),
        group_quads_(ceil_div(group_outputs_, kQuad)),
        columns_(geometry_.out_channels / group_outputs_ * group_quads_ * kQuad) {}

  Launch launch() {
    const Activation& activation = as_layer(operation_.op)->activation;
    LayerArguments arguments{};
    arguments.input = memory_.place_of(operation_.inputs[Layer::kInput]);
    arguments.weights = add_weights();
    arguments.table = add_table(activation);
    arguments.has_residual = has(Layer::kResidual) ? 1 : 0;
    if (has(Layer::kResidual)) arguments.residual = memory_.place_of(operation_.inputs[Layer::kResidual]);
    arguments.result = memory_.place_of(operation_.outputs[0]);
    arguments.rows = axis_of(geometry_.rows, geometry_.in_height, geometry_.out_height);
    arguments.cols = axis_of(geometry_.cols, geometry_.in_width, geometry_.out_width);
    arguments.pixels = to_int(geometry_.out_pixels());
    arguments.in_channels = to_int(geometry_.in_channels);
    arguments.out_channels = to_int(geometry_.out_channels);
    arguments.group_inputs = to_int(geometry_.group_inputs());
    arguments.group_outputs = to_int(group_outputs_);
    arguments.group_quads = to_int(group_quads_);
    arguments.quads = to_int(columns_ / kQuad);
    arguments.beta = activation.beta;

    const std::string definitions = define("INPUT_STORAGE", cat(arguments.input.storage)) +
                                    define("WEIGHT_STORAGE", cat(arguments.weights.storage)) +
                                    define("IS_DEPTHWISE", geometry_.depthwise() ? "1" : "0") +
                                    define("IS_TRANSPOSED", geometry_.transposed ? "1" : "0") +
                                    define("ACTIVATION", activation_formula(activation.kind));
    return launch_of(KernelFile::kLayer, definitions, arguments,
                     ceil_div(geometry_.out_pixels(), kTilePixels) * arguments.quads);
  }

 private:
  bool has(Layer::Operand operand) const {
    return operand < operation_.inputs.size() && operation_.inputs[operand] != kAbsent;
  }

  const Tensor& constant(Layer::Operand operand) const {
    const Tensor& tensor = program_.tensors[operation_.inputs[operand]].constant;
    if (!tensor) unsupported("its weights are computed at run time");
    return tensor;
  }

  int64_t column_of(int64_t channel) const {
    return channel / group_outputs_ * group_quads_ * kQuad + channel % group_outputs_;
  }

  template <class Number>
  Place add_transposed(const Number* weights, int storage) {
    const int64_t depth = geometry_.depth();
    std::vector<Number> transposed(depth * columns_);
    for (int64_t channel = 0; channel < geometry_.out_channels; ++channel) {
      for (int64_t step = 0; step < depth; ++step) transposed[step * columns_ + column_of(channel)] = *weights++;
    }
    return memory_.add_constant(transposed.data(), depth * columns_, storage);
  }

  /// INT8 weights stay bytes, since a GPU's time goes into reading memory. Their scales are applied to the sums.
  Place add_weights() {
    const Tensor& weights = constant(Layer::kWeights);
    const Encoding& encoding = weights.type().encoding;
    if (encoding.is_int8()) return add_transposed(weights.data<int8_t>(), kStoredInt8);
    const bool in_halves = encoding.is_half() || memory_.stores_halves();
    return add_transposed(weights.to_floats().data(), in_halves ? kStoredHalf : kStoredFloat);
  }

  std::vector<float> per_channel(Layer::Operand operand, float otherwise) const {
    return has(operand) ? constant(operand).to_floats() : std::vector<float>(geometry_.out_channels, otherwise);
  }

  std::vector<float> biases(const std::vector<float>& weight_scales) const {
    if (!constant(Layer::kBias).type().encoding.is_accumulator()) return per_channel(Layer::kBias, 0);
    const float input_scale = program_.type(operation_.inputs[Layer::kInput]).encoding.scale();
    const auto* sums = constant(Layer::kBias).data<int32_t>();
    std::vector<float> values = weight_scales;
    for (float& value : values) value *= input_scale * static_cast<float>(*sums++);
    return values;
  }

  Place add_table(const Activation& activation) {
    const Encoding& weights = constant(Layer::kWeights).type().encoding;
    std::vector<float> scales(geometry_.out_channels, 1);
    for (int64_t channel = 0; weights.is_int8() && channel < geometry_.out_channels; ++channel)
      scales[channel] = weights.scale(channel);

    std::vector<float> table(kLayerRows * columns_);
    const auto fill_row = [&](int64_t row, const std::vector<float>& values) {
      for (int64_t channel = 0; channel < geometry_.out_channels; ++channel)
        table[row * columns_ + column_of(channel)] = values[channel];
    };
    fill_row(kScaleRow, scales);
    fill_row(kBiasRow, biases(scales));
    fill_row(kAlphaRow, per_channel(Layer::kSlope, activation.alpha));
    fill_row(kGainRow, per_channel(Layer::kGain, 1));
    fill_row(kShiftRow, per_channel(Layer::kShift, 0));
    return memory_.add_constant(table.data(), kLayerRows * columns_, kStoredFloat);
  }

  const Program& program_;
  const Operation& operation_;
  MemoryPlan& memory_;
  LayerGeometry geometry_;
  int64_t group_outputs_, group_quads_;
  int64_t columns_;  ///< The output channels, with each group's filled up to whole quads.
};

}  // namespace

Launch layer_launch(const Program& program, const Operation& operation, MemoryPlan& memory) {
  return LayerPlanner(program, operation, memory).launch();
}

}  // namespace omf::opencl
