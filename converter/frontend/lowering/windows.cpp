#include "converter/frontend/lowering/windows.h"

#include "format/limits.h"

namespace omf {
namespace {

/// Shares `total` cells of padding between the two ends.
void share_padding(Window& window, Padding padding, int64_t total) {
  const int64_t smaller_half = total / 2;
  window.pad_before = padding == Padding::kSameUpper ? smaller_half : total - smaller_half;
  window.pad_after = total - window.pad_before;
}

}  // namespace

Window with_explicit_padding(Window window, Padding padding, int64_t input) {
  if (padding == Padding::kExplicit) return window;
  const int64_t last_start = (ceil_div(input, window.stride) - 1) * window.stride;
  share_padding(window, padding, std::max<int64_t>(0, last_start + window.span() - input));
  return window;
}

Windows with_explicit_padding(Windows windows, const Shape& input) {
  if (windows.padding == Padding::kExplicit) return windows;
  return {.rows = with_explicit_padding(windows.rows, windows.padding, input[1]),
          .cols = with_explicit_padding(windows.cols, windows.padding, input[2])};
}

// Here padding crops the result, so cells are appended by making it negative.
Window transposed_window(Window window, Padding padding, const TransposedExtent& extent, int64_t input) {
  const auto within_limits = [](int64_t length) { return std::clamp<int64_t>(length, 0, limits::kDimension); };
  const int64_t appended = within_limits(extent.appended);
  if (extent.length || padding != Padding::kExplicit) {
    const int64_t uncropped = (input - 1) * window.stride + window.span() + appended;
    const int64_t wanted = extent.length ? within_limits(*extent.length) : input * window.stride;
    if (!extent.length && wanted > uncropped) {
      unsupported("automatic padding with a stride larger than the kernel is ambiguous; give explicit pads");
    }
    share_padding(window, padding, std::max<int64_t>(0, uncropped - wanted));
    window.pad_after -= std::max<int64_t>(0, wanted - uncropped);
  }
  window.pad_after -= appended;
  return window;
}

int64_t ceiling_padding(const Window& window, int64_t input) {
  const int64_t last_full_start = input + window.pad_before + window.pad_after - window.span();
  const int64_t last_start = round_up(std::max<int64_t>(last_full_start, 0), window.stride);
  const bool starts_in_input = last_start < input + window.pad_before;
  return starts_in_input ? last_start - last_full_start : 0;
}

}  // namespace omf
