#include "runtime-lite/backends/nnrt/operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "runtime-lite/unfuse.h"

namespace omf::nnrt {
namespace {

template <class T>
Parameter parameter(Tag tag, DataType type, const std::vector<T>& values) {
  return {tag,
          type,
          {static_cast<int64_t>(values.size())},
          {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}};
}

Parameter ints(Tag tag, const Shape& values) { return parameter(tag, DataType::kInt64, values); }
Parameter real(Tag tag, float value) { return parameter<float>(tag, DataType::kFloat32, {value}); }
Parameter flag(Tag tag, bool value) { return parameter<uint8_t>(tag, DataType::kBool, {value}); }
Parameter input(const Shape& values) {
  return parameter<int32_t>(Tag::kTensor, DataType::kInt32, {values.begin(), values.end()});
}
Parameter fused(Tag tag, const Activation& activation) {
  // FusedActivation has the values of OH_NN_FuseType, and unfuse() leaves no other activation.
  return parameter<int8_t>(tag, DataType::kInt8, {static_cast<int8_t>(as_fused(activation).value())});
}

template <class Windowed>
Shape per_axis(const Windowed& op, int64_t Window::*field) {
  return {op.rows.*field, op.cols.*field};
}

template <class Windowed>
Shape padding(const Windowed& op) {
  return {op.rows.pad_before, std::max<int64_t>(op.rows.pad_after, 0), op.cols.pad_before,
          std::max<int64_t>(op.cols.pad_after, 0)};
}

template <class... Parts>
void expect(bool condition, const Parts&... lacking) {
  if (!condition) unsupported("NNRt has no ", lacking...);
}

struct Translator {
  const Operation& operation;
  const std::vector<TensorSlot>& tensors;

  const TensorType& type(size_t operand) const { return tensors[operation.inputs[operand]].type; }

  template <class Other>
  Node operator()(const Other& /*op*/) const {
    unsupported("NNRt is not given ", name_of(operation.op));
  }

  Node operator()(const Conv2d& op) const {
    const Shape strides = per_axis(op, &Window::stride);
    const Shape dilations = per_axis(op, &Window::dilation);
    if (op.groups > 1 && op.groups == type(0).channels() && op.groups == type(1).shape[0]) {
      return {OperatorType::kDepthwiseConv2dNative,
              {ints(Tag::kDepthwiseStrides, strides), ints(Tag::kDepthwisePad, padding(op)),
               ints(Tag::kDepthwiseDilation, dilations), fused(Tag::kDepthwiseActivation, op.activation)}};
    }
    return {OperatorType::kConv2d,
            {ints(Tag::kConvStrides, strides), ints(Tag::kConvPad, padding(op)), ints(Tag::kConvDilation, dilations),
             fused(Tag::kConvActivation, op.activation), ints(Tag::kConvGroup, {op.groups})}};
  }

  /// NNRt's header puts the output channels of the weights first, and MindSpore Lite, whose models the same drivers
  /// serve, the input channels. With as many of each, the wrong order would give wrong answers and no error.
  Node operator()(const ConvTranspose2d& /*op*/) const {
    unsupported("NNRt's sources disagree on the order of a transposed convolution's weights");
  }

  Node operator()(const FullyConnected& op) const {
    expect(type(0).rank() == 2, "fully connected layer of rank ", type(0).rank());
    return {OperatorType::kFullConnection,
            {fused(Tag::kFullConnectionActivation, op.activation), flag(Tag::kFullConnectionHasBias, true)}};
  }

  Node operator()(const MatMul& /*op*/) const { return {OperatorType::kMatmul}; }

  struct PoolTags {
    Tag kernel, stride, pad;
  };

  static Node pool(const Pool2d& op, OperatorType type, const PoolTags& tags) {
    expect(op.rows.dilation == 1 && op.cols.dilation == 1, "dilated pool");
    return {type,
            {ints(tags.kernel, per_axis(op, &Window::size)), ints(tags.stride, per_axis(op, &Window::stride)),
             ints(tags.pad, padding(op))}};
  }
  Node operator()(const MaxPool2d& op) const {
    return pool(op, OperatorType::kMaxPool, {Tag::kMaxPoolKernel, Tag::kMaxPoolStride, Tag::kMaxPoolPad});
  }
  Node operator()(const AveragePool2d& op) const {
    if (op.rows.padded() || op.cols.padded()) unsupported("NNRt cannot be told to leave padding out of an average");
    return pool(op, OperatorType::kAvgPool, {Tag::kAvgPoolKernel, Tag::kAvgPoolStride, Tag::kAvgPoolPad});
  }

  /// Ours goes along one axis, so the other keeps its size.
  Node operator()(const Resize& op) const {
    expect(op.interpolation == Interpolation::kLinear && !(op.antialias && op.scale < 1), "Resize with this filter");
    expect(type(0).rank() == 4 && (op.axis == 1 || op.axis == 2), "Resize but of an image's rows and columns");
    Shape shape = type(0).shape;
    const float ratio = static_cast<float>(op.size) / static_cast<float>(std::exchange(shape[op.axis], op.size));
    const bool aligns_corners = op.coordinates == Coordinates::kAlignCorners;
    expect(aligns_corners || op.scale == ratio, "Resize by another scale than that of its sizes");
    constexpr int8_t kAsymmetric = 0;
    constexpr int8_t kAlignCorners = 1;
    constexpr int8_t kHalfPixel = 2;
    const int8_t mode = aligns_corners                               ? kAlignCorners
                        : op.coordinates == Coordinates::kAsymmetric ? kAsymmetric
                                                                     : kHalfPixel;
    return {OperatorType::kResizeBilinear,
            {ints(Tag::kResizeHeight, {shape[1]}), ints(Tag::kResizeWidth, {shape[2]}),
             parameter<int8_t>(Tag::kResizeCoordinates, DataType::kInt8, {mode})}};
  }

  /// NNRt wants the slopes as a plain list, one per channel.
  Node prelu() const {
    const int64_t channels = type(0).channels();
    if (type(1).shape == Shape{channels}) return {OperatorType::kPrelu};
    const Tensor& constant = tensors[operation.inputs[1]].constant;
    expect(constant && constant.elements() == type(1).channels(), "PRelu but per channel");
    std::vector<float> slopes = constant.to_floats();
    expect(slopes.size() == 1 || static_cast<int64_t>(slopes.size()) == channels, "PRelu but per channel");
    slopes.resize(channels, float{slopes.front()});
    return {OperatorType::kPrelu, {parameter(Tag::kTensor, DataType::kFloat32, slopes)}, 1};
  }

  Node operator()(const Binary& op) const {
    switch (op.kind) {
      case BinaryKind::kAdd:
        return {OperatorType::kAdd, {fused(Tag::kAddActivation, op.activation)}};
      case BinaryKind::kSub:
        return {OperatorType::kSub, {fused(Tag::kSubActivation, op.activation)}};
      case BinaryKind::kMul:
        return {OperatorType::kMul, {fused(Tag::kMulActivation, op.activation)}};
      case BinaryKind::kDiv:
        return {OperatorType::kDiv, {fused(Tag::kDivActivation, op.activation)}};
      case BinaryKind::kMin:
        return {OperatorType::kMinimum};
      case BinaryKind::kMax:
        return {OperatorType::kMaximum};
      case BinaryKind::kPRelu:
        return prelu();
      default:
        return operator()<Binary>(op);
    }
  }

  Node operator()(const Unary& op) const {
    const auto [kind, alpha, beta] = op.function;
    if (as_fused(op.function) == FusedActivation::kRelu) return {OperatorType::kRelu};
    if (as_fused(op.function) == FusedActivation::kRelu6) return {OperatorType::kRelu6};
    switch (kind) {
      case UnaryKind::kClip:
        return {OperatorType::kClip, {real(Tag::kClipMax, beta), real(Tag::kClipMin, alpha)}};
      case UnaryKind::kLeakyRelu:
        return {OperatorType::kLeakyRelu, {real(Tag::kLeakyReluSlope, alpha)}};
      case UnaryKind::kHardSigmoid:
        expect(std::fabs(alpha - 1.0F / 6) < 1e-6F && beta == 0.5F, "HardSigmoid of this slope");
        return {OperatorType::kHardSigmoid};
      case UnaryKind::kHardSwish:
        return {OperatorType::kHswish};
      case UnaryKind::kSigmoid:
        return {OperatorType::kSigmoid};
      case UnaryKind::kSilu:
        return {OperatorType::kSwish};
      case UnaryKind::kTanh:
        return {OperatorType::kTanh};
      case UnaryKind::kGelu:
      case UnaryKind::kGeluTanh:
        return {OperatorType::kGelu, {flag(Tag::kGeluApproximate, kind == UnaryKind::kGeluTanh)}};
      case UnaryKind::kErf:
        return {OperatorType::kErf};
      case UnaryKind::kExp:
        return {OperatorType::kExp};
      case UnaryKind::kSqrt:
        return {OperatorType::kSqrt};
      case UnaryKind::kReciprocal:
        return {OperatorType::kReciprocal};
      case UnaryKind::kNeg:
        return {OperatorType::kNeg};
      case UnaryKind::kAbs:
        return {OperatorType::kAbs};
      default:
        return operator()<Unary>(op);
    }
  }

  /// From float to float: legalize() has rewritten one from INT8 to INT8, and translate() refuses the others.
  Node operator()(const Convert& /*op*/) const { return (*this)(Reshape{{type(0).shape}}); }
  Node operator()(const Reshape& op) const { return {OperatorType::kReshape, {input(op.shape)}}; }
  Node operator()(const Transpose& op) const { return {OperatorType::kTranspose, {input(op.order)}}; }
  Node operator()(const Concat& op) const { return {OperatorType::kConcat, {ints(Tag::kConcatAxis, {op.axis})}}; }

  Node operator()(const Slice& op) const {
    expect(op.steps == Shape(op.steps.size(), 1), "slice with steps");
    Shape axes(op.steps.size());
    std::iota(axes.begin(), axes.end(), 0);
    return {OperatorType::kSlice, {input(op.starts), input(op.shape), ints(Tag::kSliceAxes, axes)}};
  }

  /// As in a channel shuffle, or in resizing to the nearest neighbour.
  Node operator()(const Gather& op) const {
    const Tensor& constant = tensors[operation.inputs[1]].constant;
    if (!constant || constant.type().rank() != 1) unsupported("NNRt is given Gather only with a fixed list of indices");
    const int64_t length = type(0).shape[op.axis];
    Shape indices = constant.to_ints();
    for (int64_t& index : indices) {
      if (index < 0) index += length;
      expect(index >= 0 && index < length, "Gather beyond the end");
    }
    return {OperatorType::kGather, {input(indices), input({op.axis})}, 1};
  }

  Node operator()(const Pad& op) const {
    const Tensor& value = tensors[operation.inputs[1]].constant;
    expect(static_cast<bool>(value), "computed padding value");
    Shape pairs;
    for (size_t axis = 0; axis < op.before.size(); ++axis) pairs.insert(pairs.end(), {op.before[axis], op.after[axis]});
    Parameter paddings = input(pairs);
    paddings.shape = {type(0).rank(), 2};
    return {OperatorType::kPad, {paddings, real(Tag::kPadValue, value.to_floats()[0])}, 1};
  }

  Node operator()(const Reduce& op) const {
    if (op.kind != ReduceKind::kMean) return operator()<Reduce>(op);
    Shape axes(op.axes.count);
    std::iota(axes.begin(), axes.end(), op.axes.first);
    return {OperatorType::kReduceMean, {input(axes), flag(Tag::kReduceMeanKeepDims, true)}};
  }

  Node operator()(const Softmax& op) const {
    return op.logarithm ? operator()<Softmax>(op) : Node{OperatorType::kSoftmax, {ints(Tag::kSoftmaxAxis, {op.axis})}};
  }
};

/// NNRt tells the driver that a node is quantized if its result is. For these it forgets to, so a driver may take their
/// levels for something else, or accept them and then fail to build.
bool is_never_marked_quantized(OperatorType type) {
  using Type = OperatorType;
  constexpr std::array kUnmarked{Type::kMinimum,    Type::kMaximum, Type::kTranspose, Type::kClip, Type::kLeakyRelu,
                                 Type::kPrelu,      Type::kGelu,    Type::kSwish,     Type::kExp,  Type::kErf,
                                 Type::kReciprocal, Type::kNeg,     Type::kAbs};
  return std::find(kUnmarked.begin(), kUnmarked.end(), type) != kUnmarked.end();
}

}  // namespace

Node translate(const Operation& operation, const std::vector<TensorSlot>& tensors) {
  Node node = std::visit(Translator{operation, tensors}, operation.op);
  node.operands = std::min(node.operands, operation.inputs.size());
  const TensorType& result = tensors[operation.outputs[0]].type;
  expect(result.is_real() && result.rank() > 0 && result.elements() > 0, "use for ", to_string(result));
  for (size_t operand = 0; operand < node.operands; ++operand) {
    if (operand_role(operation.op, operand) == OperandRole::kPackedConstant) continue;
    const TensorSlot& slot = tensors[operation.inputs[operand]];
    expect(slot.type.elements() > 0 && (slot.constant || slot.type.rank() > 0), "use for ", to_string(slot.type));
    // Its QUANT_DTYPE_CAST numbers the types in a way that its documents do not settle.
    if (slot.type.is_quantized() != result.is_quantized())
      unsupported("it mixes INT8 and float, which is left to the CPU");
  }
  expect(!result.is_quantized() || !is_never_marked_quantized(node.type), "INT8 ", name_of(operation.op));
  return node;
}

}  // namespace omf::nnrt
