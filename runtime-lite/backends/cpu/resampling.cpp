// Resize and GridSample.

#include <array>

#include "runtime-lite/backends/cpu/codec.h"
#include "runtime-lite/backends/cpu/kernel.h"
#include "runtime-lite/resize_taps.h"

namespace omf {
namespace {

constexpr float kGridCubicCoefficient = -0.75F;

/// One axis of the image that GridSample reads.
class GridAxis {
 public:
  GridAxis(const GridSample& op, int64_t length)
      : op_(op), last_index_(length - 1), last_(static_cast<float>(length - 1)), margin_(op.align_corners ? 0 : 0.5F) {}

  /// The taps around a coordinate from -1 to 1. Those that read nothing have no weight.
  std::array<Tap, 4> taps(float coordinate) const {
    float centre = (coordinate + 1) / 2 * (last_ + 2 * margin_) - margin_;
    std::array<Tap, 4> result{};
    if (!std::isfinite(centre)) return result;
    // Cubic sampling applies the border rule to each tap alone.
    if (op_.interpolation != Interpolation::kCubic) centre = inside(centre);
    const bool nearest = op_.interpolation == Interpolation::kNearest;
    for (int tap = 0; tap < (nearest ? 1 : 4); ++tap) {
      const float at = nearest ? std::nearbyint(centre) : std::floor(centre) + static_cast<float>(tap - 1);
      const float index = inside(at);
      if (!(index >= 0 && index <= last_)) continue;
      result[tap] = {std::min(static_cast<int64_t>(index), last_index_),
                     nearest ? 1 : filter_weight(op_.interpolation, at - centre, kGridCubicCoefficient)};
    }
    return result;
  }

 private:
  float inside(float position) const {
    if (op_.border == GridSample::Border::kZeros) return position;
    const float width = last_ + 2 * margin_;
    if (op_.border == GridSample::Border::kReflect && width > 0) {
      const float folded = std::fmod(std::fabs(position + margin_), 2 * width);
      position = (folded > width ? 2 * width - folded : folded) - margin_;
    }
    return std::clamp(position, 0.0F, last_);
  }

  GridSample op_;
  int64_t last_index_;
  float last_, margin_;
};

void add_scaled(const float* values, float weight, float* sums, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += values[i] * weight;
}

}  // namespace

Kernel make_kernel(const Resize& op, const KernelSetup& setup) {
  const AxisSplit split(setup.input(0).shape, op.axis);
  std::vector<std::vector<Tap>> taps;
  for (int64_t output = 0; output < op.size; ++output) taps.push_back(resize_taps(op, output, split.length));
  const auto run = [split, taps, size = op.size, in = Codec(setup.input(0), setup.simd),
                    out = Codec(setup.result(), setup.simd)](const Call& call) {
    call.parallel(
        split.outer * size, split.outer * size * split.inner, [&](int64_t begin, int64_t end, uint8_t* scratch) {
          auto* buffer = reinterpret_cast<float*>(scratch);
          for (int64_t line = begin; line < end; ++line) {
            const int64_t outer = line / size;
            for (int64_t first = 0; first < split.inner; first += kBlock) {
              const int64_t count = std::min(kBlock, split.inner - first);
              float* sums = out.staging(call.out(), line * split.inner + first, buffer + kBlock);
              std::fill_n(sums, count, 0.0F);
              for (const auto [index, weight] : taps[line - outer * size]) {
                add_scaled(in.read(call.in(0), (outer * split.length + index) * split.inner + first, count, buffer),
                           weight, sums, count);
              }
              out.write(sums, call.out(), line * split.inner + first, count);
            }
          }
        });
  };
  return {run, 2 * kBlock * 4};
}

Kernel make_kernel(const GridSample& op, const KernelSetup& setup) {
  const Shape in = setup.input(0).shape;
  const int64_t points = product(setup.result().shape, 1, 3);
  return {[in, points, rows = GridAxis(op, in[1]), cols = GridAxis(op, in[2])](const Call& call) {
    const int64_t channels = in[3];
    call.parallel(in[0] * points, in[0] * points * (channels + 64), [&](int64_t begin, int64_t end, uint8_t*) {
      for (int64_t point = begin; point < end; ++point) {
        const float* image = call.in<float>(0) + point / points * in[1] * in[2] * channels;
        const float* position = call.in<float>(1) + 2 * point;
        float* sums = call.out<float>() + point * channels;
        std::fill_n(sums, channels, 0.0F);
        const std::array<Tap, 4> across = cols.taps(position[0]);
        for (const Tap& row : rows.taps(position[1])) {
          for (const Tap& col : across) {
            const float weight = row.weight * col.weight;
            if (weight != 0) add_scaled(image + (row.index * in[2] + col.index) * channels, weight, sums, channels);
          }
        }
      }
    });
  }};
}

}  // namespace omf
