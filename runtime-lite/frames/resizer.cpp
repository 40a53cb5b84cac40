#include "runtime-lite/frames/resizer.h"

#include <cstring>

#include "format/bytes.h"

namespace omf {
namespace {

constexpr int64_t kCanvasPixelBytes = 4;
/// With room for more than one filter's rows, the window slides only now and then.
constexpr int64_t kFiltersPerWindow = 2;

int64_t taps_for(double radius) { return round_up(static_cast<int64_t>(2 * radius) + 2, simd::kFilterStep); }

}  // namespace

void Resizer::Filters::compute(int64_t inputs, int64_t outputs, int64_t begin, int64_t end) {
  const double step = static_cast<double>(inputs) / static_cast<double>(outputs);
  const double radius = std::max(step, 1.0);
  most_taps = taps_for(radius);
  list.clear();
  weights.assign((end - begin) * most_taps, 0);
  for (int64_t output = begin; output < end; ++output) {
    const double centre = (static_cast<double>(output) + 0.5) * step;
    const auto edge = [&](double at) {
      return std::clamp<int64_t>(static_cast<int64_t>(std::floor(at + 0.5)), 0, inputs);
    };
    const auto weight = [&](int64_t at) {
      return std::max(0.0, 1 - std::fabs(static_cast<double>(at) + 0.5 - centre) / radius);
    };
    const int64_t first = edge(centre - radius);
    const int64_t last = edge(centre + radius);
    int32_t* next = &weights[(output - begin) * most_taps];
    list.push_back({first, last - first, next});
    double total = 0;
    for (int64_t at = first; at < last; ++at) total += weight(at);
    for (int64_t at = first; at < last; ++at)
      *next++ = static_cast<int32_t>(std::lround(weight(at) / total * (1 << simd::kFilterBits)));
  }
}

void Resizer::reserve(int64_t longest_side, ImageSize canvas) {
  const int64_t longer = std::max(canvas.width, canvas.height);
  for (Filters* filters : {&cols_, &rows_}) {
    filters->list.reserve(longer);
    filters->weights.reserve(2 * longest_side + longer * (taps_for(1) + simd::kFilterStep));
  }
  // A thin picture's place is rounded to whole pixels, which can shrink it by half as much again.
  const double most_shrinking =
      1.5 * static_cast<double>(longest_side) / static_cast<double>(std::min(canvas.width, canvas.height));
  narrowed_.reserve(kFiltersPerWindow * taps_for(std::max(most_shrinking, 1.0)) * longer * kCanvasPixelBytes +
                    kSlackBytes);
}

void Resizer::start(const ImageRect& part, const ImageRect& place, ImageSize canvas) {
  part_ = part;
  left_ = std::max<int64_t>(place.left, 0);
  top_ = std::max<int64_t>(place.top, 0);
  cols_.compute(part.width, place.width, left_ - place.left, std::min(place.width, canvas.width - place.left));
  rows_.compute(part.height, place.height, top_ - place.top, std::min(place.height, canvas.height - place.top));
  row_bytes_ = static_cast<int64_t>(cols_.list.size()) * kCanvasPixelBytes;
  narrowed_.resize(kFiltersPerWindow * rows_.most_taps * row_bytes_ + kSlackBytes);
  first_held_ = end_held_ = rows_.list.front().first;
}

void Resizer::draw_row(const ImageView& image, PixelReader& reader, int64_t y, uint8_t* row) {
  if (y < top_ || y - top_ >= static_cast<int64_t>(rows_.list.size())) return;
  const simd::Filter& filter = rows_.list[y - top_];
  const int64_t end = filter.first + filter.taps;
  if (end - first_held_ > kFiltersPerWindow * rows_.most_taps) {
    std::memmove(narrowed_.data(), narrowed_row(filter.first), (end_held_ - filter.first) * row_bytes_);
    first_held_ = filter.first;
  }
  const simd::Routines& simd = simd::preferred();
  for (; end_held_ < end; ++end_held_) {
    const PixelRun pixels = reader.row(image, part_.top + end_held_, part_.left, part_.width);
    simd.filter_across(pixels.first, pixels.step, cols_.list.data(), row_bytes_ / kCanvasPixelBytes,
                       narrowed_row(end_held_));
  }
  simd.filter_down(narrowed_row(filter.first), row_bytes_, filter, row + left_ * kCanvasPixelBytes);
}

}  // namespace omf
