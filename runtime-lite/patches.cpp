#include "runtime-lite/patches.h"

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

/// Copies runs in whole pieces. What a copy writes past its run is overwritten later, so runs must go in address order.
template <size_t kPiece>
void copy_runs(const uint8_t* from, int64_t from_stride, const std::vector<int64_t>& row_offsets, int64_t row_bytes,
               int64_t run_bytes, int64_t pixels, uint8_t* to) {
  const int64_t* begin = row_offsets.data();
  const int64_t* end = begin + row_offsets.size();
  for (int64_t pixel = 0; pixel < pixels; ++pixel, from += from_stride) {
    for (const int64_t* row = begin; row != end; ++row, to += run_bytes) {
      std::memcpy(to, from + (*row - *begin) * row_bytes, kPiece == 0 ? run_bytes : kPiece);
    }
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
  const auto taps = static_cast<int64_t>(offsets.size());
  if (depth() == 0 || offsets.back() - offsets.front() != taps - 1 || (g_.groups > 1 && taps > 1)) return;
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
  const int64_t run_bytes = tap_bytes * static_cast<int64_t>(cols_.taps.size());
  const auto copy = run_bytes <= 16   ? copy_runs<16>
                    : run_bytes <= 48 ? copy_runs<48>
                    : run_bytes <= 96 ? copy_runs<96>
                                      : copy_runs<0>;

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
        copy(corner, cols_.input_step * pixel_bytes, rows_.offsets, row_bytes, run_bytes, pixels, out);
        out += pixels * depth() * element_bytes;
        x += pixels;
        continue;
      }
      for (const int64_t row : rows_.offsets) {
        const bool row_inside = top + row >= 0 && top + row < g_.in_height;
        for (const int64_t col : cols_.offsets) {
          if (row_inside && left + col >= 0 && left + col < g_.in_width) {
            std::memcpy(out, image + (top + row) * row_bytes + (left + col) * pixel_bytes, tap_bytes);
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
