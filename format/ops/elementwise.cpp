#include "format/ops/elementwise.h"

#include <array>

namespace omf {

namespace {

using Need = PrecisionNeed;

/// Whether a layer or a Binary can apply a function to its result.
enum class Fusion : uint8_t { kFusable, kAlone };

struct UnaryFacts {
  UnaryKind kind;
  const char* name;
  Fusion fusion;
  PrecisionNeed need;
};

constexpr std::array kUnaryFacts{
    UnaryFacts{UnaryKind::kIdentity, "Identity", Fusion::kFusable, Need::kHalf},
    UnaryFacts{UnaryKind::kClip, "Clip", Fusion::kFusable, Need::kEightBits},
    UnaryFacts{UnaryKind::kLeakyRelu, "LeakyRelu", Fusion::kFusable, Need::kHalf},
    UnaryFacts{UnaryKind::kHardSigmoid, "HardSigmoid", Fusion::kFusable, Need::kHalf},
    UnaryFacts{UnaryKind::kHardSwish, "HardSwish", Fusion::kFusable, Need::kHalf},
    UnaryFacts{UnaryKind::kSigmoid, "Sigmoid", Fusion::kFusable, Need::kHalf},
    UnaryFacts{UnaryKind::kSilu, "Silu", Fusion::kFusable, Need::kHalf},
    UnaryFacts{UnaryKind::kTanh, "Tanh", Fusion::kFusable, Need::kHalf},
    UnaryFacts{UnaryKind::kGelu, "Gelu", Fusion::kFusable, Need::kHalf},
    UnaryFacts{UnaryKind::kGeluTanh, "GeluTanh", Fusion::kFusable, Need::kHalf},
    UnaryFacts{UnaryKind::kErf, "Erf", Fusion::kAlone, Need::kHalf},
    UnaryFacts{UnaryKind::kExp, "Exp", Fusion::kAlone, Need::kHalf},
    UnaryFacts{UnaryKind::kSqrt, "Sqrt", Fusion::kAlone, Need::kTinyValues},
    UnaryFacts{UnaryKind::kReciprocal, "Reciprocal", Fusion::kAlone, Need::kTinyValues},
    UnaryFacts{UnaryKind::kNeg, "Neg", Fusion::kAlone, Need::kHalf},
    UnaryFacts{UnaryKind::kAbs, "Abs", Fusion::kAlone, Need::kHalf},
    UnaryFacts{UnaryKind::kElu, "Elu", Fusion::kAlone, Need::kHalf},
    UnaryFacts{UnaryKind::kSoftplus, "Softplus", Fusion::kAlone, Need::kHalf},
    UnaryFacts{UnaryKind::kLog, "Log", Fusion::kAlone, Need::kTinyValues},
    UnaryFacts{UnaryKind::kSin, "Sin", Fusion::kAlone, Need::kAllDigits},
    UnaryFacts{UnaryKind::kCos, "Cos", Fusion::kAlone, Need::kAllDigits},
    UnaryFacts{UnaryKind::kFloor, "Floor", Fusion::kAlone, Need::kAllDigits},
    UnaryFacts{UnaryKind::kCeil, "Ceil", Fusion::kAlone, Need::kAllDigits},
    UnaryFacts{UnaryKind::kRound, "Round", Fusion::kAlone, Need::kAllDigits},
    UnaryFacts{UnaryKind::kSign, "Sign", Fusion::kAlone, Need::kHalf},
    UnaryFacts{UnaryKind::kTan, "Tan", Fusion::kAlone, Need::kAllDigits},
    UnaryFacts{UnaryKind::kAsin, "Asin", Fusion::kAlone, Need::kAllDigits},
    UnaryFacts{UnaryKind::kAcos, "Acos", Fusion::kAlone, Need::kAllDigits},
    UnaryFacts{UnaryKind::kAtan, "Atan", Fusion::kAlone, Need::kHalf},
    UnaryFacts{UnaryKind::kSinh, "Sinh", Fusion::kAlone, Need::kHalf},
    UnaryFacts{UnaryKind::kCosh, "Cosh", Fusion::kAlone, Need::kHalf},
    UnaryFacts{UnaryKind::kAsinh, "Asinh", Fusion::kAlone, Need::kHalf},
    UnaryFacts{UnaryKind::kAcosh, "Acosh", Fusion::kAlone, Need::kAllDigits},
    UnaryFacts{UnaryKind::kAtanh, "Atanh", Fusion::kAlone, Need::kAllDigits},
};

enum class BinaryFamily : uint8_t { kCommutative, kOrdered, kComparison };

struct BinaryFacts {
  BinaryKind kind;
  const char* name;
  BinaryFamily family;
  PrecisionNeed first_need, second_need;
};

constexpr std::array kBinaryFacts{
    BinaryFacts{BinaryKind::kAdd, "Add", BinaryFamily::kCommutative, Need::kEightBits, Need::kEightBits},
    BinaryFacts{BinaryKind::kSub, "Sub", BinaryFamily::kOrdered, Need::kEightBits, Need::kEightBits},
    BinaryFacts{BinaryKind::kMul, "Mul", BinaryFamily::kCommutative, Need::kEightBits, Need::kEightBits},
    BinaryFacts{BinaryKind::kDiv, "Div", BinaryFamily::kOrdered, Need::kHalf, Need::kTinyValues},
    BinaryFacts{BinaryKind::kMin, "Min", BinaryFamily::kCommutative, Need::kHalf, Need::kHalf},
    BinaryFacts{BinaryKind::kMax, "Max", BinaryFamily::kCommutative, Need::kHalf, Need::kHalf},
    BinaryFacts{BinaryKind::kPRelu, "PRelu", BinaryFamily::kOrdered, Need::kHalf, Need::kHalf},
    BinaryFacts{BinaryKind::kPow, "Pow", BinaryFamily::kOrdered, Need::kTinyValues, Need::kHalf},
    BinaryFacts{BinaryKind::kMod, "Mod", BinaryFamily::kOrdered, Need::kAllDigits, Need::kAllDigits},
    BinaryFacts{BinaryKind::kFmod, "Fmod", BinaryFamily::kOrdered, Need::kAllDigits, Need::kAllDigits},
    BinaryFacts{BinaryKind::kEqual, "Equal", BinaryFamily::kComparison, Need::kHalf, Need::kHalf},
    BinaryFacts{BinaryKind::kLess, "Less", BinaryFamily::kComparison, Need::kHalf, Need::kHalf},
    BinaryFacts{BinaryKind::kLessOrEqual, "LessOrEqual", BinaryFamily::kComparison, Need::kHalf, Need::kHalf},
};

static_assert(has_a_row_per_kind(kUnaryFacts) && has_a_row_per_kind(kBinaryFacts));

const UnaryFacts& facts_of(UnaryKind kind) { return kUnaryFacts.at(static_cast<size_t>(kind)); }
const BinaryFacts& facts_of(BinaryKind kind) { return kBinaryFacts.at(static_cast<size_t>(kind)); }

}  // namespace

const char* name_of(UnaryKind kind) { return facts_of(kind).name; }
const char* name_of(BinaryKind kind) { return facts_of(kind).name; }
bool commutes(BinaryKind kind) { return facts_of(kind).family == BinaryFamily::kCommutative; }

bool Activation::fusable() const { return facts_of(kind).fusion == Fusion::kFusable; }

bool Activation::commutes_with_scaling() const {
  const auto fixed = [](float bound) { return bound == 0 || std::isinf(bound); };
  return is_identity() || kind == UnaryKind::kLeakyRelu || (kind == UnaryKind::kClip && fixed(alpha) && fixed(beta));
}

Types Unary::infer(const Operands& in) const {
  if (!in.only().is_real()) unsupported(name_of(function.kind), " is not defined on ", name_of(in[0].dtype));
  return {in[0].decoded()};
}

ValueRule Unary::value_rule(const Operands& /*in*/) const {
  if (function.is_identity()) return ValueRule::kCopied;
  return function.commutes_with_scaling() ? ValueRule::kHomogeneous : ValueRule::kComputed;
}

PrecisionNeed Unary::precision_need(size_t /*operand*/) const { return facts_of(function.kind).need; }

bool Binary::compares() const { return facts_of(kind).family == BinaryFamily::kComparison; }

PrecisionNeed Binary::precision_need(size_t operand) const {
  return operand == 0 ? facts_of(kind).first_need : facts_of(kind).second_need;
}

Types Binary::infer(const Operands& in) const {
  in.expect_at_most(2);
  const DType dtype = in[0].dtype;
  require(in[1].dtype == dtype, "operands have different types: ", name_of(dtype), " and ", name_of(in[1].dtype));
  require(dtype != DType::kFloat16, "float16 must be cast before arithmetic");
  require(activation.is_identity() || (activation.fusable() && in[0].is_real() && !compares()), "invalid activation");
  return {{compares() ? DType::kBool : dtype, broadcast_shapes(in[0].shape, in[1].shape)}};
}

Types Where::infer(const Operands& in) {
  in.expect_at_most(3);
  require(in[0].dtype == DType::kBool, "the condition must be bool");
  require(in[1].dtype == in[2].dtype, "the two choices have different types");
  return {{in[1].dtype, broadcast_shapes(in[0].shape, broadcast_shapes(in[1].shape, in[2].shape))}};
}

ValueRule Cast::value_rule(const Operands& in) const {
  return in[0].dtype == to ? ValueRule::kCopied : ValueRule::kComputed;
}

PrecisionNeed Cast::precision_need(size_t /*operand*/) const {
  const bool to_index = to == DType::kInt32 || to == DType::kInt64;
  return to_index ? PrecisionNeed::kAllDigits : PrecisionNeed::kHalf;
}

Types Convert::infer(const Operands& in) {
  in.expect_at_most(1);
  return {in.real(0).decoded()};
}

}  // namespace omf
