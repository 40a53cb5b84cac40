#include "quantizer/fitting/patch_rows.h"

#include <algorithm>
#include <random>

#include "runtime-lite/patches.h"

namespace omf {

std::vector<int64_t> draw_pixels(int64_t pixels, int64_t inputs, size_t sample, size_t samples) {
  // A least-squares fit with k rows per unknown does worse on new data by about 1/k, and time grows with k.
  constexpr int64_t kRowsPerInput = 8;
  // Narrow layers are cheap, and still have to see all kinds of places.
  constexpr int64_t kFewestRows = 4096;
  const int64_t rows = std::max(kFewestRows, kRowsPerInput * inputs);
  const int64_t count = std::min(pixels, ceil_div(rows, static_cast<int64_t>(samples)));
  std::mt19937 random(static_cast<uint32_t>(sample));
  std::vector<int64_t> drawn(count);
  for (int64_t index = 0; index < count; ++index) {
    const int64_t first = pixels * index / count;
    drawn[index] = first + static_cast<int64_t>(random()) % (pixels * (index + 1) / count - first);
  }
  return drawn;
}

RowMatrix pixel_rows(const float* values, int64_t channels, const std::vector<int64_t>& pixels) {
  RowMatrix rows(std::ssize(pixels), channels);
  float* out = rows.data();
  for (const int64_t pixel : pixels) out = std::copy_n(values + pixel * channels, channels, out);
  return rows;
}

RowMatrix patch_rows(const LayerGeometry& geometry, const float* input, const std::vector<int64_t>& pixels) {
  const Patches patches = Patches::of(geometry).front();
  RowMatrix rows(std::ssize(pixels), geometry.depth());
  std::vector<float> patch(geometry.depth() + kSlackBytes);
  float* out = rows.data();
  for (const int64_t pixel : pixels) {
    patches.gather(reinterpret_cast<const uint8_t*>(input), sizeof(float), /*pad=*/0, /*group=*/0, pixel, /*count=*/1,
                   reinterpret_cast<uint8_t*>(patch.data()));
    out = std::copy_n(patch.data(), geometry.depth(), out);
  }
  return rows;
}

}  // namespace omf
