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
  constexpr hn::Rebind<uint8_t, decltype(kPixel)> kResult;
#if HWY_TARGET == HWY_SCALAR
  for (int64_t at = 0; at < 4 * count; ++at) {
    const Filter& filter = filters[at / 4];
    const uint8_t* level = row + filter.first * pixel_bytes + at % 4;
    int32_t sum = 0;
    for (int64_t tap = 0; tap < filter.taps; ++tap) sum += level[tap * pixel_bytes] * filter.weights[tap];
    hn::StoreU(to_pixels(kPixel, splat(sum)), kResult, out + at);
  }
#else
  // One load holds the pixels of kFilterStep taps, and one shuffle spreads the bytes of each over the four lanes.
  constexpr hn::Repartition<uint8_t, decltype(kPixel)> kSource;
  constexpr int32_t kZeroUpperBytes = ~0x7F7F7FFF;
  hn::Vec<decltype(kPixel)> spreads[kFilterStep];
  for (int tap = 0; tap < kFilterStep; ++tap) {
    spreads[tap] = hn::Iota(kPixel, kZeroUpperBytes + tap * static_cast<int32_t>(pixel_bytes));
  }
  for (const Filter* filter = filters; filter != filters + count; ++filter, out += 4) {
    const uint8_t* pixels = row + filter->first * pixel_bytes;
    const int32_t* end = filter->weights + filter->taps;
    auto sums = hn::Zero(kPixel);
    for (const int32_t* next = filter->weights; next < end; next += kFilterStep, pixels += kFilterStep * pixel_bytes) {
      const auto bytes = hn::LoadU(kSource, pixels);
      const auto term = [&](int tap) {
        return hn::Mul(hn::TableLookupBytesOr0(bytes, spreads[tap]), hn::Set(kPixel, next[tap]));
      };
      sums = hn::Add(sums, hn::Add(hn::Add(term(0), term(1)), hn::Add(term(2), term(3))));
    }
    hn::StoreU(to_pixels(kPixel, sums), kResult, out);
  }
#endif
}

inline void filter_down(const uint8_t* rows, int64_t row_bytes, const Filter& filter, uint8_t* out) {
  constexpr int kTogether = 4;
  for (int64_t at = 0; at < row_bytes; at += int64_t{kTogether} * kLanes) {
    Ints sums[kTogether];
    OMF_UNROLL for (Ints& sum : sums) sum = splat(0);
    for (int64_t tap = 0; tap < filter.taps; ++tap) {
      const uint8_t* levels = rows + tap * row_bytes + at;
      OMF_UNROLL for (int v = 0; v < kTogether; ++v) {
        sums[v] = hn::Add(sums[v], hn::Mul(load(levels + ptrdiff_t{v} * kLanes), splat(filter.weights[tap])));
      }
    }
    OMF_UNROLL for (int v = 0; v < kTogether; ++v) {
      const int64_t first = at + int64_t{v} * kLanes;
      if (first < row_bytes) store_first(to_pixels(kI32, sums[v]), kNarrow, out + first, row_bytes - first);
    }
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
