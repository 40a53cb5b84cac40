#pragma once

// Takes the sums of a register tile through the epilogue and into the result.

#include "runtime-lite/simd/epilogue-inl.h"
#include "runtime-lite/simd/levels-inl.h"
#include "runtime-lite/simd/sequence_routines.h"

namespace omf::simd {
namespace {

/// One value per channel, for kVectors adjacent vectors of channels.
template <int kVectors>
struct PerChannel {
  HWY_INLINE explicit PerChannel(const float* first) {
    OMF_UNROLL for (int v = 0; v < kVectors; ++v) vectors[v] = load(first + ptrdiff_t{v} * kLanes);
  }
  HWY_INLINE Floats operator[](int v) const { return vectors[v]; }
  Floats vectors[kVectors];
};

/// Replaces each value of a tile with step(value, r, v). A whole tile takes one step before it takes the next.
template <int kRows, int kVectors, class Step>
HWY_INLINE void update(Floats (&values)[kRows][kVectors], Step step) {
  each_vector<kRows, kVectors>([&](int r, int v)
                                   OMF_INLINE { values[r][v].raw = in_order(step(values[r][v], r, v).raw); });
}

/// The rows of the result that a tile covers. A tile with more than `count` rows has its surplus written over by the
/// last row that counts, which saves a branch for each.
struct TileRows {
  int64_t first, stride, count, channels;

  /// Calls write(r, index of the row's first element), last row first.
  template <int kRows, class Write>
  HWY_INLINE void each(Write write) const {
    OMF_UNROLL for (int r = kRows - 1; r >= 0; --r) write(r, first + HWY_MIN(r, count - 1) * stride);
  }
};

#if OMF_PACKS_LEVELS

template <int kRows, int kVectors>
HWY_INLINE void scale_sums(const Ints (&sums)[kRows][kVectors], const PerChannel<kVectors>& scale,
                           Floats (&steps)[kRows][kVectors]) {
  each_vector<kRows, kVectors>([&](int r, int v) OMF_INLINE { steps[r][v].raw = in_order(to_floats(sums[r][v]).raw); });
  update(steps, [&](Floats x, int, int v) OMF_INLINE { return hn::Mul(x, scale[v]); });
}

/// Rounds, bounds and stores a tile. Shortcut::kScale needs no kBounds.
template <bool kBounds, int kRows, int kVectors>
HWY_INLINE void store_steps(const Floats (&steps)[kRows][kVectors], const Epilogue& epilogue, int64_t channel,
                            uint8_t* result, const TileRows rows) {
  Levels levels[kRows];
  to_levels<kBounds>(steps, epilogue.result_zero, levels);
  if constexpr (kBounds) {
    const Levels lowest = hn::LoadU(kBytes, epilogue.lowest_level + channel);
    const Levels highest = hn::LoadU(kBytes, epilogue.highest_level + channel);
    OMF_UNROLL for (Levels& row : levels) row.raw = in_order(hn::Max(row, lowest).raw);
    OMF_UNROLL for (Levels& row : levels) row.raw = in_order(hn::Min(row, highest).raw);
  }
  // AVX-512 has masks, with which a part of a row is stored as fast as a whole one.
  if (!OMF_AVX512 && HWY_LIKELY(rows.channels >= int64_t{kVectors} * kLanes)) {
    rows.each<kRows>([&](int r, int64_t at) OMF_INLINE { store_levels<kVectors>(levels[r], result + at); });
  } else {
    rows.each<kRows>([&](int r, int64_t at) OMF_INLINE { store_levels(levels[r], result + at, rows.channels); });
  }
}

/// The shortcuts that need too many registers to follow a tile's products directly. `waiting` has room for whole tiles.
template <int kVectors>
HWY_NOINLINE void requantize_waiting(const Column<int32_t> waiting, const Epilogue& shared, const Destination to) {
  constexpr int kRows = OMF_NEON && kVectors <= 2 ? 4 : 2;
  using Tile = Floats[kRows][kVectors];
  const Epilogue epilogue = shared;  // A copy, which no store of bytes can change.
  const int64_t channel = waiting.channel;
  const PerChannel<kVectors> scale(epilogue.scale + channel);
  const auto finish_tiles = [&](auto after_scale) OMF_INLINE {
    TileRows rows{to.first + channel, to.stride, waiting.rows, waiting.channels};
    for (const int32_t* next = waiting.sums; rows.count > 0; rows.count -= kRows, rows.first += kRows * rows.stride) {
      Ints sums[kRows][kVectors];
      each_vector<kRows, kVectors>([&](int r, int v)
                                       OMF_INLINE { sums[r][v] = load(next + ptrdiff_t{r * kVectors + v} * kLanes); });
      next += ptrdiff_t{kRows} * kVectors * kLanes;
      Tile steps;
      scale_sums(sums, scale, steps);
      after_scale(steps, rows);
      if (!epilogue.bounded) update(steps, [](Floats x, int, int) OMF_INLINE { return bound_steps(x); });
      store_steps<true>(steps, epilogue, channel, static_cast<uint8_t*>(to.result), rows);
    }
  };

  if (epilogue.shortcut == Shortcut::kResidual) {
    const PerChannel<kVectors> weight(epilogue.residual_scale + channel);
    return finish_tiles([&](Tile& steps, const TileRows& rows) OMF_INLINE {
      Tile residual;
      rows.each<kRows>([&](int r, int64_t at) OMF_INLINE {
        load_steps(static_cast<const uint8_t*>(to.residual) + at, epilogue.residual_zero, residual[r]);
      });
      update(residual, [&](Floats x, int, int v) OMF_INLINE { return hn::Mul(x, weight[v]); });
      update(steps, [&](Floats x, int r, int v) OMF_INLINE { return hn::Add(x, residual[r][v]); });
    });
  }
  if (epilogue.linear) return finish_tiles([](Tile&, const TileRows&) {});
  const auto gain_and_shift = [&](Tile& steps) OMF_INLINE {
    const PerChannel<kVectors> gain(epilogue.gain + channel);
    update(steps, [&](Floats x, int, int v) OMF_INLINE { return hn::Mul(x, gain[v]); });
    const PerChannel<kVectors> shift(epilogue.shift + channel);
    update(steps, [&](Floats x, int, int v) OMF_INLINE { return hn::Add(x, shift[v]); });
  };
  if (epilogue.shortcut == Shortcut::kLeakyRelu) {
    const PerChannel<kVectors> slope(epilogue.slope + channel);
    return finish_tiles([&](Tile& steps, const TileRows&) OMF_INLINE {
      each_vector<kRows, kVectors>([&](int r, int v) OMF_INLINE { steps[r][v] = leaky_relu(steps[r][v], slope[v]); });
      gain_and_shift(steps);
    });
  }
  finish_tiles([&](Tile& steps, const TileRows&) OMF_INLINE {
    each_vector<kRows, kVectors>([&](int r, int v) OMF_INLINE { steps[r][v] = hard_swish(steps[r][v]); });
    gain_and_shift(steps);
  });
}

#endif  // OMF_PACKS_LEVELS

/// Shortcut::kHardSwish and kLeakyRelu, from float to float. Requires whole vectors of channels.
template <int kVectors>
HWY_INLINE void activate_waiting(const Column<float> waiting, const Epilogue& epilogue, const Destination to) {
  const PerChannel<kVectors> gain(epilogue.gain + waiting.channel);
  const PerChannel<kVectors> shift(epilogue.shift + waiting.channel);
  const auto finish_rows = [&](auto activate) OMF_INLINE {
    float* result = static_cast<float*>(to.result) + to.first + waiting.channel;
    const float* next = waiting.sums;
    for (int64_t left = waiting.rows; left > 0; --left, next += waiting.stride, result += to.stride) {
      Floats row[kVectors];
      OMF_UNROLL for (int v = 0; v < kVectors; ++v) row[v] = activate(load(next + ptrdiff_t{v} * kLanes), v);
      OMF_UNROLL for (int v = 0; v < kVectors; ++v) row[v] = hn::Add(hn::Mul(row[v], gain[v]), shift[v]);
      OMF_UNROLL for (int v = 0; v < kVectors; ++v) store(row[v], result + ptrdiff_t{v} * kLanes);
    }
  };
  if (epilogue.shortcut == Shortcut::kHardSwish) {
    return finish_rows([](Floats x, int) OMF_INLINE { return hard_swish(x); });
  }
  const PerChannel<kVectors> slope(epilogue.slope + waiting.channel);
  finish_rows([&](Floats x, int v) OMF_INLINE { return leaky_relu(x, slope[v]); });
}

/// Takes sums that wait in memory, kVectors to a row, through any epilogue.
template <class Sum, int kVectors>
HWY_NOINLINE void finish_waiting(Column<Sum> waiting, const Epilogue& epilogue, const Destination to) {
  if constexpr (std::is_same_v<Sum, int32_t>) {
    if (const DynamicEpilogue* dynamic = epilogue.dynamic) {
      const SumTile tile{waiting.sums, waiting.rows, waiting.stride, waiting.channel, waiting.channels};
      return dynamic->finish(tile, *dynamic, to);
    }
  }
#if OMF_PACKS_LEVELS
  if constexpr (std::is_same_v<Sum, int32_t>) {
    if (epilogue.shortcut != Shortcut::kNone) return requantize_waiting<kVectors>(waiting, epilogue, to);
  }
#endif
  if constexpr (std::is_same_v<Sum, float>) {
    const bool activates = epilogue.shortcut == Shortcut::kHardSwish || epilogue.shortcut == Shortcut::kLeakyRelu;
    if (activates && waiting.channels == waiting.stride) return activate_waiting<kVectors>(waiting, epilogue, to);
  }
  for (; waiting.channels > 0; waiting.sums += kLanes, waiting.channel += kLanes, waiting.channels -= kLanes) {
    finish(waiting, epilogue, to);
  }
}

/// Writes consecutive rows of a result, for kVectors adjacent vectors of channels, a tile at a time. The simplest
/// epilogues go straight from the registers. For the others, sums wait in a buffer until there are enough of them.
template <class Sum, int kVectors>
class TileWriter {
 public:
  using Vector = decltype(load(static_cast<const Sum*>(nullptr)));
  static constexpr int64_t kWidth = int64_t{kVectors} * kLanes;
  static constexpr int64_t kMostTileRows = 12;
  static constexpr int64_t kWaitingRows = 24;
  /// It lies outside the writer, so that the compiler can keep the writer in registers.
  using Buffer = Sum[(kWaitingRows + kMostTileRows) * kWidth];

  /// `channels` counts from `channel` on, and may be more than kWidth.
  HWY_INLINE TileWriter(const Epilogue& epilogue, const Destination& to, int64_t channel, int64_t channels,
                        Buffer& buffer)
      : epilogue_(epilogue),
        shortcut_(std::is_same_v<Sum, float> || epilogue.bounded ? epilogue.shortcut : Shortcut::kNone),
        scale_(epilogue.scale + channel),
        to_(to),
        channel_(channel),
        channels_(HWY_MIN(channels, kWidth)),
        buffer_(buffer) {}

  /// Takes the first `count` rows of a tile.
  template <int kRows>
  HWY_INLINE void write(Vector (&sums)[kRows][kVectors], int64_t count = kRows) {
    static_assert(kRows <= kMostTileRows);
    if (write_directly(sums, {to_.first + channel_, to_.stride, count, channels_})) {
      to_.first += count * to_.stride;
      return;
    }
    Sum* next = buffer_ + waiting_ * kWidth;
    each_vector<kRows, kVectors>([&](int r, int v) OMF_INLINE {
      hn::Store(sums[r][v], hn::DFromV<Vector>(), next + r * kWidth + ptrdiff_t{v} * kLanes);
    });
    waiting_ += count;
    if (waiting_ >= kWaitingRows) flush();
  }

  /// Must follow the last tile.
  HWY_INLINE void flush() {
    if (waiting_ == 0) return;
    finish_waiting<Sum, kVectors>({buffer_, waiting_, kWidth, channel_, channels_}, epilogue_, to_);
    to_.first += waiting_ * to_.stride;
    waiting_ = 0;
  }

 private:
  template <int kRows>
  HWY_INLINE bool write_directly([[maybe_unused]] Ints (&sums)[kRows][kVectors],
                                 [[maybe_unused]] const TileRows rows) const {
#if OMF_PACKS_LEVELS
    const auto requantize = [&](auto bounds) OMF_INLINE {
      Floats steps[kRows][kVectors];
      scale_sums(sums, PerChannel<kVectors>(scale_), steps);
      store_steps<bounds>(steps, epilogue_, channel_, static_cast<uint8_t*>(to_.result), rows);
      return true;
    };
    if (shortcut_ == Shortcut::kScale) return requantize(std::false_type());
    if (shortcut_ == Shortcut::kRequantize) return requantize(std::true_type());
#endif
    return false;
  }

  template <int kRows>
  HWY_INLINE bool write_directly(Floats (&sums)[kRows][kVectors], const TileRows rows) const {
    if (shortcut_ != Shortcut::kClampFloats || channels_ < kWidth) return false;
    if (const auto* residual = static_cast<const float*>(to_.residual)) {
      rows.each<kRows>([&](int r, int64_t at) OMF_INLINE {
        OMF_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = hn::Add(sums[r][v], load(residual + at + ptrdiff_t{v} * kLanes));
        }
      });
    }
    // With scales of 1, every channel has the same bounds.
    const Floats lowest = splat(epilogue_.lowest[0]);
    const Floats highest = splat(epilogue_.highest[0]);
    each_vector<kRows, kVectors>([&](int r, int v) OMF_INLINE { sums[r][v] = clamp(sums[r][v], lowest, highest); });
    rows.each<kRows>([&, result = static_cast<float*>(to_.result)](int r, int64_t at) OMF_INLINE {
      OMF_UNROLL for (int v = 0; v < kVectors; ++v) store(sums[r][v], result + at + ptrdiff_t{v} * kLanes);
    });
    return true;
  }

  const Epilogue& epilogue_;
  Shortcut shortcut_;  ///< kNone if its values need a clamp that only requantize_waiting() has.
  const float* scale_;
  Destination to_;
  int64_t channel_, channels_;
  Sum* buffer_;
  int64_t waiting_ = 0;
};

}  // namespace
}  // namespace omf::simd
