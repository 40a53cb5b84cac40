// Keys and values are packed into panels, as a layer's weights are, so that both products use the layers' inner loops.

#include "runtime-lite/backends/cpu/attention_products.h"

#include <cmath>

#include "format/half.h"
#include "runtime-lite/backends/cpu/dynamic_matrix.h"
#include "runtime-lite/backends/cpu/epilogue.h"

namespace omf {
namespace {

/// An array at a fixed place in scratch memory.
template <class T>
struct ScratchArray {
  int64_t offset = 0;

  T* in(uint8_t* scratch) const { return reinterpret_cast<T*>(scratch + offset); }
};

/// What the products in float and in INT8 share.
class PackedAttention : public AttentionProducts {
 public:
  int64_t scratch_bytes() const override { return scratch_bytes_; }

 protected:
  PackedAttention(const Attention& op, const AttentionGeometry& g, const simd::Routines& simd)
      : simd_(simd),
        rows_(*simd.sequence),
        scale_(op.scale),
        panel_width_(int64_t{simd.panel_vectors} * simd.lanes),
        key_channels_(round_up(g.keys, simd.lanes)),
        value_channels_(round_up(g.value_size, simd.lanes)),
        scaled_keys_(reserve<float>(panel_width_ * g.key_size)) {}

  template <class T>
  ScratchArray<T> reserve(int64_t count) {
    const ScratchArray<T> array{scratch_bytes_};
    scratch_bytes_ += round_up(count * int64_t{sizeof(T)} + kSlackBytes, kAlignment);
    return array;
  }

  /// Calls use(panel) for those of a matrix with `channels` channels, which take `words` 32-bit words each.
  template <class Use>
  void for_each_panel(int32_t* weights, int64_t channels, int64_t words, Use use) const {
    for (int64_t first = 0; first < channels; first += panel_width_) {
      simd::Panel panel;
      panel.weights = weights + first * words;
      panel.first_channel = first;
      panel.channels = static_cast<int>(std::min(panel_width_, channels - first));
      panel.vectors = static_cast<int>(ceil_div(panel.channels, simd_.lanes));
      use(panel);
    }
  }

  int64_t width_of(const simd::Panel& panel) const { return int64_t{panel.vectors} * simd_.lanes; }

  /// Writes (key - centre) * factor for the panel's keys, one to a column.
  void transpose_keys(const simd::Rows& keys, const simd::Panel& panel, const float* centre, const float* factors,
                      float* out, uint8_t* scratch) const {
    const int64_t width = width_of(panel);
    float* scaled = scaled_keys_.in(scratch);
    rows_.scale_rows(keys.part(panel.first_channel, panel.channels), centre, factors, scaled);
    std::fill(scaled + panel.channels * keys.size, scaled + width * keys.size, 0.0F);
    if (std::min(width, keys.size) >= simd::kTransposeBlock) {
      return simd_.transpose32(reinterpret_cast<const uint32_t*>(scaled), keys.size, width,
                               reinterpret_cast<uint32_t*>(out));
    }
    for (int64_t at = 0; at < width * keys.size; ++at) out[at] = scaled[at % width * keys.size + at / width];
  }

  const simd::Routines& simd_;
  const simd::SequenceRoutines& rows_;
  float scale_;
  int64_t panel_width_;
  int64_t key_channels_, value_channels_;  ///< Of the two packed matrices, in whole vectors.

 private:
  int64_t scratch_bytes_ = 0;
  ScratchArray<float> scaled_keys_;
};

class FloatAttention final : public PackedAttention {
 public:
  FloatAttention(const Attention& op, const AttentionGeometry& g, const simd::Routines& simd)
      : PackedAttention(op, g, simd),
        epilogue_(std::max(g.keys, g.value_size)),
        zeros_(std::max({g.keys, g.key_size, g.value_size}) + kSlackBytes),
        scales_(panel_width_, op.scale),
        keys_(reserve<int32_t>(key_channels_ * g.key_size)),
        values_(reserve<int32_t>(value_channels_ * g.keys)) {}

  bool prepare(const AttentionHead& head, uint8_t* scratch) const override {
    const auto floats_of = [](const simd::Panel& panel) {
      return reinterpret_cast<float*>(const_cast<int32_t*>(panel.weights));
    };
    for_each_panel(keys_.in(scratch), head.keys.count, head.keys.size, [&](const simd::Panel& panel) {
      transpose_keys(head.keys, panel, zeros_.data(), scales_.data(), floats_of(panel), scratch);
    });
    for_each_panel(values_.in(scratch), head.values.size, head.values.count, [&](const simd::Panel& panel) {
      const int64_t width = width_of(panel);
      for (int64_t key = 0; key < head.values.count; ++key) {
        float* step = floats_of(panel) + key * width;
        std::fill(std::copy_n(head.values[key] + panel.first_channel, panel.channels, step), step + width, 0.0F);
      }
    });
    return true;
  }

  void score(const AttentionHead& head, const simd::Rows& queries, float* scores, int64_t stride,
             uint8_t* scratch) const override {
    multiply(queries, keys_.in(scratch), head.keys.count, {scores, nullptr, 0, stride});
  }

  void weigh(const AttentionHead& head, float* scores, int64_t rows, int64_t stride, float* largest,
             const simd::Destination& to, uint8_t* scratch) const override {
    float totals[kBlockRows];
    for (int64_t row = 0; row < rows; ++row) {
      const simd::Powers powers = rows_.exponentiate(scores + row * stride, head.keys.count, scores + row * stride);
      largest[row] = std::isnan(powers.total) ? powers.total : powers.largest;
      totals[row] = powers.total;
    }
    multiply({scores, rows, head.keys.count, stride}, values_.in(scratch), head.values.size, to);
    for (int64_t row = 0; row < rows; ++row) {
      float* result = static_cast<float*>(to.result) + to.first + row * to.stride;
      simd_.shift_and_scale(result, 0, 1 / totals[row], result, head.values.size);
    }
  }

 private:
  void multiply(const simd::Rows& rows, int32_t* weights, int64_t channels, const simd::Destination& to) const {
    for_each_panel(weights, channels, rows.size, [&](simd::Panel panel) {
      panel.steps = rows.size;
      simd_.multiply({reinterpret_cast<const uint8_t*>(rows.first), rows.count, rows.stride * 4}, panel,
                     reinterpret_cast<const int32_t*>(zeros_.data()), epilogue_.get(), to);
    });
  }

  EpiloguePlan epilogue_;
  std::vector<float> zeros_, scales_;
  ScratchArray<int32_t> keys_, values_;
};

/// Every query, key and value has a scale of its own, and so has each run of a query's weights.
///
/// Keys and values are first centred on their means. A softmax does not see what all scores of a query share, and the
/// mean of the values is added back at the end. So channels with a large offset cost no levels, and the weights that
/// round to zero count as if they were those of an average value.
///
/// The scale of a value has to go with its weight, since it varies along the sum. Adding its logarithm to the score
/// does that, at no cost.
class IntegerAttention final : public PackedAttention {
 public:
  IntegerAttention(const Attention& op, const AttentionGeometry& g, const simd::Routines& simd)
      : PackedAttention(op, g, simd),
        packing_(packing_for(*simd.integer)),
        per_step_(packing_ == simd::Packing::kPairs    ? 2
                  : packing_ == simd::Packing::kOctets ? 8
                                                       : 4),
        offset_(LevelRows::offset(packing_, simd)),
        runs_(ceil_div(g.keys, kRun)),
        zeros_(g.value_size + kSlackBytes),
        ones_(g.value_size + kSlackBytes, 1.0F),
        keys_(reserve<int32_t>(key_channels_ * words_for(g.key_size))),
        values_(reserve<int32_t>(value_channels_ * runs_ * words_for(kRun))),
        first_scores_(reserve<int32_t>(key_channels_)),
        first_results_(reserve<int32_t>(value_channels_ * runs_)),
        key_mean_(reserve<float>(g.key_size)),
        value_mean_(reserve<float>(g.value_size)),
        key_sums_(reserve<float>(key_channels_)),
        key_steps_(reserve<float>(key_channels_)),
        value_logs_(reserve<float>(key_channels_)),
        value_gains_(reserve<float>(key_channels_)),
        value_step_(reserve<float>(1)),
        staged_(reserve<float>(std::max(panel_width_ * g.key_size, kRun * g.value_size))),
        run_tops_(reserve<float>(runs_ * kBlockRows)),
        run_totals_(reserve<float>(runs_ * kBlockRows)),
        levels_(reserve<uint8_t>(LevelRows::bytes(kBlockRows, std::max(g.keys, g.key_size)))) {}

  bool prepare(const AttentionHead& head, uint8_t* scratch) const override {
    if (!find_mean(head.keys, key_mean_.in(scratch)) || !find_mean(head.values, value_mean_.in(scratch))) return false;
    pack_keys(head.keys, scratch);
    pack_values(head.values, scratch);
    return true;
  }

  void score(const AttentionHead& head, const simd::Rows& queries, float* scores, int64_t stride,
             uint8_t* scratch) const override {
    const LevelRows levels(levels_.in(scratch), queries.count, queries.size);
    simd::RowScale scales[kBlockRows];
    for (int64_t row = 0; row < queries.count; ++row) {
      scales[row] = rows_.quantize_row(queries[row], nullptr, nullptr, queries.size, levels.row(row));
    }
    const simd::DynamicEpilogue epilogue{
        rows_.finish, scales, 0, key_sums_.in(scratch), key_steps_.in(scratch), value_logs_.in(scratch)};
    multiply(levels.as_operand(packing_, simd_), queries.size, keys_.in(scratch), head.keys.count,
             first_scores_.in(scratch), epilogue, {scores, nullptr, 0, stride});
  }

  void weigh(const AttentionHead& head, float* scores, int64_t rows, int64_t stride, float* largest,
             const simd::Destination& to, uint8_t* scratch) const override {
    const int64_t keys = head.keys.count;
    const int64_t runs = ceil_div(keys, kRun);
    const LevelRows levels(levels_.in(scratch), rows, keys);
    // Both are [row][run]. The first holds the largest score of a run, and then what its weights count for.
    float* tops = run_tops_.in(scratch);
    float* totals = run_totals_.in(scratch);
    for (int64_t row = 0; row < rows; ++row) {
      float* top = tops + row * runs;
      for (int64_t run = 0; run < runs; ++run) {
        top[run] = rows_.largest(scores + row * stride + run * kRun, std::min(kRun, keys - run * kRun));
      }
      largest[row] = *std::max_element(top, top + runs);
    }
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t first = 0, at = row * runs; first < keys; first += kRun, ++at) {
        totals[at] = rows_.quantize_powers(scores + row * stride + first, tops[at], value_gains_.in(scratch) + first,
                                           std::min(kRun, keys - first), levels.row(row) + first);
        tops[at] -= largest[row];
      }
    }
    simd_.unary({UnaryKind::kExp}, tops, tops, rows * runs);
    for (int64_t at = 0; at < rows * runs; at += runs) {
      float total = 0;
      for (int64_t run = 0; run < runs; ++run) total += tops[at + run] * totals[at + run];
      const float factor = *value_step_.in(scratch) / total;
      for (int64_t run = 0; run < runs; ++run) tops[at + run] *= factor;
    }
    add_up_runs(head, levels.as_operand(packing_, simd_), tops, to, scratch);
  }

 private:
  /// How many weights share a scale. Far from the keys that a query attends to, its many small weights then still have
  /// levels to round to.
  static constexpr int64_t kRun = 256;
  static constexpr float kTopLevel = INT8_MAX;
  /// A peak below this counts as this, so that its inverse is finite.
  static constexpr float kSmallestPeak = 1e-30F;

  /// The packings that need corrections or a check of the weights would take too long to make in a run.
  static simd::Packing packing_for(const simd::IntegerRoutines& integer) {
    const bool is_plain = !integer.quads_saturate && integer.packing != simd::Packing::kShuffled;
    return is_plain ? integer.packing : simd::Packing::kPairs;
  }

  /// At least log(x), and at most 0.06 more. It is read off the bits, and so is the same with every C library.
  static float rough_logarithm(float x) {
    constexpr float kMostShortfall = 0.0861F;  // Of the line between two powers of two, below the binary logarithm.
    constexpr float kLogOf2 = 0.69314718F;
    return (static_cast<float>(bit_cast<int32_t>(x) - bit_cast<int32_t>(1.0F)) * 0x1p-23F + kMostShortfall) * kLogOf2;
  }

  /// Per channel of a panel.
  int64_t words_for(int64_t depth) const { return ceil_div(depth, per_step_) * (per_step_ == 8 ? 2 : 1); }

  /// False unless it is finite.
  bool find_mean(const simd::Rows& rows, float* mean) const {
    simd_.window_sum({rows.first, 1, rows.count, 0, rows.stride, rows.size}, false, mean);
    simd_.shift_and_scale(mean, 0, 1 / static_cast<float>(rows.count), mean, rows.size);
    return std::isfinite(simd_.sum(mean, rows.size));
  }

  /// `sums` is indexed by channel.
  void pack(const simd::Rows& levels, const simd::Panel& panel, int32_t* sums) const {
    rows_.pack_levels(levels, packing_, panel.vectors, const_cast<int32_t*>(panel.weights), sums + panel.first_channel);
  }

  void pack_keys(const simd::Rows& keys, uint8_t* scratch) const {
    float* factors = key_steps_.in(scratch);
    int32_t* sums = first_scores_.in(scratch);
    float* columns = staged_.in(scratch);
    rows_.row_peaks(keys, key_mean_.in(scratch), factors);
    for (int64_t key = 0; key < keys.count; ++key) factors[key] = kTopLevel / (factors[key] + kSmallestPeak);
    for_each_panel(keys_.in(scratch), keys.count, words_for(keys.size), [&](const simd::Panel& panel) {
      transpose_keys(keys, panel, key_mean_.in(scratch), factors + panel.first_channel, columns, scratch);
      pack({columns, keys.size, panel.channels, width_of(panel)}, panel, sums);
    });
    float* float_sums = key_sums_.in(scratch);
    for (int64_t key = 0; key < keys.count; ++key) {
      factors[key] = scale_ / factors[key];
      float_sums[key] = static_cast<float>(sums[key]);
      sums[key] *= offset_;
    }
  }

  void pack_values(const simd::Rows& values, uint8_t* scratch) const {
    // A value that is all but the mean gains no more than this, which keeps the weights in range.
    constexpr float kLeastShareOfTop = 1.0F / 256;
    float* logs = value_logs_.in(scratch);
    float* gains = value_gains_.in(scratch);
    rows_.row_peaks(values, value_mean_.in(scratch), logs);
    const float top = rows_.largest(logs, values.count) + kSmallestPeak;
    const float inverse = 1 / top;
    for (int64_t key = 0; key < values.count; ++key) {
      logs[key] = rough_logarithm(logs[key] * inverse + kLeastShareOfTop);
      gains[key] = -logs[key];
    }
    simd_.unary({UnaryKind::kExp}, gains, gains, values.count);
    *value_step_.in(scratch) = top / kTopLevel;

    for (int64_t run = 0; run * kRun < values.count; ++run) {
      const int64_t count = std::min(kRun, values.count - run * kRun);
      float factors[kRun];
      simd_.shift_and_scale(gains + run * kRun, 0, kTopLevel * inverse, factors, count);
      float* levels = staged_.in(scratch);
      rows_.scale_rows(values.part(run * kRun, count), value_mean_.in(scratch), factors, levels);
      int32_t* sums = first_results_.in(scratch) + run * value_channels_;
      for_each_panel(values_of(run, scratch), values.size, words_for(count), [&](const simd::Panel& panel) {
        pack({levels + panel.first_channel, count, panel.channels, values.size}, panel, sums);
      });
      for (int64_t channel = 0; channel < values.size; ++channel) sums[channel] *= offset_;
    }
  }

  int32_t* values_of(int64_t run, uint8_t* scratch) const {
    return values_.in(scratch) + run * value_channels_ * words_for(kRun);
  }

  /// `steps` is [row][run].
  void add_up_runs(const AttentionHead& head, simd::Matrix weights, const float* steps, simd::Destination to,
                   uint8_t* scratch) const {
    const int64_t runs = ceil_div(head.keys.count, kRun);
    simd::RowScale scales[kBlockRows];
    simd::DynamicEpilogue epilogue{rows_.finish,  scales,       to.first,
                                   zeros_.data(), ones_.data(), value_mean_.in(scratch)};
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t row = 0; row < weights.rows; ++row) scales[row] = {0, steps[row * runs + run]};
      multiply(weights, std::min(kRun, head.keys.count - run * kRun), values_of(run, scratch), head.values.size,
               first_results_.in(scratch) + run * value_channels_, epilogue, to);
      weights.data += packing_ == simd::Packing::kPairs ? 2 * kRun : kRun;
      epilogue.bias = zeros_.data();
      to.residual = to.result;
    }
  }

  void multiply(const simd::Matrix& rows, int64_t depth, int32_t* weights, int64_t channels, const int32_t* first_sums,
                const simd::DynamicEpilogue& epilogue, const simd::Destination& to) const {
    for_each_panel(weights, channels, words_for(depth), [&](simd::Panel panel) {
      panel.packing = packing_;
      panel.steps = ceil_div(depth, per_step_);
      multiply_dynamic(simd_, rows, panel, first_sums, epilogue, to);
    });
  }

  simd::Packing packing_;
  int64_t per_step_;  ///< How many levels of a channel one step of a product takes.
  int32_t offset_;
  int64_t runs_;
  std::vector<float> zeros_, ones_;

  // Of the head.
  ScratchArray<int32_t> keys_, values_;
  ScratchArray<int32_t> first_scores_, first_results_;  ///< What the sums of the two products start from.
  ScratchArray<float> key_mean_, value_mean_;
  ScratchArray<float> key_sums_, key_steps_;
  /// A level of a value stands for value_step / gain. The logarithms are those of 1 / gain.
  ScratchArray<float> value_logs_, value_gains_, value_step_;
  ScratchArray<float> staged_;

  // Of the block.
  ScratchArray<float> run_tops_, run_totals_;
  ScratchArray<uint8_t> levels_;
};

}  // namespace

std::shared_ptr<const AttentionProducts> AttentionProducts::create(const Attention& op,
                                                                   const AttentionGeometry& geometry,
                                                                   const simd::Routines& simd) {
  if (op.int8_products) return std::make_shared<IntegerAttention>(op, geometry, simd);
  return std::make_shared<FloatAttention>(op, geometry, simd);
}

}  // namespace omf
