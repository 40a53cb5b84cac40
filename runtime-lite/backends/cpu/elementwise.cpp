// Elementwise operators work in blocks: operands are broadcast and widened to float or int64, combined, and narrowed.

#include <cmath>

#include "runtime-lite/backends/cpu/codec.h"
#include "runtime-lite/backends/cpu/kernel.h"
#include "runtime-lite/strided.h"

namespace omf {
namespace {

constexpr int64_t kBufferBytes = kBlock * sizeof(int64_t) + kSlackBytes;

/// An input, seen in the shape of the result.
class Operand {
 public:
  Operand(const KernelSetup& setup, size_t index)
      : view_(StridedView::broadcast(setup.input(index).shape, setup.result().shape)),
        codec_(setup.input(index), setup.simd),
        dtype_(setup.input(index).dtype),
        size_(setup.input(index).element_bytes()) {}

  int64_t period() const { return view_.period(); }

  const uint8_t* raw(const uint8_t* tensor, int64_t first, int64_t count, uint8_t* buffer) const {
    if (view_.dense()) return tensor + first * size_;
    view_.gather(tensor, size_, first, count, buffer);
    return buffer;
  }

  /// Uses two buffers.
  template <class T>
  const T* read(const uint8_t* tensor, int64_t first, int64_t count, uint8_t* buffers) const {
    const uint8_t* stored = raw(tensor, first, count, buffers);
    auto* widened = reinterpret_cast<T*>(buffers + kBufferBytes);
    if constexpr (std::is_same_v<T, float>) {
      return codec_.read(stored, 0, count, widened);
    } else {
      cast_elements(dtype_, stored, DType::kInt64, widened, count);
      return widened;
    }
  }

 private:
  StridedView view_;
  Codec codec_;
  DType dtype_;
  int64_t size_;
};

/// Calls work(first, count, scratch) for blocks that cover `elements`.
template <class Work>
void for_each_block(const Call& call, int64_t elements, Work&& work) {
  call.parallel(ceil_div(elements, kBlock), elements / 2, [&](int64_t begin, int64_t end, uint8_t* scratch) {
    for (int64_t first = begin * kBlock; first < end * kBlock; first += kBlock) {
      work(first, std::min(kBlock, elements - first), scratch);
    }
  });
}

/// A function of one number, or null if there is a vector routine for it.
using ScalarFunction = float (*)(float);

ScalarFunction scalar_function(UnaryKind kind) {
  switch (kind) {
    case UnaryKind::kSoftplus:
      return [](float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::fabs(x))); };
    case UnaryKind::kLog:
      return [](float x) { return std::log(x); };
    case UnaryKind::kSin:
      return [](float x) { return std::sin(x); };
    case UnaryKind::kCos:
      return [](float x) { return std::cos(x); };
    case UnaryKind::kFloor:
      return [](float x) { return std::floor(x); };
    case UnaryKind::kCeil:
      return [](float x) { return std::ceil(x); };
    case UnaryKind::kRound:
      return [](float x) { return std::nearbyint(x); };
    case UnaryKind::kSign:
      return [](float x) { return x == 0 || std::isnan(x) ? x : std::copysign(1.0F, x); };
    case UnaryKind::kTan:
      return [](float x) { return std::tan(x); };
    case UnaryKind::kAsin:
      return [](float x) { return std::asin(x); };
    case UnaryKind::kAcos:
      return [](float x) { return std::acos(x); };
    case UnaryKind::kAtan:
      return [](float x) { return std::atan(x); };
    case UnaryKind::kSinh:
      return [](float x) { return std::sinh(x); };
    case UnaryKind::kCosh:
      return [](float x) { return std::cosh(x); };
    case UnaryKind::kAsinh:
      return [](float x) { return std::asinh(x); };
    case UnaryKind::kAcosh:
      return [](float x) { return std::acosh(x); };
    case UnaryKind::kAtanh:
      return [](float x) { return std::atanh(x); };
    case UnaryKind::kIdentity:
    case UnaryKind::kClip:
    case UnaryKind::kLeakyRelu:
    case UnaryKind::kHardSigmoid:
    case UnaryKind::kHardSwish:
    case UnaryKind::kSigmoid:
    case UnaryKind::kSilu:
    case UnaryKind::kTanh:
    case UnaryKind::kGelu:
    case UnaryKind::kGeluTanh:
    case UnaryKind::kErf:
    case UnaryKind::kExp:
    case UnaryKind::kSqrt:
    case UnaryKind::kReciprocal:
    case UnaryKind::kNeg:
    case UnaryKind::kAbs:
    case UnaryKind::kElu:
      return nullptr;
  }
  internal_error("unknown function");
}

void apply_unary(const simd::Routines& simd, const Activation& function, const float* in, float* out, int64_t count) {
  if (const ScalarFunction scalar = scalar_function(function.kind)) {
    std::transform(in, in + count, out, scalar);
  } else {
    simd.unary(function, in, out, count);
  }
}

template <class T>
T with_sign_of_divisor(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

void apply_binary(const simd::Routines& simd, BinaryKind kind, const float* a, const float* b, float* out,
                  int64_t count) {
  const auto each = [&](auto function) { std::transform(a, a + count, b, out, function); };
  switch (kind) {
    case BinaryKind::kPow:
      return each([](float x, float y) { return std::pow(x, y); });
    case BinaryKind::kMod:
      return each([](float x, float y) { return with_sign_of_divisor(std::fmod(x, y), y); });
    case BinaryKind::kFmod:
      return each([](float x, float y) { return std::fmod(x, y); });
    case BinaryKind::kAdd:
    case BinaryKind::kSub:
    case BinaryKind::kMul:
    case BinaryKind::kDiv:
    case BinaryKind::kMin:
    case BinaryKind::kMax:
    case BinaryKind::kPRelu:
      return simd.binary(kind, a, b, out, count);
    case BinaryKind::kEqual:
    case BinaryKind::kLess:
    case BinaryKind::kLessOrEqual:
      break;  // Comparisons have kernels of their own.
  }
}

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent < 0 ? exponent & 1 : exponent; bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return static_cast<int64_t>(result);
}

/// Overflow wraps around, and dividing by zero gives zero.
int64_t scalar_binary(BinaryKind kind, int64_t a, int64_t b) {
  const auto wrapping = static_cast<uint64_t>(a);
  const bool divisible = b != 0 && b != -1;
  switch (kind) {
    case BinaryKind::kAdd:
      return static_cast<int64_t>(wrapping + b);
    case BinaryKind::kSub:
      return static_cast<int64_t>(wrapping - b);
    case BinaryKind::kMul:
      return static_cast<int64_t>(wrapping * b);
    case BinaryKind::kDiv:
      return divisible ? a / b : static_cast<int64_t>(wrapping * b);
    case BinaryKind::kMin:
      return std::min(a, b);
    case BinaryKind::kMax:
      return std::max(a, b);
    case BinaryKind::kPRelu:
      return a < 0 ? static_cast<int64_t>(wrapping * b) : a;
    case BinaryKind::kPow:
      return integer_power(a, b);
    case BinaryKind::kMod:
      return divisible ? with_sign_of_divisor(a % b, b) : 0;
    case BinaryKind::kFmod:
      return divisible ? a % b : 0;
    case BinaryKind::kEqual:
      return a == b;
    case BinaryKind::kLess:
      return a < b;
    case BinaryKind::kLessOrEqual:
      return a <= b;
  }
  return 0;
}

template <class T>
void compare(BinaryKind kind, const T* a, const T* b, uint8_t* out, int64_t count) {
  const auto each = [&](auto holds) { std::transform(a, a + count, b, out, holds); };
  if (kind == BinaryKind::kEqual) return each(std::equal_to<T>());
  if (kind == BinaryKind::kLess) return each(std::less<T>());
  each(std::less_equal<T>());
}

/// `combine(a, b, buffer, result, first, count)` turns one block of each operand into a block of the result.
template <class T, class Combine>
Kernel binary_kernel(const KernelSetup& setup, Combine combine) {
  const std::array<Operand, 2> operands{{{setup, 0}, {setup, 1}}};
  // When blocks are a multiple of a short operand, such as one value per channel, it needs reading only once.
  const int64_t period = std::min(operands[0].period(), operands[1].period());
  const int64_t block = period <= kBlock ? kBlock / period * period : kBlock;
  const std::array<bool, 2> repeats{block % operands[0].period() == 0, block % operands[1].period() == 0};
  const auto run = [=, elements = setup.result().elements()](const Call& call) {
    call.parallel(ceil_div(elements, block), elements / 2, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      std::array<const T*, 2> values{};
      for (int64_t index = begin; index < end; ++index) {
        const int64_t first = index * block;
        const int64_t count = std::min(block, elements - first);
        for (size_t side = 0; side < 2; ++side) {
          if (index > begin && repeats[side]) continue;
          values[side] =
              operands[side].template read<T>(call.in(side), first, count, scratch + 2 * side * kBufferBytes);
        }
        combine(values[0], values[1], reinterpret_cast<T*>(scratch + 4 * kBufferBytes), call.out(), first, count);
      }
    });
  };
  return {run, 5 * kBufferBytes};
}

template <class T>
Kernel comparison_kernel(BinaryKind kind, const KernelSetup& setup) {
  return binary_kernel<T>(setup, [kind](const T* a, const T* b, T*, uint8_t* result, int64_t first, int64_t count) {
    compare(kind, a, b, result + first, count);
  });
}

/// A quantized tensor has only 256 values, so a function of it is computed once for each.
Kernel table_kernel(const Activation& function, const KernelSetup& setup) {
  const LevelTable table =
      tabulate_levels(setup.input(0).encoding, setup.result().encoding, setup.simd,
                      [&](float* values, int64_t count) { apply_unary(setup.simd, function, values, values, count); });
  return {[table, elements = setup.result().elements(), &simd = setup.simd](const Call& call) {
    call.parallel(elements, elements / 4, [&](int64_t begin, int64_t end, uint8_t*) {
      simd.look_up(table.data(), call.in(0) + begin, call.out() + begin, end - begin);
    });
  }};
}

}  // namespace

Kernel make_kernel(const Unary& op, const KernelSetup& setup) {
  if (setup.input(0).encoding.is_uint8() && setup.result().encoding.is_uint8()) return table_kernel(op.function, setup);
  const auto run = [function = op.function, in = Codec(setup.input(0), setup.simd),
                    out = Codec(setup.result(), setup.simd), elements = setup.result().elements(),
                    &simd = setup.simd](const Call& call) {
    for_each_block(call, elements, [&](int64_t first, int64_t count, uint8_t* scratch) {
      float* staged = out.staging(call.out(), first, reinterpret_cast<float*>(scratch));
      const float* values = in.read(call.in(0), first, count, staged);
      if (!function.is_identity()) {
        apply_unary(simd, function, values, staged, count);
        values = staged;
      }
      out.write(values, call.out(), first, count);
    });
  };
  return {run, kBufferBytes};
}

Kernel make_kernel(const Convert& /*op*/, const KernelSetup& setup) { return make_kernel(Unary{}, setup); }

Kernel make_kernel(const Reinterpret& op, const KernelSetup& setup) {
  require(setup.input(0).element_bytes() == 1 && setup.result().element_bytes() == 1, "both sides must have 8 bits");
  const uint8_t flip = (op.to == DType::kInt8) != (setup.input(0).dtype == DType::kInt8) ? 0x80 : 0;
  return {[flip, count = setup.result().elements()](const Call& call) {
    std::transform(call.in(0), call.in(0) + count, call.out(), [flip](uint8_t byte) { return byte ^ flip; });
  }};
}

Kernel make_kernel(const Binary& op, const KernelSetup& setup) {
  const bool real = setup.input(0).is_real();
  if (op.compares())
    return real ? comparison_kernel<float>(op.kind, setup) : comparison_kernel<int64_t>(op.kind, setup);
  if (!real) {
    return binary_kernel<int64_t>(
        setup, [kind = op.kind, dtype = setup.result().dtype](const int64_t* a, const int64_t* b, int64_t* buffer,
                                                              uint8_t* result, int64_t first, int64_t count) {
          for (int64_t i = 0; i < count; ++i) buffer[i] = scalar_binary(kind, a[i], b[i]);
          cast_elements(DType::kInt64, buffer, dtype, result + first * size_of(dtype), count);
        });
  }
  return binary_kernel<float>(
      setup, [op, out = Codec(setup.result(), setup.simd), &simd = setup.simd](
                 const float* a, const float* b, float* buffer, uint8_t* result, int64_t first, int64_t count) {
        float* staged = out.staging(result, first, buffer);
        apply_binary(simd, op.kind, a, b, staged, count);
        if (!op.activation.is_identity()) simd.unary(op.activation, staged, staged, count);
        out.write(staged, result, first, count);
      });
}

Kernel make_kernel(const Where& /*op*/, const KernelSetup& setup) {
  const std::array<Operand, 3> operands{{{setup, 0}, {setup, 1}, {setup, 2}}};
  const auto run = [operands, elements = setup.result().elements(),
                    size = setup.result().element_bytes()](const Call& call) {
    for_each_block(call, elements, [&](int64_t first, int64_t count, uint8_t* scratch) {
      const auto read = [&](size_t i) { return operands[i].raw(call.in(i), first, count, scratch + i * kBufferBytes); };
      with_element_size(size, [&](auto element) {
        using T = decltype(element);
        const uint8_t* condition = read(0);
        const auto* a = reinterpret_cast<const T*>(read(1));
        const auto* b = reinterpret_cast<const T*>(read(2));
        T* out = call.out<T>() + first;
        for (int64_t i = 0; i < count; ++i) out[i] = condition[i] != 0 ? a[i] : b[i];
      });
    });
  };
  return {run, 3 * kBufferBytes};
}

Kernel make_kernel(const Cast& op, const KernelSetup& setup) {
  return {[from = setup.input(0).dtype, to = op.to, elements = setup.result().elements()](const Call& call) {
    for_each_block(call, elements, [&](int64_t first, int64_t count, uint8_t*) {
      cast_elements(from, call.in(0) + first * size_of(from), to, call.out() + first * size_of(to), count);
    });
  }};
}

}  // namespace omf
