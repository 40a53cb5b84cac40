// Attention takes a block of queries at a time from their scores to their results, so the scores never leave the cache.
// A few queries, as in a decoder's step, would not repay packing the keys and values, and read them where they lie.

#include <cmath>

#include "runtime-lite/backends/cpu/attention_products.h"
#include "runtime-lite/backends/cpu/kernel.h"

namespace omf {
namespace {

class AttentionKernel {
 public:
  AttentionKernel(const Attention& op, const KernelSetup& setup)
      : op_(op), g_(op.geometry(setup.program.operands(setup.operation))), simd_(&setup.simd) {
    constexpr int64_t kMostQueriesWithoutPacking = 4;
    if (op.int8_products || g_.queries > kMostQueriesWithoutPacking) {
      products_ = AttentionProducts::create(op, g_, setup.simd);
    }
  }

  int64_t scratch_bytes() const { return scores_bytes() + (products_ != nullptr ? products_->scratch_bytes() : 0); }

  /// A task is one block of queries of one head. Those that share their keys are adjacent.
  void operator()(const Call& call) const {
    constexpr int64_t kProductsPerCycle = 16;
    const int64_t blocks = ceil_div(g_.queries, kBlockRows);
    const int64_t tasks_per_key_head = g_.group() * blocks;
    const int64_t products = g_.batch * g_.heads * g_.queries * g_.keys * (g_.key_size + g_.value_size);
    const auto work = [&](int64_t begin, int64_t end, uint8_t* scratch) {
      AttentionHead seen{};
      bool is_packed = false;
      for (int64_t task = begin; task < end; ++task) {
        const Query first{task / blocks / g_.heads, task / blocks % g_.heads, task % blocks * kBlockRows};
        const int64_t rows = std::min(kBlockRows, g_.queries - first.token);
        if (products_ != nullptr && (task == begin || task % tasks_per_key_head == 0)) {
          seen = head_of(call, first, keys_in_sight(call, first));
          is_packed = seen.keys.count > 0 && products_->prepare(seen, scratch + scores_bytes());
        }
        if (is_packed) {
          attend_together(call, seen, first, rows, scratch);
        } else {
          for (int64_t row = 0; row < rows; ++row) attend_alone(call, first.later(row), scratch);
        }
      }
    };
    call.parallel(g_.batch * g_.heads * blocks, products / kProductsPerCycle, work);
  }

 private:
  static constexpr int64_t kBlockRows = AttentionProducts::kBlockRows;

  struct Query {
    int64_t sequence, head, token;

    Query later(int64_t tokens) const { return {sequence, head, token + tokens}; }
    int64_t in(const AttentionGeometry::Strides& strides) const { return strides.at(sequence, head, token); }
  };

  int64_t scores_stride() const { return round_up(g_.keys, kAlignment / 4); }
  int64_t scores_bytes() const { return (products_ != nullptr ? kBlockRows : 1) * scores_stride() * 4 + kSlackBytes; }

  AttentionHead head_of(const Call& call, const Query& query, int64_t keys) const {
    const Query first{query.sequence, query.head / g_.group(), 0};
    return {{call.in<float>(Attention::kKey) + first.in(g_.key), keys, g_.key_size, g_.key.token},
            {call.in<float>(Attention::kValue) + first.in(g_.value), keys, g_.value_size, g_.value.token}};
  }

  /// How many keys are left without those at the end that no query sees, such as padding. It covers all queries that
  /// share their keys with this one.
  int64_t keys_in_sight(const Call& call, const Query& query) const {
    const auto* mask = call.in<float>(Attention::kMask);
    if (mask == nullptr) return g_.keys;
    const int64_t first_head = query.head / g_.group() * g_.group();
    int64_t keys = 0;
    for (int64_t head = first_head; head < first_head + (g_.mask.head != 0 ? g_.group() : 1); ++head) {
      // Last query first, since in a causal mask that one sees the most.
      for (int64_t token = g_.mask.token != 0 ? g_.queries : 1; token-- > 0;) {
        const float* row = mask + g_.mask.at(query.sequence, head, token);
        int64_t end = g_.keys;
        while (end > keys && row[end - 1] >= 1) --end;
        keys = end;
      }
    }
    return keys;
  }

  void add_mask_and_bias(const Call& call, const Query& query, int64_t keys, float* scores) const {
    if (const auto* mask = call.in<float>(Attention::kMask)) {
      simd_->sequence->add_mask(mask + query.in(g_.mask), op_.mask_value, keys, scores);
    }
    if (const auto* bias = call.in<float>(Attention::kBias)) {
      simd_->binary(BinaryKind::kAdd, scores, bias + query.in(g_.bias), scores, keys);
    }
  }

  void attend_together(const Call& call, const AttentionHead& head, const Query& first, int64_t rows,
                       uint8_t* scratch) const {
    auto* scores = reinterpret_cast<float*>(scratch);
    const simd::Rows queries{call.in<float>(Attention::kQuery) + first.in(g_.query), rows, g_.key_size, g_.query.token};
    products_->score(head, queries, scores, scores_stride(), scratch + scores_bytes());
    for (int64_t row = 0; row < rows; ++row) {
      add_mask_and_bias(call, first.later(row), head.keys.count, scores + row * scores_stride());
    }
    float largest[kBlockRows];
    products_->weigh(head, scores, rows, scores_stride(), largest,
                     {call.out(), nullptr, first.in(g_.result), g_.heads * g_.value_size}, scratch + scores_bytes());

    // A query that sees no key weighs the hidden ones too, in a way that only the plain formula gives.
    for (int64_t row = 0; row < rows; ++row) {
      const bool sees_a_key = std::isfinite(largest[row]) && largest[row] > Attention::kHighestMaskValue / 2;
      if (!sees_a_key) attend_alone(call, first.later(row), scratch);
    }
  }

  /// In float, and with all keys.
  void attend_alone(const Call& call, const Query& query, uint8_t* scratch) const {
    const simd::SequenceRoutines& routines = *simd_->sequence;
    const AttentionHead head = head_of(call, query, g_.keys);
    auto* scores = reinterpret_cast<float*>(scratch);
    float* result = call.out<float>() + query.in(g_.result);
    routines.dot_rows(call.in<float>(Attention::kQuery) + query.in(g_.query), head.keys, op_.scale, scores);
    add_mask_and_bias(call, query, g_.keys, scores);
    const float total = routines.exponentiate(scores, g_.keys, scores).total;
    if (op_.zeroes_nan && std::isnan(total)) {
      std::fill_n(result, g_.value_size, 0.0F);
    } else {
      routines.weigh_rows(scores, head.values, 1 / total, result);
    }
  }

  Attention op_;
  AttentionGeometry g_;
  const simd::Routines* simd_;
  std::shared_ptr<const AttentionProducts> products_;  ///< Null where each query goes alone.
};

}  // namespace

Kernel make_kernel(const Attention& op, const KernelSetup& setup) {
  AttentionKernel kernel(op, setup);
  const int64_t scratch_bytes = kernel.scratch_bytes();
  return {std::move(kernel), scratch_bytes};
}

}  // namespace omf
