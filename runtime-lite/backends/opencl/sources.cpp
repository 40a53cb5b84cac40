// The text of the programs. It is made from our own files and from enums, never from anything else in a container.

#include <array>

#include "runtime-lite/backends/opencl/launch.h"

namespace omf::opencl {
namespace {

constexpr std::array kSharedFiles{
#include "opencl_shared.inc"
};
constexpr std::array kKernelFiles{
#include "opencl_kernels.inc"
};

}  // namespace

std::string kernel_source(KernelFile file, const std::string& definitions) {
  std::string source = definitions;
  for (const char* shared : kSharedFiles) source += shared;
  return source + kKernelFiles.at(static_cast<size_t>(file));
}

std::string define(const char* name, const std::string& value) { return cat("#define ", name, " ", value, "\n"); }

std::string activation_formula(UnaryKind kind) {
  switch (kind) {
    case UnaryKind::kIdentity:
      return "x";
    case UnaryKind::kClip:
      return "fmin(fmax(x, alpha), beta)";
    case UnaryKind::kLeakyRelu:
      return "select(x, alpha * x, x < 0.0f)";
    case UnaryKind::kHardSigmoid:
      return "clamp(alpha * x + beta, 0.0f, 1.0f)";
    case UnaryKind::kHardSwish:
      return "x * clamp(x / 6.0f + 0.5f, 0.0f, 1.0f)";
    case UnaryKind::kSigmoid:
      return "1.0f / (1.0f + exp(-x))";
    case UnaryKind::kSilu:
      return "x / (1.0f + exp(-x))";
    case UnaryKind::kTanh:
      return "tanh(x)";
    case UnaryKind::kGelu:
      return "0.5f * x * (1.0f + erf(x * M_SQRT1_2_F))";
    case UnaryKind::kGeluTanh:
      return "0.5f * x * (1.0f + tanh(M_2_SQRTPI_F * M_SQRT1_2_F * (x + 0.044715f * x * x * x)))";
    case UnaryKind::kExp:
      return "exp(x)";
    case UnaryKind::kSqrt:
      return "sqrt(x)";
    case UnaryKind::kReciprocal:
      return "1.0f / x";
    case UnaryKind::kNeg:
      return "-x";
    case UnaryKind::kAbs:
      return "fabs(x)";
    default:
      unsupported("the GPU has no kernel for ", name_of(kind));
  }
}

std::string combination_formula(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::kAdd:
      return "x + y";
    case BinaryKind::kSub:
      return "x - y";
    case BinaryKind::kMul:
      return "x * y";
    case BinaryKind::kDiv:
      return "x / y";
    case BinaryKind::kMin:
      return "fmin(x, y)";
    case BinaryKind::kMax:
      return "fmax(x, y)";
    case BinaryKind::kPRelu:
      return "select(x, x * y, x < 0.0f)";
    default:
      unsupported("the GPU has no kernel for ", name_of(kind));
  }
}

}  // namespace omf::opencl
