// Convolutions, fully connected layers and changes of layout run on int8. All else runs in float, between casts.

#include <cfloat>

#include "converter/export/export.h"
#include "converter/export/mindspore_writer.h"
#include "optimizer/builder.h"
#include "runtime-lite/unfuse.h"

namespace omf::ms {
namespace {

using Id = Writer::Id;

int8_t fused(const omf::Activation& activation) {
  constexpr std::array<int8_t, 3> kCodes{0, 1, 3};
  return kCodes.at(fused_activation_code(activation));
}

template <class Table, class Windowed>
Table with_window(const Windowed& op) {
  Table table;
  table.format = kNhwc;
  table.kernel = {op.rows.size, op.cols.size};
  table.strides = {op.rows.stride, op.cols.stride};
  table.pads = {op.rows.pad_before, std::max<int64_t>(op.rows.pad_after, 0), op.cols.pad_before,
                std::max<int64_t>(op.cols.pad_after, 0)};
  return table;
}

/// Gives an operation's result, in float or in any encoding.
struct OperatorWriter {
  const Operation& operation;
  const std::vector<TensorSlot>& tensors;
  const std::map<TensorId, Id>& ids;
  Writer& w;
  TensorType result = tensors[operation.outputs[0]].type;
  TensorType floats = result.decoded();

  const TensorSlot& slot(size_t operand) const { return tensors[operation.inputs[operand]]; }
  bool has(size_t operand) const { return operand < operation.inputs.size() && operation.inputs[operand] != kAbsent; }
  Id stored(size_t operand) const {
    return slot(operand).constant ? w.constant(slot(operand).constant.decoded()) : ids.at(operation.inputs[operand]);
  }
  Id in(size_t operand) const { return w.encoded(stored(operand), {}); }
  Id scalar(float value) const { return w.constant(omf::Tensor::of_floats({1}, {value})); }
  Id reshape(Id x, const Shape& shape) const {
    return w.type(x).shape == shape ? x : w.add(Operator::Reshape, {x, w.ints(shape)}, w.type(x).with_shape(shape));
  }
  Id arithmetic(Operator kind, Id a, Id b, const omf::Activation& activation = {}) const {
    ArithmeticT table;
    table.activation = fused(activation);
    return w.add(kind, {a, b}, w.type(a).with_shape(broadcast_shapes(w.type(a).shape, w.type(b).shape)), table);
  }
  [[noreturn]] void refuse(const char* detail = "") const {
    unsupported(name_of(operation.op), detail, " has no mapping to MindSpore Lite");
  }

  template <class Other>
  Id operator()(const Other& /*op*/) const {
    refuse();
  }

  /// Input, weights and bias. A layer is integer only if both its ends are.
  std::vector<Id> layer_inputs(bool may_be_integer, TensorType& sums) const {
    const omf::Tensor& weights = slot(Layer::kWeights).constant;
    const omf::Tensor& bias = slot(Layer::kBias).constant;
    const bool has_integer_bias = slot(0).type.is_quantized();
    sums = has_integer_bias && may_be_integer ? result : floats;
    if (sums.is_quantized()) return {stored(0), w.constant(weights), w.constant(bias)};
    std::vector<float> values = has_integer_bias ? std::vector<float>(bias.elements()) : bias.to_floats();
    for (int64_t c = 0; has_integer_bias && c < bias.elements(); ++c) {
      values[c] = static_cast<float>(bias.data<int32_t>()[c]) * slot(0).type.encoding.scale() *
                  weights.type().encoding.scale(c);
    }
    // Version 2.0.0 cannot load INT8 weights into a float layer.
    return {in(0), w.constant(weights.decoded()), w.constant(omf::Tensor::of_floats(bias.shape(), values))};
  }

  template <class Table>
  Table convolution(const omf::Convolution& op) const {
    auto table = with_window<Table>(op);
    table.dilations = {op.rows.dilation, op.cols.dilation};
    table.groups = op.groups;
    table.in_channels = slot(0).type.channels();
    table.out_channels = result.channels();
    table.activation = fused(op.activation);
    return table;
  }

  Id operator()(const Conv2d& op) const {
    TensorType sums;
    const bool depthwise = op.groups == result.channels() && op.groups == slot(0).type.channels();
    const std::vector<Id> inputs = layer_inputs(op.groups == 1 || depthwise, sums);
    return w.add(Operator::Convolution, inputs, sums, convolution<ConvolutionT>(op));
  }

  Id operator()(const ConvTranspose2d& op) const {
    if (op.groups > 1 || op.rows.pad_before < 0 || op.cols.pad_before < 0) refuse(" with groups or negative padding");
    TensorType sums;
    std::vector<Id> inputs = layer_inputs(false, sums);
    inputs[1] =
        w.constant(transposed(slot(Layer::kWeights).constant.decoded(), {3, 1, 2, 0}));  // It has input channels first.
    auto table = convolution<TransposedConvolutionT>(op);
    table.output_pads = {std::max<int64_t>(-op.rows.pad_after, 0), std::max<int64_t>(-op.cols.pad_after, 0)};
    return w.add(Operator::TransposedConvolution, inputs, sums, table);
  }

  Id operator()(const FullyConnected& op) const {
    TensorType sums;
    std::vector<Id> inputs = layer_inputs(true, sums);
    const int64_t rows = result.elements() / result.channels();
    inputs[0] = reshape(inputs[0], {rows, slot(0).type.channels()});
    FullConnectionT table;
    table.has_bias = true;
    table.activation = fused(op.activation);
    return reshape(w.add(Operator::FullConnection, inputs, sums.with_shape({rows, result.channels()}), table),
                   result.shape);
  }

  Id pool(Operator kind, const Pool2d& op) const {
    if (op.rows.dilation != 1 || op.cols.dilation != 1) refuse(" with dilation");
    return w.add(kind, {in(0)}, floats, with_window<PoolT>(op));
  }
  Id operator()(const MaxPool2d& op) const { return pool(Operator::MaxPool, op); }
  Id operator()(const AveragePool2d& op) const { return pool(Operator::AveragePool, op); }
  Id operator()(const MatMul& /*op*/) const { return w.add(Operator::MatMul, {in(0), in(1)}, floats); }
  Id operator()(const Convert& /*op*/) const { return stored(0); }

  Id operator()(const Cast& op) const {
    const Id x = in(0);
    if (op.to != DType::kFloat32 && op.to != DType::kInt32 && op.to != DType::kInt64) refuse(" to this type");
    return type_code(op.to) == type_code(slot(0).type.dtype)
               ? x
               : w.add(Operator::Cast, {x, w.ints({type_code(op.to)})}, floats);
  }

  Id operator()(const Binary& op) const {
    constexpr std::array kArithmetic{Operator::Add, Operator::Sub, Operator::Mul, Operator::Div};
    if (!result.is_real() || op.kind > BinaryKind::kPRelu) refuse(result.is_real() ? "" : " on integers");
    const Id a = in(0);
    const Id b = in(1);
    if (op.kind <= BinaryKind::kDiv)
      return arithmetic(kArithmetic.at(static_cast<size_t>(op.kind)), a, b, op.activation);
    if (op.kind != BinaryKind::kPRelu)
      return w.add(op.kind == BinaryKind::kMin ? Operator::Minimum : Operator::Maximum, {a, b}, floats);
    if (slot(1).type.shape != Shape{result.channels()}) refuse(" with slopes that are not per channel");
    return w.add(Operator::PRelu, {a, b}, floats);
  }

  Id activate(int8_t kind, Id x, float alpha = 0, float lowest = 0, float highest = 0) const {
    ActivationT table;
    std::tie(table.kind, table.alpha, table.lowest, table.highest) = std::tuple{kind, alpha, lowest, highest};
    table.approximate = std::get<Unary>(operation.op).function.kind == UnaryKind::kGeluTanh;
    return w.add(Operator::Activation, {x}, floats, table);
  }

  Id operator()(const Unary& op) const {
    const auto [kind, alpha, beta] = op.function;
    const Id x = in(0);
    switch (kind) {
      case UnaryKind::kIdentity:
        return x;
      case UnaryKind::kClip:
        return fused_activation_code(op.function) > 0
                   ? activate(fused(op.function), x)
                   : activate(/*HardTanh*/ 16, x, 0, std::max(alpha, -FLT_MAX), std::min(beta, FLT_MAX));
      case UnaryKind::kHardSigmoid:  // Its own has a slope of 1/6.
        return activate(
            13, alpha == 1.0F / 6 && beta == 0.5F
                    ? x
                    : arithmetic(Operator::Add, arithmetic(Operator::Mul, x, scalar(6 * alpha)), scalar(6 * beta - 3)));
      case UnaryKind::kSigmoid:
        return activate(2, x);
      case UnaryKind::kElu:
        return activate(4, x, alpha);
      case UnaryKind::kLeakyRelu:
        return activate(5, x, alpha);
      case UnaryKind::kTanh:
        return activate(10, x);
      case UnaryKind::kHardSwish:
        return activate(12, x);
      case UnaryKind::kSilu:
        return activate(18, x);
      case UnaryKind::kGelu:
      case UnaryKind::kGeluTanh:
        return activate(19, x);
      case UnaryKind::kErf:
        return w.add(Operator::Erf, {x}, floats);
      case UnaryKind::kSqrt:
        return w.add(Operator::Sqrt, {x}, floats);
      case UnaryKind::kAbs:
        return w.add(Operator::Abs, {x}, floats);
      case UnaryKind::kExp:
        return w.add(Operator::Exponential, {x}, floats, ExponentialT());
      case UnaryKind::kNeg:
        return arithmetic(Operator::Mul, x, scalar(-1));
      case UnaryKind::kReciprocal:
        return arithmetic(Operator::Div, scalar(1), x);
      default:
        refuse();
    }
  }

  Id operator()(const Reshape& op) const { return reshape(stored(0), op.shape); }
  Id operator()(const Transpose& op) const { return w.add(Operator::Transpose, {in(0), w.ints(op.order)}, floats); }
  Id operator()(const Gather& op) const { return w.add(Operator::Gather, {in(0), in(1), w.ints({op.axis})}, floats); }

  Id operator()(const Slice& op) const {
    if (std::ranges::any_of(op.steps, [](int64_t step) { return step < 0; })) refuse(" in reverse");
    Shape ends = op.starts;
    for (size_t axis = 0; axis < ends.size(); ++axis) ends[axis] += (op.shape[axis] - 1) * op.steps[axis] + 1;
    return w.add(Operator::StridedSlice, {in(0), w.ints(op.starts), w.ints(ends), w.ints(op.steps)}, floats);
  }

  Id operator()(const omf::Pad& op) const {
    if (!slot(1).constant || !result.is_real()) refuse(" with this value");
    Shape pairs;
    for (size_t axis = 0; axis < op.before.size(); ++axis) pairs.insert(pairs.end(), {op.before[axis], op.after[axis]});
    PadT table;
    table.value = slot(1).constant.to_floats().front();
    return w.add(Operator::Pad, {in(0), w.constant(omf::Tensor::of_ints({result.rank(), 2}, pairs, DType::kInt32))},
                 floats, std::move(table));
  }

  Id operator()(const Concat& op) const {
    std::vector<Id> parts;
    for (size_t operand = 0; operand < operation.inputs.size(); ++operand) parts.push_back(in(operand));
    AlongAxisT table;
    table.axis = op.axis;
    return w.add(Operator::Concat, parts, floats, table);
  }

  Id reduce(ReduceKind kind, Id x, const AxisRange& range) const {
    constexpr std::array<int8_t, 5> kModes{4, 0, 1, 2, 3};
    Shape axes = iota(range.count);
    Shape shape = w.type(x).shape;
    for (int64_t& axis : axes) shape[axis += range.first] = 1;
    ReduceT table;
    std::tie(table.keep_dims, table.mode, table.factor) = std::tuple{true, kModes.at(static_cast<size_t>(kind)), 1.0F};
    return w.add(Operator::Reduce, {x, w.ints(axes)}, floats.with_shape(shape), table);
  }
  Id operator()(const omf::Reduce& op) const { return reduce(op.kind, in(0), op.axes); }

  Id operator()(const Normalize& op) const {
    const Id centred = arithmetic(Operator::Sub, in(0), reduce(ReduceKind::kMean, in(0), op.axes));
    const Id variance =
        arithmetic(Operator::Add, reduce(ReduceKind::kMean, arithmetic(Operator::Mul, centred, centred), op.axes),
                   scalar(op.epsilon));
    Id y = arithmetic(Operator::Div, centred, w.add(Operator::Sqrt, {variance}, w.type(variance)));
    if (has(Normalize::kGain)) y = arithmetic(Operator::Mul, y, in(Normalize::kGain));
    return has(Normalize::kShift) ? arithmetic(Operator::Add, y, in(Normalize::kShift)) : y;
  }

  Id operator()(const Softmax& op) const {
    if (op.logarithm) refuse(" with a logarithm");
    AlongAxesT table;
    table.axes = {op.axis};
    return w.add(Operator::Softmax, {in(0)}, floats, table);
  }

  Id operator()(const omf::Resize& op) const {
    constexpr std::array<int8_t, 3> kCoordinates{2, 0, 1};
    const AxisSplit split(slot(0).type.shape, op.axis);
    if (op.interpolation != Interpolation::kLinear || op.antialias ||
        op.coordinates == Coordinates::kHalfPixelSymmetric ||
        static_cast<float>(op.size) / static_cast<float>(split.length) != op.scale) {
      refuse(" in this mode");
    }
    ResizeT table;
    std::tie(table.format, table.height, table.width) = std::tuple{kNhwc, op.size, int64_t{1}};
    table.coordinates = kCoordinates.at(static_cast<size_t>(op.coordinates));
    const Id column = reshape(in(0), {split.outer, split.length, 1, split.inner});
    return reshape(w.add(Operator::Resize, {column}, floats.with_shape({split.outer, op.size, 1, split.inner}), table),
                   result.shape);
  }
};

}  // namespace
}  // namespace omf::ms

std::string omf::to_mindspore_lite(const Program& program) {
  ms::Writer writer;
  std::vector<TensorSlot> tensors = program.tensors;
  std::map<TensorId, ms::Id> ids;
  for (const Port& port : program.inputs) ids[port.tensor] = writer.input(port.name, program.type(port.tensor));
  for_each_operation(program, [&](const Operation& operation) {
    writer.label(operation.name);
    try {
      for (const Operation& step : unfuse(operation, tensors)) {
        const ms::Id result = std::visit(ms::OperatorWriter{step, tensors, ids, writer}, step.op);
        ids[step.outputs[0]] = writer.encoded(result, tensors[step.outputs[0]].type.encoding);
      }
    } catch (const Error&) {
      // Stand-ins, so that what follows can be checked too.
      for (const TensorId id : operation.outputs) ids[id] = writer.constant(Tensor::zeros(tensors[id].type));
      throw;
    }
  });
  for (const Port& port : program.outputs) {
    const TensorSlot& slot = tensors[port.tensor];
    writer.output(port.name, slot.constant ? writer.constant(slot.constant.decoded()) : ids.at(port.tensor));
  }
  return writer.finish();
}
