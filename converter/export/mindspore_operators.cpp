// Convolutions, fully connected layers and changes of layout run on int8. All else runs in float, between casts.

#include <cfloat>
#include <optional>

#include "converter/export/formats.h"
#include "converter/export/mindspore_writer.h"
#include "runtime-lite/unfuse.h"

namespace omf::ms {
namespace {

using Id = Writer::Id;

/// Requires one that it can fuse, which is all that unfuse() leaves on an operator.
ActivationKind fused(const omf::Activation& activation) {
  switch (as_fused(activation).value()) {
    case FusedActivation::kNone:
      return ActivationKind::None;
    case FusedActivation::kRelu:
      return ActivationKind::Relu;
    case FusedActivation::kRelu6:
      return ActivationKind::Relu6;
  }
  internal_error("unknown fused activation");
}

ReduceMode reduce_mode(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::kSum:
      return ReduceMode::Sum;
    case ReduceKind::kMean:
      return ReduceMode::Mean;
    case ReduceKind::kMax:
      return ReduceMode::Max;
    case ReduceKind::kMin:
      return ReduceMode::Min;
    case ReduceKind::kProd:
      return ReduceMode::Prod;
  }
  internal_error("unknown reduction");
}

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
  /// The operand in plain storage.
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

  Id operator()(const Attention& /*op*/) const { internal_error("unfuse() leaves no Attention"); }
  Id operator()(const Broadcast& /*op*/) const { refuse(); }
  Id operator()(const CumSum& /*op*/) const { refuse(); }
  Id operator()(const GatherElements& /*op*/) const { refuse(); }
  Id operator()(const GatherND& /*op*/) const { refuse(); }
  Id operator()(const GridSample& /*op*/) const { refuse(); }
  Id operator()(const If& /*op*/) const { refuse(); }
  Id operator()(const Loop& /*op*/) const { refuse(); }
  Id operator()(const NonMaxSuppression& /*op*/) const { refuse(); }
  Id operator()(const Recurrent& /*op*/) const { refuse(); }
  Id operator()(const ScatterElements& /*op*/) const { refuse(); }
  Id operator()(const ScatterND& /*op*/) const { refuse(); }
  Id operator()(const TopK& /*op*/) const { refuse(); }
  Id operator()(const Where& /*op*/) const { refuse(); }

  /// The type that a layer gives. It runs on integers only if both its ends are quantized.
  TensorType sum_type() const { return slot(Layer::kInput).type.is_quantized() ? result : floats; }

  /// Input, weights and bias for a layer that gives `sums`.
  std::vector<Id> layer_inputs(const TensorType& sums) const {
    const omf::Tensor& weights = slot(Layer::kWeights).constant;
    const omf::Tensor& bias = slot(Layer::kBias).constant;
    if (sums.is_quantized()) return {stored(Layer::kInput), w.constant(weights), w.constant(bias)};
    // Version 2.0.0 cannot load INT8 weights into a float layer.
    return {in(Layer::kInput), w.constant(weights.decoded()),
            w.constant(real_bias(slot(Layer::kInput).type, weights, bias))};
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
    const bool depthwise = op.groups == result.channels() && op.groups == slot(0).type.channels();
    const bool has_integer_kernel = op.groups == 1 || depthwise;
    const TensorType sums = has_integer_kernel ? sum_type() : floats;
    return w.add(Operator::Convolution, layer_inputs(sums), sums, convolution<ConvolutionT>(op));
  }

  Id operator()(const ConvTranspose2d& op) const {
    if (op.groups > 1 || op.rows.pad_before < 0 || op.cols.pad_before < 0) refuse(" with groups or negative padding");
    std::vector<Id> inputs = layer_inputs(floats);
    // Its weights have the input channels first.
    inputs[1] = w.constant(transposed(slot(Layer::kWeights).constant.decoded(), {3, 1, 2, 0}));
    auto table = convolution<TransposedConvolutionT>(op);
    table.output_pads = {std::max<int64_t>(-op.rows.pad_after, 0), std::max<int64_t>(-op.cols.pad_after, 0)};
    return w.add(Operator::TransposedConvolution, inputs, floats, table);
  }

  Id operator()(const FullyConnected& op) const {
    const TensorType sums = sum_type();
    std::vector<Id> inputs = layer_inputs(sums);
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

  /// From a uint8 tensor to the real values of its levels. The way back would need a rounding operator.
  Id operator()(const Reinterpret& op) const {
    if (op.to != DType::kFloat32) refuse(" to integers");
    const Id levels = (*this)(Cast{.to = DType::kFloat32});
    const Id steps = arithmetic(Operator::Sub, levels, scalar(static_cast<float>(result.encoding.zero_point)));
    return arithmetic(Operator::Mul, steps, scalar(result.encoding.scale()));
  }

  Id operator()(const Cast& op) const {
    const Id x = in(0);
    if (op.to != DType::kFloat32 && op.to != DType::kInt32 && op.to != DType::kInt64) refuse(" to this type");
    if (slot(0).type.dtype == DType::kInt8) refuse(" from int8");  // Version 2.0.0 loads it, but fails to run it.
    if (element_type(op.to) == element_type(slot(0).type.dtype)) return x;
    return w.add(Operator::Cast, {x, w.ints({static_cast<int64_t>(element_type(op.to))})}, floats);
  }

  Id operator()(const Binary& op) const {
    if (!result.is_real()) refuse(" on integers");
    const Id a = in(0);
    const Id b = in(1);
    switch (op.kind) {
      case BinaryKind::kAdd:
        return arithmetic(Operator::Add, a, b, op.activation);
      case BinaryKind::kSub:
        return arithmetic(Operator::Sub, a, b, op.activation);
      case BinaryKind::kMul:
        return arithmetic(Operator::Mul, a, b, op.activation);
      case BinaryKind::kDiv:
        return arithmetic(Operator::Div, a, b, op.activation);
      case BinaryKind::kMin:
        return w.add(Operator::Minimum, {a, b}, floats);
      case BinaryKind::kMax:
        return w.add(Operator::Maximum, {a, b}, floats);
      case BinaryKind::kPRelu:
        if (slot(1).type.shape != Shape{result.channels()}) refuse(" with slopes that are not per channel");
        return w.add(Operator::PRelu, {a, b}, floats);
      default:
        refuse();
    }
  }

  Id activate(ActivationKind kind, Id x, ActivationT table = {}) const {
    table.kind = kind;
    return w.add(Operator::Activation, {x}, floats, table);
  }

  Id clip(const omf::Activation& function, Id x) const {
    if (as_fused(function)) return activate(fused(function), x);
    ActivationT table;
    table.lowest = std::max(function.alpha, -FLT_MAX);
    table.highest = std::min(function.beta, FLT_MAX);
    return activate(ActivationKind::HardTanh, x, table);
  }

  /// Its own is clip(x / 6 + 1 / 2, 0, 1), so for another slope or offset the input is mapped first.
  Id hard_sigmoid(float slope, float offset, Id x) const {
    if (slope != 1.0F / 6 || offset != 0.5F) {
      const Id scaled = arithmetic(Operator::Mul, x, scalar(6 * slope));
      x = arithmetic(Operator::Add, scaled, scalar(6 * offset - 3));
    }
    return activate(ActivationKind::HardSigmoid, x);
  }

  Id operator()(const Unary& op) const {
    const omf::Activation& function = op.function;
    const Id x = in(0);
    ActivationT table;
    switch (function.kind) {
      case UnaryKind::kIdentity:
        return x;
      case UnaryKind::kClip:
        return clip(function, x);
      case UnaryKind::kHardSigmoid:
        return hard_sigmoid(function.alpha, function.beta, x);
      case UnaryKind::kElu:
        table.alpha = function.alpha;
        return activate(ActivationKind::Elu, x, table);
      case UnaryKind::kLeakyRelu:
        table.alpha = function.alpha;
        return activate(ActivationKind::LeakyRelu, x, table);
      case UnaryKind::kGelu:
      case UnaryKind::kGeluTanh:
        table.approximate = function.kind == UnaryKind::kGeluTanh;
        return activate(ActivationKind::Gelu, x, table);
      case UnaryKind::kSigmoid:
        return activate(ActivationKind::Sigmoid, x);
      case UnaryKind::kTanh:
        return activate(ActivationKind::Tanh, x);
      case UnaryKind::kHardSwish:
        return activate(ActivationKind::HardSwish, x);
      case UnaryKind::kSilu:
        return activate(ActivationKind::Swish, x);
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
    Shape axes;
    Shape shape = w.type(x).shape;
    for (int64_t axis = range.first; axis < range.first + range.count; ++axis) {
      axes.push_back(axis);
      shape[axis] = 1;
    }
    ReduceT table;
    table.keep_dims = true;
    table.mode = reduce_mode(kind);
    table.factor = 1;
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
    const std::optional<CoordinateMode> coordinates = coordinate_mode(op.coordinates);
    const bool is_plain_linear = op.interpolation == Interpolation::kLinear && !op.antialias;
    if (!is_plain_linear || !coordinates || !scale_follows_from_sizes(op, slot(0).type.shape)) refuse(" in this mode");
    // It resizes pictures, so the axis becomes the height of one that is a single column wide.
    const AxisSplit split(slot(0).type.shape, op.axis);
    ResizeT table;
    table.format = Format::Nhwc;
    table.height = op.size;
    table.width = 1;
    table.coordinates = *coordinates;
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
      if (converts_scaled_port(program, operation)) {
        unsupported("8-bit ports have no mapping to MindSpore Lite; convert with --input-type=fp32 --output-type=fp32");
      }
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
