#include "runtime-lite/patches.h"

#include <array>
#include <cstring>

namespace omf {
namespace {

std::vector<AxisPhase> axis_phases(const Window& window, int64_t outputs, bool transposed) {
  if (!transposed) {
    AxisPhase phase{0, 1, outputs, window.stride};
    for (int64_t tap = 0; tap < window.size; ++tap) {
      phase.taps.push_back(tap);
      phase.offsets.push_back(tap * window.dilation - window.pad_before);
    }
    return {phase};
  }
  std::vector<AxisPhase> phases;
  for (int64_t first = 0; first < std::min(window.stride, outputs); ++first) {
    AxisPhase phase{first, window.stride, ceil_div(outputs - first, window.stride), 1};
    for (int64_t tap = window.size - 1; tap >= 0; --tap) {
      const int64_t distance = first + window.pad_before - tap * window.dilation;
      if (distance % window.stride != 0) continue;
      phase.taps.push_back(tap);
      phase.offsets.push_back(distance / window.stride);
    }
    phases.push_back(phase);
  }
  return phases;
}

/// Patches that need no padding, and so are the same runs of bytes at the same offsets from their corners.
struct InnerPatches {
  const uint8_t* corner;
  int64_t count, stride;
  const std::vector<int64_t>& run_starts;  ///< In elements.
  int64_t element_bytes, run_bytes;
};

/// Copies runs in whole pieces, or exactly if kPiece is 0. What a copy writes past its run is overwritten later, so
/// runs must go in address order.
template <size_t kPiece>
void copy_runs(const InnerPatches patches, uint8_t* to) {
  const auto copy = [&](const uint8_t* from) {
    std::memcpy(to, from, kPiece == 0 ? patches.run_bytes : kPiece);
    to += patches.run_bytes;
  };
  const int64_t* begin = patches.run_starts.data();
  const int64_t* end = begin + patches.run_starts.size();
  const uint8_t* from = patches.corner;
  if (end - begin == 3) {  // Nearly every first layer, whose runs are so short that a loop over them would cost more.
    const int64_t second = begin[1] * patches.element_bytes;
    const int64_t third = begin[2] * patches.element_bytes;
    for (int64_t left = patches.count; left > 0; --left, from += patches.stride) {
      copy(from);
      copy(from + second);
      copy(from + third);
    }
    return;
  }
  for (int64_t left = patches.count; left > 0; --left, from += patches.stride) {
    for (const int64_t* start = begin; start != end; ++start) copy(from + *start * patches.element_bytes);
  }
}

}  // namespace

std::vector<Patches> Patches::of(const LayerGeometry& geometry) {
  std::vector<Patches> phases;
  const std::vector<AxisPhase> col_phases = axis_phases(geometry.cols, geometry.out_width, geometry.transposed);
  for (const AxisPhase& rows : axis_phases(geometry.rows, geometry.out_height, geometry.transposed)) {
    for (const AxisPhase& cols : col_phases) phases.push_back({geometry, rows, cols});
  }
  return phases;
}

Patches::Patches(const LayerGeometry& geometry, AxisPhase rows, AxisPhase cols)
    : g_(geometry), rows_(std::move(rows)), cols_(std::move(cols)) {
  const std::vector<int64_t>& offsets = cols_.offsets;
  if (depth() == 0) return;
  const auto taps = static_cast<int64_t>(offsets.size());
  const bool adjacent = offsets.back() - offsets.front() == taps - 1 && g_.groups == 1;
  taps_per_run_ = adjacent ? taps : 1;
  for (const int64_t row : rows_.offsets) {
    for (int64_t tap = 0; tap < taps; tap += taps_per_run_) {
      run_starts_.push_back(((row - rows_.offsets[0]) * g_.in_width + offsets[tap] - offsets[0]) * g_.in_channels);
    }
  }
  inner_begin_ = ceil_div(std::max<int64_t>(0, -offsets.front()), cols_.input_step);
  inner_end_ = std::min(cols_.count, ceil_div(std::max<int64_t>(0, g_.in_width - offsets.back()), cols_.input_step));
}

std::vector<int64_t> Patches::window_taps() const {
  std::vector<int64_t> taps;
  for (const int64_t row : rows_.taps) {
    for (const int64_t col : cols_.taps) taps.push_back(row * g_.cols.size + col);
  }
  return taps;
}

bool Patches::pointwise() const {
  const auto identity = [](const AxisPhase& phase, int64_t inputs) {
    return phase.offsets == std::vector<int64_t>{0} && phase.input_step == 1 && phase.count == inputs;
  };
  return identity(rows_, g_.in_height) && identity(cols_, g_.in_width);
}

int64_t Patches::output_pixel(int64_t pixel) const {
  if (!g_.transposed) return pixel;
  const int64_t line = pixel / cols_.count;
  const int64_t y = line / rows_.count * g_.out_height + rows_.first_output + line % rows_.count * rows_.output_step;
  return y * g_.out_width + cols_.first_output + pixel % cols_.count * cols_.output_step;
}

void Patches::gather(const uint8_t* input, int64_t element_bytes, uint8_t pad, int64_t group, int64_t first_pixel,
                     int64_t count, uint8_t* out) const {
  if (depth() == 0) return;
  const int64_t tap_bytes = g_.group_inputs() * element_bytes;
  const int64_t pixel_bytes = g_.in_channels * element_bytes;
  const int64_t row_bytes = g_.in_width * pixel_bytes;
  const int64_t run_bytes = tap_bytes * taps_per_run_;
  const auto copy = run_bytes <= 16   ? copy_runs<16>
                    : run_bytes <= 48 ? copy_runs<48>
                    : run_bytes <= 96 ? copy_runs<96>
                                      : copy_runs<0>;

  constexpr int64_t kSmallPiece = 32;
  std::array<uint8_t, kSmallPiece> padding;
  padding.fill(pad);

  int64_t x = first_pixel % cols_.count;
  for (int64_t line = first_pixel / cols_.count; count > 0; ++line, x = 0) {
    const uint8_t* image = input + line / rows_.count * g_.in_height * row_bytes + group * tap_bytes;
    const int64_t top = line % rows_.count * rows_.input_step;
    const bool rows_inside = top + rows_.offsets.front() >= 0 && top + rows_.offsets.back() < g_.in_height;
    const int64_t end = std::min(cols_.count, x + count);
    count -= end - x;
    while (x < end) {
      const int64_t left = x * cols_.input_step;
      const bool cols_inside = x >= inner_begin_ && x < inner_end_;
      if (rows_inside && cols_inside) {
        const int64_t pixels = std::min(end, inner_end_) - x;
        const uint8_t* corner = image + (top + rows_.offsets[0]) * row_bytes + (left + cols_.offsets[0]) * pixel_bytes;
        copy({corner, pixels, cols_.input_step * pixel_bytes, run_starts_, element_bytes, run_bytes}, out);
        out += pixels * depth() * element_bytes;
        x += pixels;
        continue;
      }
      for (const int64_t row : rows_.offsets) {
        const bool row_inside = top + row >= 0 && top + row < g_.in_height;
        for (const int64_t col : cols_.offsets) {
          const bool inside = row_inside && left + col >= 0 && left + col < g_.in_width;
          const uint8_t* from = inside ? image + (top + row) * row_bytes + (left + col) * pixel_bytes : padding.data();
          if (tap_bytes <= kSmallPiece) {
            std::memcpy(out, from, kSmallPiece);
          } else if (inside) {
            std::memcpy(out, from, tap_bytes);
          } else {
            std::memset(out, pad, tap_bytes);
          }
          out += tap_bytes;
        }
      }
      ++x;
    }
  }
}

}  // namespace omf
