#include <algorithm>
#include <array>
#include <cmath>

#include "converter/export/formats.h"
#include "converter/export/tflite_step.h"
#include "runtime-lite/unfuse.h"

namespace omf::litert {
namespace {

Options arithmetic_options(Writer& w, Builtin code, const Activation& activation) {
  const std::map<Builtin, schema::Options> kinds{{Builtin::ADD, schema::Options::Add},
                                                 {Builtin::SUB, schema::Options::Sub},
                                                 {Builtin::MUL, schema::Options::Mul},
                                                 {Builtin::DIV, schema::Options::Div}};
  if (!kinds.contains(code)) return {};
  return {kinds.at(code), schema::CreateFused(w.buffer(), fused(activation)).Union()};
}

Id with_scalar(Writer& w, Builtin code, Id x, float value) { return combine(w, code, {x, w.scalar(value)}); }

Id clipped(Writer& w, Id x, float lowest, float highest) {
  if (lowest == 0 && highest == 6) return apply(w, Builtin::RELU6, x);
  if (lowest == 0) {
    x = apply(w, Builtin::RELU, x);
  } else if (lowest != -kInfinity) {
    x = with_scalar(w, Builtin::MAXIMUM, x, lowest);
  }
  return highest == kInfinity ? x : with_scalar(w, Builtin::MINIMUM, x, highest);
}

/// exp(-x), for the formulas below.
Id decay(Writer& w, Id x) { return apply(w, Builtin::EXP, apply(w, Builtin::NEG, x)); }

/// Formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7.
Id error_function(Writer& w, Id x) {
  constexpr float kSlope = 0.3275911F;
  constexpr std::array kFactors{-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
  constexpr float kHighestFactor = 1.061405429F;
  const Id grown = with_scalar(w, Builtin::ADD, with_scalar(w, Builtin::MUL, apply(w, Builtin::ABS, x), kSlope), 1);
  const Id t = combine(w, Builtin::DIV, {w.scalar(1), grown});
  Id sum = with_scalar(w, Builtin::MUL, t, kHighestFactor);
  for (const float factor : kFactors) sum = combine(w, Builtin::MUL, {with_scalar(w, Builtin::ADD, sum, factor), t});
  const Id tail = combine(w, Builtin::MUL, {sum, decay(w, apply(w, Builtin::SQUARE, x))});
  const Id magnitude = combine(w, Builtin::SUB, {w.scalar(1), tail});
  return combine(w, Builtin::MUL, {magnitude, apply(w, Builtin::SIGN, x)});
}

Id exponential_linear(Writer& w, Id x, float alpha) {
  if (alpha == 1) return apply(w, Builtin::ELU, x);
  const Id below = with_scalar(w, Builtin::MUL, apply(w, Builtin::ELU, clipped(w, x, -kInfinity, 0)), alpha);
  return combine(w, Builtin::ADD, {below, apply(w, Builtin::RELU, x)});
}

Id softplus(Writer& w, Id x) {
  const Id rest = apply(w, Builtin::LOG, with_scalar(w, Builtin::ADD, decay(w, apply(w, Builtin::ABS, x)), 1));
  return combine(w, Builtin::ADD, {rest, apply(w, Builtin::RELU, x)});
}

/// The functions that TFLite has as they are.
std::optional<Builtin> plain_function(UnaryKind kind) {
  static const std::map<UnaryKind, Builtin> kFunctions{
      {UnaryKind::kAbs, Builtin::ABS},     {UnaryKind::kCeil, Builtin::CEIL},
      {UnaryKind::kCos, Builtin::COS},     {UnaryKind::kExp, Builtin::EXP},
      {UnaryKind::kFloor, Builtin::FLOOR}, {UnaryKind::kHardSwish, Builtin::HARD_SWISH},
      {UnaryKind::kLog, Builtin::LOG},     {UnaryKind::kNeg, Builtin::NEG},
      {UnaryKind::kRound, Builtin::ROUND}, {UnaryKind::kSigmoid, Builtin::LOGISTIC},
      {UnaryKind::kSign, Builtin::SIGN},   {UnaryKind::kSin, Builtin::SIN},
      {UnaryKind::kSqrt, Builtin::SQRT},   {UnaryKind::kTanh, Builtin::TANH}};
  return kFunctions.contains(kind) ? std::optional(kFunctions.at(kind)) : std::nullopt;
}

Id leaky_relu(Writer& w, Id x, float slope, const FileType& result) {
  return w.add(Builtin::LEAKY_RELU, {x}, result,
               {schema::Options::LeakyRelu, schema::CreateLeakyRelu(w.buffer(), slope).Union()});
}

/// A function on int8, or kAbsent if there is no such kernel. Those of Sigmoid and Tanh fix the scale of their results.
Id integer_function(const Step& step, const Activation& function) {
  const FileType result = FileType::of(step.result());
  const auto add = [&](Builtin code) { return step.w.add(code, {step.stored(0)}, result); };
  const auto has_levels = [&](float scale, int32_t zero_point) {
    return result.scales.front() == scale && result.zero_point == zero_point;
  };
  if (as_fused(function) == FusedActivation::kRelu) return add(Builtin::RELU);
  if (as_fused(function) == FusedActivation::kRelu6) return add(Builtin::RELU6);
  if (function.kind == UnaryKind::kHardSwish) return add(Builtin::HARD_SWISH);
  if (function.kind == UnaryKind::kLeakyRelu) return leaky_relu(step.w, step.stored(0), function.alpha, result);
  if (function.kind == UnaryKind::kSigmoid && has_levels(1.0F / 256, INT8_MIN)) return add(Builtin::LOGISTIC);
  if (function.kind == UnaryKind::kTanh && has_levels(1.0F / 128, 0)) return add(Builtin::TANH);
  return kAbsent;
}

std::optional<Builtin> binary_code(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::kAdd:
      return Builtin::ADD;
    case BinaryKind::kSub:
      return Builtin::SUB;
    case BinaryKind::kMul:
      return Builtin::MUL;
    case BinaryKind::kDiv:
      return Builtin::DIV;
    case BinaryKind::kMin:
      return Builtin::MINIMUM;
    case BinaryKind::kMax:
      return Builtin::MAXIMUM;
    case BinaryKind::kPRelu:
      return Builtin::PRELU;
    case BinaryKind::kPow:
      return Builtin::POW;
    case BinaryKind::kMod:
      return Builtin::FLOOR_MOD;
    case BinaryKind::kEqual:
      return Builtin::EQUAL;
    case BinaryKind::kLess:
      return Builtin::LESS;
    case BinaryKind::kLessOrEqual:
      return Builtin::LESS_EQUAL;
    case BinaryKind::kFmod:
      return std::nullopt;
  }
  internal_error("unknown binary operator");
}

bool has_integer_kernel(const Step& step, BinaryKind kind) {
  if (!step.is_quantized()) return false;
  const Encoding& encoding = step.result().encoding;
  const bool shares_scale = step.type(0).encoding == encoding && step.type(1).encoding == encoding;
  if (kind == BinaryKind::kMin || kind == BinaryKind::kMax) return shares_scale;
  if (kind == BinaryKind::kMul) return true;
  // The sum is taken in fixed point, which has room for results on a grid that is this much finer than an operand's.
  constexpr float kMostRefinement = 256;
  const bool fits =
      std::max(step.type(0).encoding.scale(), step.type(1).encoding.scale()) < kMostRefinement * encoding.scale();
  return (kind == BinaryKind::kAdd || kind == BinaryKind::kSub) && fits;
}

}  // namespace

Id combine(Writer& w, Builtin code, const std::vector<Id>& operands, const std::optional<FileType>& result,
           const Activation& activation) {
  Shape shape;
  for (const Id operand : operands) shape = broadcast_shapes(shape, w.shape(operand));
  constexpr size_t kMostAxes = 4;  // What every one of LiteRT's kernels can broadcast.
  const Shape computed = shape.size() <= kMostAxes ? shape : Shape{product(shape)};
  std::vector<Id> inputs = operands;
  for (Id& input : inputs) {
    if (computed == shape) break;
    const int64_t elements = product(w.shape(input));
    const bool is_repeated = elements != 1 && elements != computed.front();
    if (is_repeated) input = w.add(Builtin::BROADCAST_TO, {input, w.ints(shape)}, w.type(input).with_shape(shape));
    input = w.reshape(input, {product(w.shape(input))});
  }
  const FileType type = result.value_or(w.type(operands.back())).with_shape(computed);
  return w.reshape(w.add(code, inputs, type, arithmetic_options(w, code, activation)), shape);
}

Id apply(Writer& w, Builtin code, Id x) { return w.add(code, {x}, w.type(x)); }

Id write(const Step& step, const Unary& op) {
  Writer& w = step.w;
  const Activation& function = op.function;
  if (function.is_identity()) return step.stored(0);
  if (const Id levels = step.is_quantized() ? integer_function(step, function) : kAbsent; levels != kAbsent)
    return levels;
  const Id x = step.in(0);
  if (const std::optional<Builtin> code = plain_function(function.kind)) return apply(w, *code, x);
  switch (function.kind) {
    case UnaryKind::kClip:
      return clipped(w, x, function.alpha, function.beta);
    case UnaryKind::kLeakyRelu:
      return leaky_relu(w, x, function.alpha, step.floats());
    case UnaryKind::kHardSigmoid:
      return clipped(w, with_scalar(w, Builtin::ADD, with_scalar(w, Builtin::MUL, x, function.alpha), function.beta), 0,
                     1);
    case UnaryKind::kSilu:
      return combine(w, Builtin::MUL, {x, apply(w, Builtin::LOGISTIC, x)});
    case UnaryKind::kGelu:
    case UnaryKind::kGeluTanh:
      return w.add(
          Builtin::GELU, {x}, step.floats(),
          {schema::Options::Gelu, schema::CreateGelu(w.buffer(), function.kind == UnaryKind::kGeluTanh).Union()});
    case UnaryKind::kErf:
      return error_function(w, x);
    case UnaryKind::kReciprocal:
      return combine(w, Builtin::DIV, {w.scalar(1), x});
    case UnaryKind::kElu:
      return exponential_linear(w, x, function.alpha);
    case UnaryKind::kSoftplus:
      return softplus(w, x);
    default:
      step.refuse();
  }
}

Id write(const Step& step, const Binary& op) {
  Writer& w = step.w;
  const std::optional<Builtin> code = binary_code(op.kind);
  if (!code) step.refuse();
  if (has_integer_kernel(step, op.kind)) {
    return combine(w, *code, {step.stored(0), step.stored(1)}, FileType::of(step.result()), op.activation);
  }
  DType dtype = step.type(0).dtype;
  if (!step.type(0).is_real()) {
    if (op.kind == BinaryKind::kPRelu) step.refuse(" on integers");
    // LiteRT would take 8 bits for levels, and has no division or power for 64.
    const bool has_wide_kernel = op.kind != BinaryKind::kDiv && op.kind != BinaryKind::kPow;
    if (dtype != DType::kInt64 || !has_wide_kernel) dtype = DType::kInt32;
  }
  const FileType result{.dtype = op.compares() ? DType::kBool : dtype};
  const Id combined = combine(w, *code, {w.cast(step.in(0), dtype), w.cast(step.in(1), dtype)}, result, op.activation);
  return w.cast(combined, step.result().dtype);
}

Id write(const Step& step, const Where& /*op*/) {
  return combine(step.w, Builtin::SELECT_V2, {step.in(0), step.in(1), step.in(2)});
}

Id write(const Step& step, const Cast& op) {
  Id x = step.in(0);
  // Ours saturates.
  if (step.type(0).is_real() && op.to == DType::kInt8) x = clipped(step.w, x, INT8_MIN, INT8_MAX);
  if (step.type(0).is_real() && op.to == DType::kUint8) x = clipped(step.w, x, 0, UINT8_MAX);
  return step.w.cast(x, op.to);
}

Id write(const Step& step, const Convert& /*op*/) { return step.stored(0); }

/// An int8 tensor is what we would write anyway. One of uint8 is a QUANTIZE away from it.
Id write(const Step& step, const Reinterpret& op) {
  const bool to_integers = op.to != DType::kFloat32;
  FileType levels = FileType::of(to_integers ? step.type(0) : step.result());
  if (levels.scales.empty()) step.refuse(" between integers");
  levels.dtype = to_integers ? op.to : step.type(0).dtype;
  if (levels.dtype == DType::kUint8) levels.zero_point += kInt8LevelShift;
  const Id x = step.stored(0);
  if (to_integers) return step.w.converted(x, levels);
  step.w.set_levels(x, levels.scales.front(), levels.zero_point);
  return x;
}

}  // namespace omf::litert
