#include "runtime-lite/frames/pixel_reader.h"

#include <cstring>

#include "format/bytes.h"
#include "runtime-lite/simd/routines.h"
#include "runtime-lite/strided.h"

namespace omf {
namespace {

constexpr int64_t kRgbxBytes = 4;

}  // namespace

void PixelReader::reserve(int64_t count) {
  // Gathered YUV takes two pixels for each.
  const int64_t bytes = round_up(2 * kRgbxBytes * count + 2 * kSlackBytes, kAlignment);
  if (bytes <= line_bytes_) return;
  lines_.resize(3 * bytes);
  line_bytes_ = bytes;
}

PixelRun PixelReader::row(const ImageView& image, int64_t y, int64_t left, int64_t count) {
  reserve(count);
  // Two pixels share their chroma, so a row of YUV starts at an even one.
  const int64_t skipped = image.is_yuv() ? left % 2 : 0;
  left -= skipped;
  count += skipped;
  std::memcpy(first_plane(), image.pixels + y * image.row_bytes + left * image.pixel_bytes(),
              count * image.pixel_bytes());
  bool v_first = false;
  if (image.is_yuv()) {
    const int64_t pairs = ceil_div(count, 2);
    const int64_t offset = y / 2 * image.chroma_row_bytes + left / 2 * image.chroma_step;
    v_first = image.chroma_step == 2 && image.u == image.v + 1;
    if (v_first || (image.chroma_step == 2 && image.v == image.u + 1)) {
      std::memcpy(chroma(), (v_first ? image.v : image.u) + offset, 2 * pairs);
    } else {
      for (int64_t pair = 0; pair < pairs; ++pair) {
        chroma()[2 * pair] = image.u[offset + pair * image.chroma_step];
        chroma()[2 * pair + 1] = image.v[offset + pair * image.chroma_step];
      }
    }
  }
  const PixelRun run = convert(image, count, v_first);
  return {run.first + skipped * run.step, run.step};
}

PixelRun PixelReader::gather(const ImageView& image, const std::vector<PixelPosition>& positions) {
  const auto count = static_cast<int64_t>(positions.size());
  reserve(count);
  const int64_t bytes = image.pixel_bytes();
  for (int64_t index = 0; index < count; ++index) {
    const auto [x, y] = positions[index];
    const uint8_t* pixel = image.pixels + y * image.row_bytes + x * bytes;
    if (!image.is_yuv()) {
      copy_bytes(first_plane() + index * bytes, pixel, bytes);
      continue;
    }
    // Each has a chroma of its own, so each becomes a pair.
    const int64_t offset = y / 2 * image.chroma_row_bytes + x / 2 * image.chroma_step;
    first_plane()[2 * index] = *pixel;
    chroma()[2 * index] = image.u[offset];
    chroma()[2 * index + 1] = image.v[offset];
  }
  const int64_t spacing = image.is_yuv() ? 2 : 1;
  const PixelRun run = convert(image, spacing * count, false);
  return {run.first, spacing * run.step};
}

PixelRun PixelReader::convert(const ImageView& image, int64_t count, bool v_first) {
  uint8_t* line = first_plane();
  int64_t step = image.pixel_bytes();
  if (image.is_yuv()) {
    line = chroma() + line_bytes_;
    step = kRgbxBytes;
    simd::preferred().yuv_to_rgbx(first_plane(), chroma(), ceil_div(count, 2), v_first, image.video_range, line);
  }
  if (!to_gray_ || step == 1) return {line, step};
  const int red = image.format == PixelFormat::kBgr ? 2 : 0;
  for (int64_t x = 0; x < count; ++x) {  // ITU-R 601 luma.
    const uint8_t* pixel = line + x * step;
    line[x] = (pixel[red] * 19595 + pixel[1] * 38470 + pixel[2 - red] * 7471 + 0x8000) >> 16;
  }
  return {line, 1};
}

}  // namespace omf
