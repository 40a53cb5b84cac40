#pragma once

// The inner loops of image preprocessing, in fixed point, so that every path gives the same bytes.

#include "runtime-lite/simd/vector-inl.h"

namespace omf::simd {
namespace {

template <class Tag>
HWY_INLINE auto to_pixels(Tag tag, hn::Vec<Tag> sums) {
  return hn::DemoteTo(hn::Rebind<uint8_t, Tag>(),
                      hn::ShiftRight<kFilterBits>(hn::Add(sums, hn::Set(tag, 1 << (kFilterBits - 1)))));
}

inline void filter_across(const uint8_t* row, int64_t pixel_bytes, const Filter* filters, int64_t count, uint8_t* out) {
  constexpr hn::CappedTag<int32_t, 4> kPixel;
  constexpr hn::Rebind<uint8_t, decltype(kPixel)> kSource;
  for (const Filter* filter = filters; filter != filters + count; ++filter, out += 4) {
    for (size_t channel = 0; channel < 4; channel += hn::MaxLanes(kPixel)) {
      const uint8_t* pixel = row + filter->first * pixel_bytes + channel;
      auto sums = hn::Zero(kPixel);
      for (int64_t tap = 0; tap < filter->taps; ++tap, pixel += pixel_bytes) {
        sums = hn::Add(
            sums, hn::Mul(hn::PromoteTo(kPixel, hn::LoadU(kSource, pixel)), hn::Set(kPixel, filter->weights[tap])));
      }
      hn::StoreU(to_pixels(kPixel, sums), kSource, out + channel);
    }
  }
}

inline void filter_down(const uint8_t* rows, int64_t row_bytes, const Filter& filter, uint8_t* out) {
  for (int64_t at = 0; at < row_bytes; at += kLanes) {
    Ints sums = splat(0);
    for (int64_t tap = 0; tap < filter.taps; ++tap)
      sums = hn::Add(sums, hn::Mul(load(rows + tap * row_bytes + at), splat(filter.weights[tap])));
    store_first(to_pixels(kI32, sums), kNarrow, out + at, row_bytes - at);
  }
}

inline void yuv_to_rgbx(const uint8_t* luma, const uint8_t* chroma, int64_t pairs, bool v_first, bool video_range,
                        uint8_t* out) {
  constexpr hn::Rebind<uint16_t, decltype(kI32)> kPairs;
  const auto fixed = [](double factor) { return splat(static_cast<int32_t>(factor * 65536)); };
  const auto load_pairs = [&](const uint8_t* from) {
    return hn::PromoteTo(kI32, hn::LoadU(kPairs, reinterpret_cast<const uint16_t*>(from)));
  };
  const double colour = video_range ? 255.0 / 224 : 1;
  for (int64_t pair = 0; pair < pairs; pair += kLanes) {
    const Ints both = load_pairs(chroma + 2 * pair);
    const Ints first = hn::Sub(hn::And(both, splat(255)), splat(128));
    const Ints second = hn::Sub(hn::ShiftRight<8>(both), splat(128));
    const Ints u = v_first ? second : first;
    const Ints v = v_first ? first : second;
    const Ints red = hn::Mul(v, fixed(1.402 * colour));
    const Ints green = hn::Add(hn::Mul(u, fixed(-0.344136 * colour)), hn::Mul(v, fixed(-0.714136 * colour)));
    const Ints blue = hn::Mul(u, fixed(1.772 * colour));
    const auto pixel = [&](Ints y) {
      const Ints gray =
          hn::Add(hn::Mul(hn::Sub(y, splat(video_range ? 16 : 0)), fixed(video_range ? 255.0 / 219 : 1)), fixed(0.5));
      const auto level = [&](Ints tint) {
        return hn::Min(hn::Max(hn::ShiftRight<16>(hn::Add(gray, tint)), splat(0)), splat(255));
      };
      return hn::Or(level(red), hn::Or(hn::ShiftLeft<8>(level(green)), hn::ShiftLeft<16>(level(blue))));
    };
    const Ints ys = load_pairs(luma + 2 * pair);
    hn::StoreInterleaved2(pixel(hn::And(ys, splat(255))), pixel(hn::ShiftRight<8>(ys)), kI32,
                          reinterpret_cast<int32_t*>(out) + 2 * pair);
  }
}

}  // namespace
}  // namespace omf::simd
