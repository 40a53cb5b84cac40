#include "format/ops/elementwise.h"

#include <array>

namespace omf {

const char* name_of(UnaryKind kind) {
  static constexpr std::array kNames{
      "Identity", "Clip", "LeakyRelu", "HardSigmoid", "HardSwish",  "Sigmoid", "Silu", "Tanh", "Gelu",
      "GeluTanh", "Erf",  "Exp",       "Sqrt",        "Reciprocal", "Neg",     "Abs",  "Elu",  "Softplus",
      "Log",      "Sin",  "Cos",       "Floor",       "Ceil",       "Round",   "Sign"};
  static_assert(kNames.size() == static_cast<size_t>(UnaryKind::kLast) + 1);
  return kNames.at(static_cast<size_t>(kind));
}

const char* name_of(BinaryKind kind) {
  static constexpr std::array kNames{"Add", "Sub", "Mul",  "Div",   "Min",  "Max",        "PRelu",
                                     "Pow", "Mod", "Fmod", "Equal", "Less", "LessOrEqual"};
  static_assert(kNames.size() == static_cast<size_t>(BinaryKind::kLast) + 1);
  return kNames.at(static_cast<size_t>(kind));
}

bool Activation::commutes_with_scaling() const {
  const auto fixed = [](float bound) { return bound == 0 || std::isinf(bound); };
  return is_identity() || kind == UnaryKind::kLeakyRelu || (kind == UnaryKind::kClip && fixed(alpha) && fixed(beta));
}

Types Unary::infer(const Operands& in) const {
  if (!in.only().is_real()) unsupported(name_of(function.kind), " is not defined on ", name_of(in[0].dtype));
  return {in[0].decoded()};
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

Types Convert::infer(const Operands& in) {
  in.expect_at_most(1);
  return {in.real(0).decoded()};
}

}  // namespace omf
