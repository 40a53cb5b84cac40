// Operator types and attribute tags are NNRt's own numbers; each is named beside its use.

#include "runtime-lite/backends/nnrt/operators.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime-lite/unfuse.h"

namespace omf::nnrt {
namespace {

template <class T>
Parameter parameter(int tag, DataType type, const std::vector<T>& values) {
  return {tag,
          type,
          {static_cast<int64_t>(values.size())},
          {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}};
}

Parameter ints(int tag, const Shape& values) { return parameter(tag, DataType::kInt64, values); }
Parameter real(int tag, float value) { return parameter<float>(tag, DataType::kFloat32, {value}); }
Parameter flag(int tag, bool value) { return parameter<uint8_t>(tag, DataType::kBool, {value}); }
Parameter input(const Shape& values) { return parameter<int32_t>(0, DataType::kInt32, {values.begin(), values.end()}); }
Parameter fused(int tag, const Activation& activation) {
  return parameter<int8_t>(tag, DataType::kInt8, {static_cast<int8_t>(fused_activation_code(activation))});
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
      return {/*DEPTHWISE_CONV2D_NATIVE*/ 10,
              {ints(24, strides), ints(25, padding(op)), ints(26, dilations), fused(28, op.activation)}};
    }
    return {/*CONV2D*/ 8,
            {ints(11, strides), ints(12, padding(op)), ints(13, dilations), fused(15, op.activation),
             ints(16, {op.groups})}};
  }

  Node operator()(const ConvTranspose2d& op) const {
    expect(op.rows.pad_before >= 0 && op.cols.pad_before >= 0, "negative padding");
    const Shape extra{std::max<int64_t>(-op.rows.pad_after, 0), std::max<int64_t>(-op.cols.pad_after, 0)};
    return {/*CONV2D_TRANSPOSE*/ 9,
            {ints(17, per_axis(op, &Window::stride)), ints(18, padding(op)), ints(19, per_axis(op, &Window::dilation)),
             ints(20, extra), fused(22, op.activation), ints(23, {op.groups})}};
  }

  Node operator()(const FullyConnected& op) const {
    expect(type(0).rank() == 2, "fully connected layer of rank ", type(0).rank());
    return {/*FULL_CONNECTION*/ 15, {fused(32, op.activation), flag(/*hasBias*/ 111, true)}};
  }

  Node operator()(const MatMul& /*op*/) const { return {/*MATMUL*/ 19}; }

  static Node pool(const Pool2d& op, int type, int kernel_tag) {
    expect(op.rows.dilation == 1 && op.cols.dilation == 1, "dilated pool");
    return {type,
            {ints(kernel_tag, per_axis(op, &Window::size)), ints(kernel_tag + 1, per_axis(op, &Window::stride)),
             ints(kernel_tag + 3, padding(op))}};
  }
  Node operator()(const MaxPool2d& op) const { return pool(op, /*MAX_POOL*/ 21, 36); }
  Node operator()(const AveragePool2d& op) const {
    expect(!op.rows.padded() && !op.cols.padded(), "say in whether an average counts its padding");
    return pool(op, /*AVG_POOL*/ 2, 2);
  }

  Node operator()(const Binary& op) const {
    switch (op.kind) {
      case BinaryKind::kAdd:
        return {/*ADD*/ 1, {fused(1, op.activation)}};
      case BinaryKind::kSub:
        return {/*SUB*/ 38, {fused(59, op.activation)}};
      case BinaryKind::kMul:
        return {/*MUL*/ 22, {fused(41, op.activation)}};
      case BinaryKind::kDiv:
        return {/*DIV*/ 11, {fused(29, op.activation)}};
      case BinaryKind::kMin:
        return {/*MINIMUM*/ 97};
      case BinaryKind::kMax:
        return {/*MAXIMUM*/ 20};
      case BinaryKind::kPRelu:
        expect(type(1).shape == Shape{type(0).channels()}, "PRelu but per channel");
        return {/*PRELU*/ 46};
      default:
        return operator()<Binary>(op);
    }
  }

  Node operator()(const Unary& op) const {
    const auto [kind, alpha, beta] = op.function;
    if (const int code = fused_activation_code(op.function); code > 0) return {code == 1 ? /*RELU*/ 47 : /*RELU6*/ 48};
    switch (kind) {
      case UnaryKind::kClip:
        return {/*CLIP*/ 76, {real(/*max*/ 103, beta), real(/*min*/ 104, alpha)}};
      case UnaryKind::kLeakyRelu:
        return {/*LEAKY_RELU*/ 74, {real(92, alpha)}};
      case UnaryKind::kHardSigmoid:
        expect(std::fabs(alpha - 1.0F / 6) < 1e-6F && beta == 0.5F, "HardSigmoid of this slope");
        return {/*HARD_SIGMOID*/ 107};
      case UnaryKind::kHardSwish:
        return {/*HSWISH*/ 17};
      case UnaryKind::kSigmoid:
        return {/*SIGMOID*/ 28};
      case UnaryKind::kSilu:
        return {/*SWISH*/ 105};
      case UnaryKind::kTanh:
        return {/*TANH*/ 39};
      case UnaryKind::kGelu:
      case UnaryKind::kGeluTanh:
        return {/*GELU*/ 56, {flag(/*approximate*/ 113, kind == UnaryKind::kGeluTanh)}};
      case UnaryKind::kErf:
        return {/*ERF*/ 59};
      case UnaryKind::kExp:
        return {/*EXP*/ 60};
      case UnaryKind::kSqrt:
        return {/*SQRT*/ 33};
      case UnaryKind::kReciprocal:
        return {/*RECIPROCAL*/ 85};
      case UnaryKind::kNeg:
        return {/*NEG*/ 84};
      case UnaryKind::kAbs:
        return {/*ABS*/ 58};
      default:
        return operator()<Unary>(op);
    }
  }

  Node operator()(const Convert& /*op*/) const {
    expect(!type(0).is_quantized(), "settled way to requantize");
    return (*this)(Reshape{{type(0).shape}});
  }
  Node operator()(const Reshape& op) const { return {/*RESHAPE*/ 45, {input(op.shape)}}; }
  Node operator()(const Transpose& op) const { return {/*TRANSPOSE*/ 41, {input(op.order)}}; }
  Node operator()(const Concat& op) const { return {/*CONCAT*/ 7, {ints(10, {op.axis})}}; }

  Node operator()(const Slice& op) const {
    expect(op.steps == Shape(op.steps.size(), 1), "slice with steps");
    Shape axes(op.steps.size());
    std::iota(axes.begin(), axes.end(), 0);
    return {/*SLICE*/ 29, {input(op.starts), input(op.shape), ints(127, axes)}};
  }

  Node operator()(const Pad& op) const {
    const Tensor& value = tensors[operation.inputs[1]].constant;
    expect(static_cast<bool>(value), "computed padding value");
    Shape pairs;
    for (size_t axis = 0; axis < op.before.size(); ++axis) pairs.insert(pairs.end(), {op.before[axis], op.after[axis]});
    Parameter paddings = input(pairs);
    paddings.shape = {type(0).rank(), 2};
    return {/*PAD*/ 24, {paddings, real(43, value.to_floats()[0])}, 1};
  }

  Node operator()(const Reduce& op) const {
    if (op.kind != ReduceKind::kMean) return operator()<Reduce>(op);
    Shape axes(op.axes.count);
    std::iota(axes.begin(), axes.end(), op.axes.first);
    return {/*REDUCE_MEAN*/ 42, {input(axes), flag(/*keepDims*/ 60, true)}};
  }

  Node operator()(const Softmax& op) const {
    return op.logarithm ? operator()<Softmax>(op) : Node{/*SOFTMAX*/ 30, {ints(46, {op.axis})}};
  }
};

}  // namespace

Node translate(const Operation& operation, const std::vector<TensorSlot>& tensors) {
  Node node = std::visit(Translator{operation, tensors}, operation.op);
  node.operands = std::min(node.operands, operation.inputs.size());
  const TensorType& result = tensors[operation.outputs[0]].type;
  expect(result.is_real() && result.rank() > 0 && result.elements() > 0, "use for ", to_string(result));
  for (size_t operand = 0; operand < (as_layer(operation.op) != nullptr ? 1 : node.operands); ++operand) {
    const TensorSlot& slot = tensors[operation.inputs[operand]];
    expect(slot.type.elements() > 0 && (slot.constant || slot.type.rank() > 0), "use for ", to_string(slot.type));
    // Its QUANT_DTYPE_CAST numbers the types in a way that its documents do not settle.
    if (slot.type.is_quantized() != result.is_quantized())
      unsupported("it mixes INT8 and float, which is left to the CPU");
  }
  return node;
}

}  // namespace omf::nnrt
