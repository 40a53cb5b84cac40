// Normalize and Softmax.

#include "runtime-lite/backends/cpu/kernel.h"
#include "runtime-lite/simd/sequence_routines.h"

namespace omf {
namespace {

/// Normalizes each column of a [length, inner] matrix.
void normalize_columns(const simd::Routines& simd, const float* in, const AxisSplit& split, float epsilon, float* out,
                       float* scratch) {
  const int64_t inner = split.inner;
  const auto count = static_cast<float>(split.length);
  float* mean = scratch;
  float* factor = scratch + inner;
  simd.window_sum({in, 1, split.length, 0, inner, inner}, false, mean);
  simd.shift_and_scale(mean, 0, 1 / count, mean, inner);
  std::fill_n(factor, inner, 0.0F);
  for (int64_t row = 0; row < split.length * inner; row += inner) {
    for (int64_t c = 0; c < inner; ++c) factor[c] += (in[row + c] - mean[c]) * (in[row + c] - mean[c]);
  }
  for (int64_t c = 0; c < inner; ++c) factor[c] = 1 / std::sqrt(factor[c] / count + epsilon);
  for (int64_t row = 0; row < split.length * inner; row += inner) {
    for (int64_t c = 0; c < inner; ++c) out[row + c] = (in[row + c] - mean[c]) * factor[c];
  }
}

/// `in` and `out` may be the same.
void softmax_line(const simd::Routines& simd, bool logarithm, const float* in, int64_t length, float* out,
                  float* powers) {
  const simd::Powers found = simd.sequence->exponentiate(in, length, powers);
  if (!logarithm) return simd.shift_and_scale(powers, 0, 1 / found.total, out, length);
  simd.shift_and_scale(in, -found.largest, 1, out, length);
  simd.shift_and_scale(out, -std::log(found.total), 1, out, length);
}

constexpr int64_t kShortLine = 4;

/// Softmax over lines of up to kShortLine values, such as a detector's two classes for each of its boxes.
/// Many lines share one call of the exponential, and each gets the same bits as from softmax_line().
void softmax_short_lines(const simd::Routines& simd, const float* in, int64_t length, int64_t lines, float* out) {
  const int64_t count = lines * length;
  for (int64_t first = 0; first < count; first += length) {
    const float largest = *std::max_element(in + first, in + first + length);
    for (int64_t i = first; i < first + length; ++i) out[i] = in[i] - largest;
  }
  simd.unary({UnaryKind::kExp}, out, out, count);
  for (float* line = out; line != out + count; line += length) {
    const auto power = [&](int64_t i) { return i < length ? line[i] : 0.0F; };
    const float factor = 1 / ((power(0) + power(2)) + (power(1) + power(3)));
    for (int64_t i = 0; i < length; ++i) line[i] *= factor;
  }
}

}  // namespace

Kernel make_kernel(const Normalize& op, const KernelSetup& setup) {
  const AxisSplit split = op.axes.split(setup.result().shape);
  const auto run = [split, epsilon = op.epsilon, channels = setup.result().channels(),
                    &simd = setup.simd](const Call& call) {
    const int64_t size = split.length * split.inner;  // A whole number of rows of channels.
    call.parallel(split.outer, split.outer * size, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      const auto* gain = call.in<float>(Normalize::kGain);
      const auto* shift = call.in<float>(Normalize::kShift);
      for (int64_t outer = begin; outer < end; ++outer) {
        const float* in = call.in<float>(Normalize::kInput) + outer * size;
        float* out = call.out<float>() + outer * size;
        if (split.inner == 1 && size == channels) {
          simd.sequence->normalize(in, size, epsilon, gain, shift, out);
          continue;
        }
        if (split.inner == 1) {
          simd.sequence->normalize(in, size, epsilon, nullptr, nullptr, out);
        } else {
          normalize_columns(simd, in, split, epsilon, out, reinterpret_cast<float*>(scratch));
        }
        for (float* row = out; row != out + size; row += channels) {
          if (gain != nullptr) simd.binary(BinaryKind::kMul, row, gain, row, channels);
          if (shift != nullptr) simd.binary(BinaryKind::kAdd, row, shift, row, channels);
        }
      }
    });
  };
  return {run, 2 * split.inner * 4};
}

Kernel make_kernel(const Softmax& op, const KernelSetup& setup) {
  const AxisSplit split(setup.result().shape, op.axis);
  if (split.inner == 1 && split.length <= kShortLine && !op.logarithm) {
    return {[lines = split.outer, length = split.length, &simd = setup.simd](const Call& call) {
      call.parallel(lines, 16 * lines * length, [&](int64_t begin, int64_t end, uint8_t*) {
        softmax_short_lines(simd, call.in<float>(0) + begin * length, length, end - begin,
                            call.out<float>() + begin * length);
      });
    }};
  }
  const auto run = [split, logarithm = op.logarithm, &simd = setup.simd](const Call& call) {
    const int64_t length = split.length;
    const int64_t inner = split.inner;
    call.parallel(
        split.outer * inner, split.outer * inner * (length + 64), [&](int64_t begin, int64_t end, uint8_t* scratch) {
          auto* powers = reinterpret_cast<float*>(scratch);
          float* line = powers + length;
          for (int64_t index = begin; index < end; ++index) {
            const int64_t first = inner == 1 ? index * length : index / inner * length * inner + index % inner;
            const float* in = call.in<float>(0) + first;
            float* out = call.out<float>() + first;
            if (inner == 1) {
              softmax_line(simd, logarithm, in, length, out, powers);
              continue;
            }
            for (int64_t i = 0; i < length; ++i) line[i] = in[i * inner];
            softmax_line(simd, logarithm, line, length, line, powers);
            for (int64_t i = 0; i < length; ++i) out[i * inner] = line[i];
          }
        });
  };
  return {run, 2 * split.length * 4};
}

}  // namespace omf
