#pragma once

#include "format/ops/common.h"
#include "format/ops/elementwise.h"

namespace omf {

/// The lengths of an Attention, and where each of its operands has its rows.
struct AttentionGeometry {
  /// In elements. An operand that is repeated along an axis has 0 there.
  struct Strides {
    int64_t batch = 0, head = 0, token = 0;

    int64_t at(int64_t sequence, int64_t head_index, int64_t token_index) const {
      return sequence * batch + head_index * head + token_index * token;
    }
  };

  int64_t batch = 1, heads = 1, key_heads = 1, queries = 1, keys = 1, key_size = 1, value_size = 1;
  Strides query, key, value, mask, bias, result;

  /// How many adjacent heads of the query share one head of the keys and values.
  int64_t group() const { return heads / key_heads; }
};

/// Scaled dot-product attention. For each head it computes
///
///     softmax(query * key' * scale + mask * mask_value + bias) * value
///
/// and gives [batch, queries, heads, value size].
struct Attention {
  static constexpr const char* kName = "Attention";
  static constexpr Traits kTraits{QuantRule::kNever, CostRule::kProducts, AxisRule::kFixed, {OperandRole::kData}};
  /// A score that is this far down has no weight beside an ordinary one. BERT's first implementation chose it.
  static constexpr float kHighestMaskValue = -10000;

  enum Operand : size_t {
    kQuery,  ///< [batch, queries, heads, key size]
    kKey,    ///< [batch, keys, key heads, key size]
    kValue,  ///< [batch, keys, key heads, value size]
    /// Optional [batch, heads, queries, keys], or 1 on any of the first three axes. It is 0 where a query sees a key,
    /// and 1 where it does not. Models compute it in floats, and with those any other number keeps its meaning too.
    kMask,
    kBias,  ///< Optional, and shaped like a mask.
    kOperandCount,
  };

  float scale = 1;
  /// At most kHighestMaskValue. Which it is only shows in a query that sees no key: that weighs the keys as if there
  /// were no mask, or all alike if this is so large that it swallows the scores, or gives NaN if it is infinite.
  float mask_value = -kInfinity;
  bool zeroes_nan = false;     ///< A query whose weights are NaN gives zeros, as in PyTorch.
  bool heads_first = false;    ///< Keys and values are [batch, key heads, keys, size], as in most caches.
  bool int8_products = false;  ///< Both products round their factors to 8 bits, with scales found at run time.

  template <class Self, class Visit>
  static void attributes(Self& self, Visit& visit) {
    visit("scale", self.scale)("mask_value", self.mask_value)("zeroes_nan", self.zeroes_nan);
    visit("heads_first", self.heads_first)("int8_products", self.int8_products);
  }
  /// Throws unless the operands fit each other.
  AttentionGeometry geometry(const Operands& in) const;
  Types infer(const Operands& in) const;
  int64_t multiply_accumulates(const Operands& in) const;
  static ValueRule value_rule(const Operands& /*in*/) { return ValueRule::kComputed; }
  static PrecisionNeed precision_need(size_t /*operand*/) { return PrecisionNeed::kHalf; }
  /// The batch and the queries pass through.
  static SourceAxis source_axis(const Operands& in, size_t operand, int64_t result_axis);
};

}  // namespace omf
