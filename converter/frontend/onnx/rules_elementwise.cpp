#include "converter/frontend/onnx/rules.h"

namespace omf {
namespace {

using N = const SourceNode&;

using B = BinaryKind;
using U = UnaryKind;

ImportRule unary(const char* op_type, UnaryKind kind) {
  return {op_type, 1, [kind](Builder& b, const SourceNode& node) { return b.unary(kind, node[0]); }};
}

ImportRule binary(const char* op_type, BinaryKind kind) {
  return {op_type, 2, [kind](Builder& b, const SourceNode& node) { return b.binary(kind, node[0], node[1]); }};
}

/// For a comparison that the core has only with its operands swapped.
ImportRule mirrored(const char* op_type, BinaryKind kind) {
  return {op_type, 2, [kind](Builder& b, const SourceNode& node) { return b.binary(kind, node[1], node[0]); }};
}

ValueId with_scalar(Builder& b, BinaryKind kind, ValueId x, float value) {
  return b.binary(kind, x, b.scalar(value, b.type(x).dtype));
}

ValueId fold_inputs(Builder& b, const SourceNode& node, BinaryKind kind) {
  ValueId result = node[0];
  for (size_t index = 1; index < node.inputs.size(); ++index) result = b.binary(kind, result, node[index]);
  return result;
}

ImportRule variadic(const char* op_type, BinaryKind kind) {
  return {op_type, kAnyNumber, [kind](Builder& b, const SourceNode& node) { return fold_inputs(b, node, kind); }};
}

ValueId negate(Builder& b, ValueId x) {
  return b.type(x).is_real() ? b.unary(U::kNeg, x) : b.binary(B::kSub, b.scalar(0, b.type(x).dtype), x);
}

ValueId absolute(Builder& b, const SourceNode& node) {
  const ValueId x = node[0];
  if (b.type(x).is_real()) return b.unary(U::kAbs, x);
  return b.type(x).dtype == DType::kUint8 ? x : b.binary(B::kMax, x, negate(b, x));
}

ValueId sign(Builder& b, const SourceNode& node) {
  return b.type(node[0]).is_real() ? b.unary(U::kSign, node[0])
                                   : with_scalar(b, B::kMin, with_scalar(b, B::kMax, node[0], -1), 1);
}

ValueId clip(Builder& b, const SourceNode& node) {
  if (node.opset < 11) return b.unary(U::kClip, node[0], node.real("min", -kInfinity), node.real("max", kInfinity));
  // Constant float bounds become one Clip when the graph is simplified.
  const ValueId raised = node.has(1) ? b.binary(B::kMax, node[0], b.reshape(node[1], {})) : node[0];
  return node.has(2) ? b.binary(B::kMin, raised, b.reshape(node[2], {})) : raised;
}

ValueId power(Builder& b, const SourceNode& node) {
  const DType base = b.type(node[0]).dtype;
  const DType common = b.type(node[0]).is_real() || b.type(node[1]).is_real() ? DType::kFloat32 : DType::kInt64;
  const ValueId widened_base = b.cast(node[0], common);
  return b.cast(b.binary(B::kPow, widened_base, b.cast(node[1], common)), base);
}

/// A cast to float16 rounds to it, and goes on in float32.
ValueId cast_to(ImportBuilder& b, ValueId x, DType dtype) {
  const ValueId result = dtype == DType::kFloat32 ? b.to_float(x) : b.cast(x, dtype);
  return dtype == DType::kFloat16 ? b.cast(result, DType::kFloat32) : result;
}

ValueId cast(ImportBuilder& b, const SourceNode& node) {
  // These two concern 8-bit floats.
  node.ignore("saturate");
  node.ignore("round_mode");
  if (node.narrow_types.contains(1)) dtype_from_onnx(node.narrow_types.at(1));  // Refuses it by name.
  return cast_to(b, node[0],
                 node.op_type == "Cast" ? dtype_from_onnx(node.required<int64_t>("to")) : b.type(node[1]).dtype);
}

Results dropout(Builder& b, const SourceNode& node) {
  node.ignore("ratio");
  node.ignore("seed");
  const bool is_training = node.has(2) && node.constant_int(2) != 0;
  const auto drops_nothing = [&] { return node.has(1) && node.constant_float(1) == 0; };
  if (is_training && !drops_nothing()) {
    unsupported("training mode is random; export the model in evaluation mode");
  }
  if (!node.wants(1)) return node[0];
  const ValueId kept = b.scalar(1, node.opset < 10 ? DType::kFloat32 : DType::kBool);
  return {{node[0], b.broadcast(kept, b.shape(node[0]))}};
}

ValueId is_infinite(Builder& b, const SourceNode& node) {
  // Nothing equals NaN, which turns off the test for a sign that is not wanted.
  const auto equals = [&](const char* wanted, float infinity) {
    return with_scalar(b, B::kEqual, node[0], node.integer(wanted, 1) != 0 ? infinity : NAN);
  };
  const ValueId positive = equals("detect_positive", kInfinity);
  return b.binary(B::kMax, positive, equals("detect_negative", -kInfinity));
}

ValueId logical_not(Builder& b, ValueId x) { return with_scalar(b, B::kEqual, x, 0); }

ValueId not_equal(Builder& b, ValueId x, ValueId y) { return logical_not(b, b.binary(B::kEqual, x, y)); }

ValueId mean_of_inputs(Builder& b, const SourceNode& node) {
  return with_scalar(b, B::kDiv, fold_inputs(b, node, B::kAdd), static_cast<float>(node.inputs.size()));
}

ValueId where(Builder& b, const SourceNode& node) { return b.add(Where{}, {node[0], node[1], node[2]}); }

}  // namespace

ImportRules elementwise_rules() {
  return {
      unary("Acos", U::kAcos),
      unary("Acosh", U::kAcosh),
      unary("Asin", U::kAsin),
      unary("Asinh", U::kAsinh),
      unary("Atan", U::kAtan),
      unary("Atanh", U::kAtanh),
      unary("Ceil", U::kCeil),
      unary("Cos", U::kCos),
      unary("Cosh", U::kCosh),
      unary("Erf", U::kErf),
      unary("Exp", U::kExp),
      unary("Floor", U::kFloor),
      unary("Log", U::kLog),
      unary("Reciprocal", U::kReciprocal),
      unary("Round", U::kRound),
      unary("Sin", U::kSin),
      unary("Sinh", U::kSinh),
      unary("Sqrt", U::kSqrt),
      unary("Tan", U::kTan),
      binary("Add", B::kAdd),
      binary("Sub", B::kSub),
      binary("Mul", B::kMul),
      binary("Div", B::kDiv),
      binary("And", B::kMin),
      binary("Or", B::kMax),
      binary("Equal", B::kEqual),
      binary("Less", B::kLess),
      binary("LessOrEqual", B::kLessOrEqual),
      mirrored("Greater", B::kLess),
      mirrored("GreaterOrEqual", B::kLessOrEqual),
      variadic("Max", B::kMax),
      variadic("Min", B::kMin),
      variadic("Sum", B::kAdd),
      {"Abs", 1, absolute},
      {"Cast", 1, cast, "", 6},
      {"CastLike", 2, cast},
      {"Clip", 3, clip},
      {"Dropout", 3, dropout, "Not in training mode", 7},
      {"Identity", 1, [](Builder&, N node) { return node.has(0) ? node.inputs[0] : node[0]; }},  // Also of a sequence.
      {"IsInf", 1, is_infinite},
      {"IsNaN", 1, [](Builder& b, N node) { return not_equal(b, node[0], node[0]); }},
      {"Mean", kAnyNumber, mean_of_inputs},
      {"Mod", 2, [](Builder& b, N node) { return b.binary(node.flag("fmod") ? B::kFmod : B::kMod, node[0], node[1]); }},
      {"Neg", 1, [](Builder& b, N node) { return negate(b, node[0]); }},
      {"Not", 1, [](Builder& b, N node) { return logical_not(b, node[0]); }},
      {"Pow", 2, power},
      {"Sign", 1, sign},
      {"Where", 3, where},
      {"Xor", 2, [](Builder& b, N node) { return not_equal(b, node[0], node[1]); }},
  };
}

}  // namespace omf
