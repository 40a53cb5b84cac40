#include <algorithm>
#include <cfloat>

#include "converter/export/mindspore_step.h"
#include "runtime-lite/unfuse.h"

namespace omf::ms {
namespace {

TensorType broadcast_type(const Writer& w, Id a, Id b) {
  return w.type(a).with_shape(broadcast_shapes(w.shape(a), w.shape(b)));
}

Id activate(Writer& w, ActivationKind kind, Id x, ActivationT table = {}) {
  table.kind = kind;
  return w.add(Operator::Activation, {x}, w.type(x), table);
}

Id clip(Writer& w, const omf::Activation& function, Id x) {
  if (as_fused(function) && fused(function) != ActivationKind::None) return activate(w, fused(function), x);
  ActivationT table;
  table.lowest = std::max(function.alpha, -FLT_MAX);
  table.highest = std::min(function.beta, FLT_MAX);
  return activate(w, ActivationKind::HardTanh, x, table);
}

/// Its own is clip(x / 6 + 1 / 2, 0, 1), so for another slope or offset the input is mapped first.
Id hard_sigmoid(Writer& w, float slope, float offset, Id x) {
  if (slope != 1.0F / 6 || offset != 0.5F) {
    const Id scaled = arithmetic(w, Operator::Mul, x, w.scalar(6 * slope));
    x = arithmetic(w, Operator::Add, scaled, w.scalar(6 * offset - 3));
  }
  return activate(w, ActivationKind::HardSigmoid, x);
}

/// max(x, 0) + log(1 + exp(-|x|)), which cannot overflow.
Id softplus(Writer& w, Id x) {
  const Id falling = arithmetic(w, Operator::Mul, w.add(Operator::Abs, {x}, w.type(x)), w.scalar(-1));
  const Id small = w.add(Operator::Exponential, {falling}, w.type(x), ExponentialT());
  const Id rest = w.add(Operator::Log, {arithmetic(w, Operator::Add, small, w.scalar(1))}, w.type(x));
  return arithmetic(w, Operator::Add, activate(w, ActivationKind::Relu, x), rest);
}

Id sign(Writer& w, Id x) {
  const Id positive = compare(w, Operator::Less, w.scalar(0), x);
  return w.cast(arithmetic(w, Operator::Sub, positive, compare(w, Operator::Less, x, w.scalar(0))), DType::kFloat32);
}

Id function_of_floats(const Step& step, const omf::Activation& function, Id x) {
  Writer& w = step.w;
  const auto apply = [&](Operator kind) { return w.add(kind, {x}, w.type(x)); };
  ActivationT table;
  switch (function.kind) {
    case UnaryKind::kIdentity:
      return x;
    case UnaryKind::kClip:
      return clip(w, function, x);
    case UnaryKind::kHardSigmoid:
      return hard_sigmoid(w, function.alpha, function.beta, x);
    case UnaryKind::kElu:
      table.alpha = function.alpha;
      return activate(w, ActivationKind::Elu, x, table);
    case UnaryKind::kLeakyRelu:
      table.alpha = function.alpha;
      return activate(w, ActivationKind::LeakyRelu, x, table);
    case UnaryKind::kGelu:
    case UnaryKind::kGeluTanh:
      table.approximate = function.kind == UnaryKind::kGeluTanh;
      return activate(w, ActivationKind::Gelu, x, table);
    case UnaryKind::kSigmoid:
      return activate(w, ActivationKind::Sigmoid, x);
    case UnaryKind::kTanh:
      return activate(w, ActivationKind::Tanh, x);
    case UnaryKind::kHardSwish:
      return activate(w, ActivationKind::HardSwish, x);
    case UnaryKind::kSilu:
      return activate(w, ActivationKind::Swish, x);
    case UnaryKind::kErf:
      return apply(Operator::Erf);
    case UnaryKind::kSqrt:
      return apply(Operator::Sqrt);
    case UnaryKind::kAbs:
      return apply(Operator::Abs);
    case UnaryKind::kLog:
      return apply(Operator::Log);
    case UnaryKind::kSin:
      return apply(Operator::Sin);
    case UnaryKind::kCos:
      return apply(Operator::Cos);
    case UnaryKind::kFloor:
      return apply(Operator::Floor);
    case UnaryKind::kCeil:
      return apply(Operator::Ceil);
    case UnaryKind::kRound:
      return apply(Operator::Round);
    case UnaryKind::kExp:
      return w.add(Operator::Exponential, {x}, w.type(x), ExponentialT());
    case UnaryKind::kNeg:
      return arithmetic(w, Operator::Mul, x, w.scalar(-1));
    case UnaryKind::kReciprocal:
      return arithmetic(w, Operator::Div, w.scalar(1), x);
    case UnaryKind::kSoftplus:
      return softplus(w, x);
    case UnaryKind::kSign:
      return sign(w, x);
    default:
      step.refuse();
  }
}

Id as_floats(const Step& step, size_t operand) {
  // Version 2.0.0 loads such a cast, but fails to run it.
  if (step.type(operand).dtype == DType::kInt8) step.refuse(" from int8");
  return step.w.cast(step.in(operand), DType::kFloat32);
}

bool is_float_or_int32(const TensorType& type) { return type.is_real() || held_type(type).dtype == DType::kInt32; }

Id prelu(const Step& step, Id x, Id slopes) {
  Writer& w = step.w;
  const bool are_per_channel = step.slot(1).constant && w.shape(slopes) == Shape{w.type(x).channels()};
  if (are_per_channel) return w.add(Operator::PRelu, {x, slopes}, step.plain());
  const Id negative_part = arithmetic(w, Operator::Mul, combine(w, Operator::Minimum, x, w.scalar(0)), slopes);
  return arithmetic(w, Operator::Add, activate(w, ActivationKind::Relu, x), negative_part);
}

/// Its Pow does not broadcast, apart from a single exponent.
Id power(const Step& step) {
  Writer& w = step.w;
  const Id base = repeated(w, as_floats(step, 0), step.result().shape);
  const Id exponent = as_floats(step, 1);
  const Id fitting = w.type(exponent).elements() == 1 ? w.reshape(exponent, {1}) : repeated(w, exponent, w.shape(base));
  const Id powers = w.add(Operator::Pow, {base, fitting}, w.type(base));
  return step.result().is_real() ? powers : w.cast(w.add(Operator::Round, {powers}, w.type(base)), DType::kInt32);
}

}  // namespace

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

Id arithmetic(Writer& w, Operator kind, Id a, Id b, const omf::Activation& activation) {
  ArithmeticT table;
  table.activation = fused(activation);
  return w.add(kind, {a, b}, broadcast_type(w, a, b), table);
}

Id combine(Writer& w, Operator kind, Id a, Id b) { return w.add(kind, {a, b}, broadcast_type(w, a, b)); }

Id compare(Writer& w, Operator kind, Id a, Id b) {
  return w.cast(w.add(kind, {a, b}, {.dtype = DType::kBool, .shape = broadcast_type(w, a, b).shape}), DType::kInt32);
}

Id write(const Step& step, const Unary& op) {
  if (!is_float_or_int32(step.result())) step.refuse(" on 8-bit integers");
  return step.w.cast(function_of_floats(step, op.function, as_floats(step, 0)), step.plain().dtype);
}

Id write(const Step& step, const Binary& op) {
  if (!is_float_or_int32(step.type(0))) step.refuse(" on 8-bit integers");
  Writer& w = step.w;
  const Id a = step.in(0);
  const Id b = step.in(1);
  switch (op.kind) {
    case BinaryKind::kAdd:
      return arithmetic(w, Operator::Add, a, b, op.activation);
    case BinaryKind::kSub:
      return arithmetic(w, Operator::Sub, a, b, op.activation);
    case BinaryKind::kMul:
      return arithmetic(w, Operator::Mul, a, b, op.activation);
    case BinaryKind::kDiv:  // It has no kernel for integers.
      return w.cast(arithmetic(w, Operator::Div, as_floats(step, 0), as_floats(step, 1), op.activation),
                    step.plain().dtype);
    case BinaryKind::kMin:
      return combine(w, Operator::Minimum, a, b);
    case BinaryKind::kMax:
      return combine(w, Operator::Maximum, a, b);
    case BinaryKind::kPRelu:
      return w.cast(prelu(step, as_floats(step, 0), as_floats(step, 1)), step.plain().dtype);
    case BinaryKind::kPow:
      return power(step);
    case BinaryKind::kMod:
      return combine(w, Operator::FloorMod, a, b);
    case BinaryKind::kFmod:
      return combine(w, Operator::Mod, a, b);
    case BinaryKind::kEqual:
      return compare(w, Operator::Equal, a, b);
    case BinaryKind::kLess:
      return compare(w, Operator::Less, a, b);
    case BinaryKind::kLessOrEqual:
      return compare(w, Operator::LessOrEqual, a, b);
  }
  internal_error("unknown binary operator");
}

/// Its own does not broadcast as NumPy does.
Id write(const Step& step, const Where& /*op*/) {
  if (!is_float_or_int32(step.result())) step.refuse(" on 8-bit integers");
  Writer& w = step.w;
  const Shape& shape = step.result().shape;
  const Id condition = w.cast(repeated(w, as_floats(step, 0), shape), DType::kBool);
  return w.add(Operator::Where, {condition, repeated(w, step.in(1), shape), repeated(w, step.in(2), shape)},
               step.plain());
}

Id write(const Step& step, const Cast& op) {
  Writer& w = step.w;
  if (!is_float_or_int32(step.result())) step.refuse(" to this type");
  if (op.to == DType::kBool) {
    return arithmetic(w, Operator::Sub, w.ints({1}), compare(w, Operator::Equal, as_floats(step, 0), w.scalar(0)));
  }
  if (held_type(step.type(0)).dtype == step.plain().dtype) return step.in(0);
  return w.cast(as_floats(step, 0), step.plain().dtype);
}

Id write(const Step& step, const Convert& /*op*/) { return step.stored(0); }

/// From a uint8 tensor to the real values of its levels.
Id write(const Step& step, const Reinterpret& op) {
  if (op.to != DType::kFloat32) step.refuse(" to integers");
  Writer& w = step.w;
  const Encoding& encoding = step.result().encoding;
  const Id levels = as_floats(step, 0);
  const Id steps = arithmetic(w, Operator::Sub, levels, w.scalar(static_cast<float>(encoding.zero_point)));
  return arithmetic(w, Operator::Mul, steps, w.scalar(encoding.scale()));
}

}  // namespace omf::ms
