#include "helpers/naive.h"

#include <cmath>

#include "helpers/tensors.h"

namespace omf::test::naive {
namespace {

/// The input position that an output reads through a tap, or -1.
int64_t source(const Window& window, bool transposed, int64_t output, int64_t tap, int64_t inputs) {
  int64_t at = output * window.stride + tap * window.dilation - window.pad_before;
  if (transposed) {
    const int64_t stretched = output + window.pad_before - tap * window.dilation;
    at = stretched % window.stride == 0 ? stretched / window.stride : -1;
  }
  return at >= 0 && at < inputs ? at : -1;
}

std::vector<float> bias_values(const std::vector<Tensor>& operands) {
  const Tensor& bias = operands[Layer::kBias];
  if (!bias.type().encoding.is_accumulator()) return bias.to_floats();
  std::vector<float> values(bias.data<int32_t>(), bias.data<int32_t>() + bias.elements());
  for (int64_t c = 0; c < bias.elements(); ++c) {
    values[c] *= operands[Layer::kInput].type().encoding.scale() * operands[Layer::kWeights].type().encoding.scale(c);
  }
  return values;
}

/// To 11 bits, or to a multiple of the smallest subnormal; ties to even.
double nearest_half(double value) {
  if (value == 0 || !std::isfinite(value)) return value;
  const double unit = std::ldexp(1, std::max(std::ilogb(value), -14) - 10);
  const double rounded = std::nearbyint(value / unit) * unit;
  return std::fabs(rounded) > 65504 ? value * HUGE_VAL : rounded;
}

}  // namespace

float half_product(const float* a, const float* b, int64_t depth, float bias) {
  constexpr int64_t kRun = 128;
  for (int64_t first = 0; first < depth; first += kRun) {
    double sum = 0;
    for (int64_t k = first; k < std::min(depth, first + kRun); ++k) sum = nearest_half(sum + nearest_half(a[k]) * b[k]);
    bias += static_cast<float>(sum);
  }
  return bias;
}

double activate(const Activation& function, double x) {
  const double alpha = function.alpha;
  const double beta = function.beta;
  const auto clip = [](double value, double low, double high) { return std::min(std::max(value, low), high); };
  switch (function.kind) {
    case UnaryKind::kIdentity:
      return x;
    case UnaryKind::kClip:
      return clip(x, alpha, beta);
    case UnaryKind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case UnaryKind::kHardSigmoid:
      return clip(alpha * x + beta, 0, 1);
    case UnaryKind::kHardSwish:
      return x * clip(x + 3, 0, 6) / 6;
    case UnaryKind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case UnaryKind::kSilu:
      return x / (1 + std::exp(-x));
    case UnaryKind::kTanh:
      return std::tanh(x);
    case UnaryKind::kGelu:
      return x * std::erfc(-x / M_SQRT2) / 2;
    case UnaryKind::kGeluTanh:
      return x * (1 + std::tanh(std::sqrt(M_2_PI) * (x + 0.044715 * x * x * x))) / 2;
    case UnaryKind::kErf:
      return std::erf(x);
    case UnaryKind::kExp:
      return std::exp(x);
    case UnaryKind::kSqrt:
      return std::sqrt(x);
    case UnaryKind::kReciprocal:
      return 1 / x;
    case UnaryKind::kNeg:
      return -x;
    case UnaryKind::kAbs:
      return std::fabs(x);
    case UnaryKind::kElu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case UnaryKind::kSoftplus:
      return x > 50 ? x : std::log(1 + std::exp(x));
    case UnaryKind::kLog:
      return std::log(x);
    case UnaryKind::kSin:
      return std::sin(x);
    case UnaryKind::kCos:
      return std::cos(x);
    case UnaryKind::kFloor:
      return std::floor(x);
    case UnaryKind::kCeil:
      return std::ceil(x);
    case UnaryKind::kRound:
      return x - std::remainder(x, 1);
    case UnaryKind::kSign:
      return x > 0 ? 1 : x < 0 ? -1 : x;
    case UnaryKind::kTan:
      return std::tan(x);
    case UnaryKind::kAsin:
      return std::asin(x);
    case UnaryKind::kAcos:
      return std::acos(x);
    case UnaryKind::kAtan:
      return std::atan(x);
    case UnaryKind::kSinh:
      return std::sinh(x);
    case UnaryKind::kCosh:
      return std::cosh(x);
    case UnaryKind::kAsinh:
      return std::asinh(x);
    case UnaryKind::kAcosh:
      return std::acosh(x);
    case UnaryKind::kAtanh:
      return std::atanh(x);
  }
  return NAN;
}

double combine(BinaryKind kind, double a, double b) {
  switch (kind) {
    case BinaryKind::kAdd:
      return a + b;
    case BinaryKind::kSub:
      return a - b;
    case BinaryKind::kMul:
      return a * b;
    case BinaryKind::kDiv:
      return a / b;
    case BinaryKind::kMin:
      return std::min(a, b);
    case BinaryKind::kMax:
      return std::max(a, b);
    case BinaryKind::kPRelu:
      return a < 0 ? a * b : a;
    case BinaryKind::kPow:
      return std::pow(a, b);
    case BinaryKind::kMod:
      return a - b * std::floor(a / b);
    case BinaryKind::kFmod:
      return a - b * std::trunc(a / b);
    case BinaryKind::kEqual:
      return a == b ? 1 : 0;
    case BinaryKind::kLess:
      return a < b ? 1 : 0;
    case BinaryKind::kLessOrEqual:
      return a <= b ? 1 : 0;
  }
  return NAN;
}

Tensor layer(const Op& op, std::vector<Tensor> operands) {
  operands.resize(Layer::kOperandCount);
  std::vector<const TensorType*> types;
  std::vector<std::vector<float>> values;
  for (const Tensor& operand : operands) {
    types.push_back(operand ? &operand.type() : nullptr);
    values.push_back(values.size() == Layer::kBias ? bias_values(operands)
                     : operand                     ? operand.to_floats()
                                                   : std::vector<float>());
  }
  const LayerGeometry g = layer_geometry(op, Operands(types));
  const Shape shape{g.batch, g.out_height, g.out_width, g.out_channels};
  const auto element = [&](const Shape& at) {
    const int64_t c = at[3];
    const auto optional = [&](Layer::Operand which, int64_t index, float fallback) {
      return operands[which] ? values[which][index] : fallback;
    };
    double sum = values[Layer::kBias][c];
    for (int64_t tap = 0; tap < g.taps(); ++tap) {
      const int64_t y = source(g.rows, g.transposed, at[1], tap / g.cols.size, g.in_height);
      const int64_t x = source(g.cols, g.transposed, at[2], tap % g.cols.size, g.in_width);
      const int64_t first =
          ((at[0] * g.in_height + y) * g.in_width + x) * g.in_channels + c / g.group_outputs() * g.group_inputs();
      for (int64_t i = 0; y >= 0 && x >= 0 && i < g.group_inputs(); ++i) {
        sum += double{values[Layer::kInput][first + i]} *
               values[Layer::kWeights][(c * g.taps() + tap) * g.group_inputs() + i];
      }
    }
    Activation activation = as_layer(op)->activation;
    activation.alpha = optional(Layer::kSlope, c, activation.alpha);
    return activate(activation, sum + optional(Layer::kResidual, position(shape, at), 0)) *
               optional(Layer::kGain, c, 1) +
           optional(Layer::kShift, c, 0);
  };
  return tabulate(shape, element).reshaped(infer_types(op, Operands(types))[0].shape);
}

}  // namespace omf::test::naive
