#include <cmath>
#include <numbers>

#include "converter/frontend/tflite/rules.h"

namespace omf::tflite {
namespace {

using B = BinaryKind;
using U = UnaryKind;
using FindFused = const schema::Fused* (schema::Operator::*)() const;

ValueId with_scalar(Builder& b, BinaryKind kind, ValueId x, float value) {
  return b.binary(kind, x, b.scalar(value, b.type(x).dtype));
}

ValueId clipped(Builder& b, ValueId x, float lowest, float highest) {
  if (b.type(x).is_real()) return b.unary(U::kClip, x, lowest, highest);
  return with_scalar(b, B::kMin, with_scalar(b, B::kMax, x, lowest), highest);
}

ImportRule unary(const char* name, UnaryKind kind, float alpha = 0) {
  return {name, [=](Builder& b, const SourceOperator& op) { return b.unary(kind, op[0], alpha); }};
}

ImportRule clip(const char* name, float lowest, float highest) {
  return {name, [=](Builder& b, const SourceOperator& op) { return clipped(b, op[0], lowest, highest); }};
}

/// The operands are read in a fixed order, since that decides the numbers of their values.
ValueId combine(Builder& b, BinaryKind kind, const SourceOperator& op, size_t left = 0, size_t right = 1) {
  const ValueId first = op[left];
  return b.binary(kind, first, op[right]);
}

ImportRule binary(const char* name, BinaryKind kind) {
  return {name, [=](Builder& b, const SourceOperator& op) { return combine(b, kind, op); }};
}

/// For a comparison that the core has only with its operands swapped.
ImportRule mirrored(const char* name, BinaryKind kind) {
  return {name, [=](Builder& b, const SourceOperator& op) { return combine(b, kind, op, 1, 0); }};
}

ImportRule arithmetic(const char* name, BinaryKind kind, FindFused options) {
  return {name, [=](Builder& b, const SourceOperator& op) {
            return activated(b, combine(b, kind, op), op.options(options).activation());
          }};
}

ValueId squared(Builder& b, ValueId x) { return b.binary(B::kMul, x, x); }
ValueId logical_not(Builder& b, ValueId x) { return with_scalar(b, B::kEqual, x, 0); }
ValueId negated(Builder& b, ValueId x) {
  return b.type(x).is_real() ? b.unary(U::kNeg, x) : with_scalar(b, B::kMul, x, -1);
}

ValueId absolute(Builder& b, const SourceOperator& op) {
  const ValueId x = op[0];
  return b.type(x).is_real() ? b.unary(U::kAbs, x) : b.binary(B::kMax, x, negated(b, x));
}

ValueId sign(Builder& b, const SourceOperator& op) {
  const ValueId x = op[0];
  return b.type(x).is_real() ? b.unary(U::kSign, x) : clipped(b, x, -1, 1);
}

ValueId floor_divide(Builder& b, const SourceOperator& op) {
  const ValueId x = op[0];
  const ValueId divisor = op[1];
  if (b.type(x).is_real()) return b.unary(U::kFloor, b.binary(B::kDiv, x, divisor));
  return b.binary(B::kDiv, b.binary(B::kSub, x, b.binary(B::kMod, x, divisor)), divisor);
}

ValueId sum_of_inputs(Builder& b, const SourceOperator& op) {
  ValueId sum = op[0];
  for (size_t input = 1; input < op.inputs.size(); ++input) sum = b.binary(B::kAdd, sum, op[input]);
  return sum;
}

/// The angle of the point (x, y): atan(y / x), turned by half a circle on the left side.
ValueId angle(Builder& b, const SourceOperator& op) {
  constexpr float kPi = std::numbers::pi_v<float>;
  const ValueId y = op[0];
  const ValueId x = op[1];
  // The reciprocal tells -0 from 0.
  const auto is_negative = [&](ValueId v) { return with_scalar(b, B::kLess, b.unary(U::kReciprocal, v), 0); };
  const ValueId slope = b.add(Where{}, {with_scalar(b, B::kEqual, y, 0), y, b.binary(B::kDiv, y, x)});
  const ValueId half_turn = b.add(Where{}, {is_negative(y), b.scalar(-kPi), b.scalar(kPi)});
  const ValueId turn = b.add(Where{}, {is_negative(x), half_turn, b.scalar(0)});
  return b.binary(B::kAdd, b.unary(U::kAtan, slope), turn);
}

/// It converts what a quantized tensor stores, and pays no heed to scales.
ValueId cast(Builder& b, const SourceOperator& op) {
  const ValueId x = is_quantized(op.tensor(0)) ? levels_of(b, op[0], op.tensor(0)) : op[0];
  const schema::Tensor& result = *op.output_tensors.front();
  if (result.type() == schema::ElementType::Float16) return b.cast(b.cast(x, DType::kFloat16), DType::kFloat32);
  return b.cast(x, is_quantized(result) ? DType::kInt32 : computed_dtype(result));
}

/// Rounds to the levels of a range, which is first moved so that zero is one of them.
ValueId fake_quantize(Builder& b, const SourceOperator& op) {
  const auto& options = op.options(&schema::Operator::options_as_FakeQuant);
  require(options.bits() >= 2 && options.bits() <= 16 && options.lowest() < options.highest(), "the range is invalid");
  const auto steps = static_cast<float>((1 << options.bits()) - (options.narrow_range() ? 2 : 1));
  const float scale = (options.highest() - options.lowest()) / steps;
  const float zero_point = std::round(std::clamp(-options.lowest() / scale, 0.0F, steps));
  const ValueId position = with_scalar(b, B::kAdd, with_scalar(b, B::kDiv, op[0], scale), zero_point + 0.5F);
  const ValueId level = clipped(b, b.unary(U::kFloor, position), 0, steps);
  return with_scalar(b, B::kMul, with_scalar(b, B::kSub, level, zero_point), scale);
}

/// A condition with one axis chooses whole rows.
ValueId select_rows(Builder& b, const SourceOperator& op) {
  Shape shape = op.shape(0);
  if (shape.size() == 1) shape.resize(std::max<size_t>(op.shape(1).size(), 1), 1);
  return b.add(Where{}, {b.reshape(op[0], shape), op[1], op[2]});
}

ValueId gelu(Builder& b, const SourceOperator& op) {
  return b.unary(op.options(&schema::Operator::options_as_Gelu).approximate() ? U::kGeluTanh : U::kGelu, op[0]);
}

ValueId leaky_relu(Builder& b, const SourceOperator& op) {
  return b.unary(U::kLeakyRelu, op[0], op.options(&schema::Operator::options_as_LeakyRelu).alpha());
}

/// Slopes come as [1, 1, channels]. As a plain list they can join the layer before them.
ValueId parametric_relu(Builder& b, const SourceOperator& op) {
  const ValueId x = op[0];
  const ValueId slopes = op[1];
  const TensorType& type = b.type(slopes);
  const bool is_per_channel = type.elements() == type.channels() && type.rank() <= b.rank(x) && type.rank() > 1;
  return b.binary(B::kPRelu, x, is_per_channel ? b.reshape(slopes, {type.channels()}) : slopes);
}

}  // namespace

ValueId activated(Builder& b, ValueId x, schema::Activation activation) {
  switch (activation) {
    case schema::Activation::None:
      return x;
    case schema::Activation::Relu:
      return clipped(b, x, 0, kInfinity);
    case schema::Activation::ReluMinus1To1:
      return clipped(b, x, -1, 1);
    case schema::Activation::Relu6:
      return clipped(b, x, 0, 6);
    case schema::Activation::Tanh:
      return b.unary(U::kTanh, x);
  }
  unsupported("the fused activation ", static_cast<int>(activation), " is not supported");
}

ImportRules elementwise_rules() {
  using Source = const SourceOperator&;
  return {
      unary("CEIL", U::kCeil),
      unary("COS", U::kCos),
      unary("ELU", U::kElu, 1),
      unary("EXP", U::kExp),
      unary("FLOOR", U::kFloor),
      unary("HARD_SWISH", U::kHardSwish),
      unary("LOG", U::kLog),
      unary("LOGISTIC", U::kSigmoid),
      unary("ROUND", U::kRound),
      unary("SIN", U::kSin),
      unary("SQRT", U::kSqrt),
      unary("TANH", U::kTanh),
      clip("RELU", 0, kInfinity),
      clip("RELU6", 0, 6),
      clip("RELU_0_TO_1", 0, 1),
      clip("RELU_N1_TO_1", -1, 1),
      arithmetic("ADD", B::kAdd, &schema::Operator::options_as_Add),
      arithmetic("DIV", B::kDiv, &schema::Operator::options_as_Div),
      arithmetic("MUL", B::kMul, &schema::Operator::options_as_Mul),
      arithmetic("SUB", B::kSub, &schema::Operator::options_as_Sub),
      binary("EQUAL", B::kEqual),
      binary("FLOOR_MOD", B::kMod),
      binary("LESS", B::kLess),
      binary("LESS_EQUAL", B::kLessOrEqual),
      binary("LOGICAL_AND", B::kMin),
      binary("LOGICAL_OR", B::kMax),
      binary("MAXIMUM", B::kMax),
      binary("MINIMUM", B::kMin),
      binary("POW", B::kPow),
      mirrored("GREATER", B::kLess),
      mirrored("GREATER_EQUAL", B::kLessOrEqual),
      {"ABS", absolute},
      {"ADD_N", sum_of_inputs},
      {"ATAN2", angle},
      {"CAST", cast},
      // These two keep the real values. The result's type does the rest.
      {"DEQUANTIZE", [](Builder&, Source op) { return op[0]; }},
      {"QUANTIZE", [](Builder&, Source op) { return op[0]; }},
      {"FAKE_QUANT", fake_quantize},
      {"FLOOR_DIV", floor_divide},
      {"GELU", gelu},
      {"LEAKY_RELU", leaky_relu},
      {"LOGICAL_NOT", [](Builder& b, Source op) { return logical_not(b, op[0]); }},
      {"NEG", [](Builder& b, Source op) { return negated(b, op[0]); }},
      {"NOT_EQUAL", [](Builder& b, Source op) { return logical_not(b, combine(b, B::kEqual, op)); }},
      {"PRELU", parametric_relu},
      {"RSQRT", [](Builder& b, Source op) { return b.unary(U::kReciprocal, b.unary(U::kSqrt, op[0])); }},
      {"SELECT", select_rows},
      {"SELECT_V2",
       [](Builder& b, Source op) {
         return b.add(Where{}, {op[0], op[1], op[2]});
       }},
      {"SIGN", sign},
      {"SQUARE", [](Builder& b, Source op) { return squared(b, op[0]); }},
      {"SQUARED_DIFFERENCE", [](Builder& b, Source op) { return squared(b, combine(b, B::kSub, op)); }},
  };
}

}  // namespace omf::tflite
