#pragma once

#include <optional>

#include "converter/frontend/lowering/term.h"

// The parts of a transformer that newer formats have as single operators.

namespace omf {

/// From [batch, tokens, heads * size] to [batch, heads, tokens, size]. What has that form already stays as it is.
Term split_heads(Term x, int64_t heads);
Term merge_heads(Term x);

/// What to add to scores: 0 where `is_visible`, and `hidden` elsewhere.
Term mask_bias(Term is_visible, float hidden = -kInfinity);
/// The bias [queries, keys] by which query i sees the keys up to `past` + i.
Term causal_bias(Builder& b, int64_t queries, int64_t keys, int64_t past);

struct AttentionArguments {
  Term query, key, value;      ///< Split into heads. Several heads of the query may share one of the other two.
  std::optional<float> scale;  ///< By default, one over the square root of a head's size.
  float softcap = 0;           ///< If positive, tanh squeezes the scores into this range.
  std::vector<Term> biases;    ///< Each broadcasts to [batch, heads, queries, keys].
};

struct AttentionSteps {
  Term scores, capped, biased, weights;
  Term output;  ///< Still split into heads.
};

/// Scaled dot-product attention.
AttentionSteps lower_attention(const AttentionArguments& arguments);

/// Rotates pairs of the first features of each head: neighbours if `interleaved`, or else one from each half. `x` is
/// split into heads, and `cosines` and `sines` are [batch, tokens, pairs].
Term lower_rotary_embedding(Term x, Term cosines, Term sines, bool interleaved);

}  // namespace omf
