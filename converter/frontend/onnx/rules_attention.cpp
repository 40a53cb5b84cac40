// Attention and rotary embeddings: ONNX's own, and the fused ones of ONNX Runtime.

#include "converter/frontend/lowering/attention.h"
#include "converter/frontend/lowering/integer_products.h"
#include "converter/frontend/lowering/layers.h"
#include "converter/frontend/onnx/quant_inputs.h"
#include "converter/frontend/onnx/rules.h"

namespace omf {
namespace {

using N = const SourceNode&;

/// The keys or values of earlier runs, if there are any, and then `own`.
Term after_past(ValueId past, Term own) {
  return past == kAbsent ? own : Term(own.builder(), own.builder().concat({past, own.id()}, 2));
}

/// [batch, 1, 1, keys]: whether a key lies before its sequence's entry in `lengths`.
Term is_within_length(Term lengths, int64_t keys) {
  const Term by_sequence = lengths.cast(DType::kInt64).reshape({product(lengths.shape()), 1, 1, 1});
  return index_ramp(lengths.builder(), keys) < by_sequence;
}

/// A mask of bools or of floats as a bias. It hides the keys that it is too short for.
Term standard_mask(Builder& b, ValueId mask, int64_t keys) {
  const Term bias = b.type(mask).dtype == DType::kBool ? mask_bias({b, mask}) : Term(b, mask);
  const int64_t missing = keys - b.type(mask).channels();
  if (missing <= 0 || b.rank(mask) == 0) return bias;
  Pad pad{.before = Shape(b.rank(mask)), .after = Shape(b.rank(mask))};
  pad.after.back() = missing;
  return {b, b.add(pad, {bias.id(), b.scalar(-kInfinity)})};
}

Results attention(ImportBuilder& b, N node) {
  enum Input : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };
  node.ignore("softmax_precision");  // It is always computed in float32.
  const int64_t shared_heads = node.integer("kv_num_heads", 0);
  AttentionArguments arguments{
      .query = split_heads({b, node[kQuery]}, node.integer("q_num_heads", 0)),
      .key = after_past(node.optional(kPastKey), split_heads({b, node[kKey]}, shared_heads)),
      .value = after_past(node.optional(kPastValue), split_heads({b, node[kValue]}, shared_heads)),
      .scale = node.find<float>("scale"),
      .softcap = node.real("softcap", 0)};
  const int64_t keys = arguments.key.shape()[2];
  if (node.has(kMask)) arguments.biases.push_back(standard_mask(b, node[kMask], keys));
  if (node.flag("is_causal")) {
    if (node.has(kKeyCounts))
      unsupported("runtimes disagree on is_causal with nonpad_kv_seqlen; give the mask as attn_mask");
    const int64_t past = node.has(kPastKey) && b.rank(node[kPastKey]) == 4 ? b.shape(node[kPastKey])[2] : 0;
    arguments.biases.push_back(causal_bias(b, arguments.query.shape()[2], keys, past));
  }
  if (node.has(kKeyCounts)) arguments.biases.push_back(mask_bias(is_within_length({b, node[kKeyCounts]}, keys)));

  const AttentionSteps steps = lower_attention(arguments);
  const std::vector<Term> shown{steps.scores, steps.capped, steps.biased, steps.weights};
  const int64_t mode = node.integer("qk_matmul_output_mode", 0);
  require(mode >= 0 && mode < std::ssize(shown), "qk_matmul_output_mode is out of range");
  const Term output = b.rank(node[kQuery]) == 3 ? merge_heads(steps.output) : steps.output;
  return {{output.id(), arguments.key.id(), arguments.value.id(), shown[mode].id()}};
}

/// Rotates `x`, which is split into heads, by the rows of two tables at `positions` [batch, tokens].
Term rotate_at(Term x, ValueId cosines, ValueId sines, Term positions, bool interleaved) {
  Builder& b = x.builder();
  const Term cosine = Term(b, cosines).gather(0, positions);
  return lower_rotary_embedding(x, cosine, Term(b, sines).gather(0, positions), interleaved);
}

void check_rotated_features(N node, Term x, ValueId cosines) {
  const int64_t features = node.integer("rotary_embedding_dim", 0);
  require((features == 0 ? x.shape()[3] : features) == 2 * x.builder().type(cosines).channels(),
          "the cosines do not match rotary_embedding_dim");
}

Term rotary_embedding(Builder& b, N node) {
  const Term x = split_heads({b, node[0]}, node.integer("num_heads", 0));
  check_rotated_features(node, x, node[1]);
  const bool interleaved = node.flag("interleaved");
  const Term turned = node.has(3) ? rotate_at(x, node[1], node[2], {b, node[3]}, interleaved)
                                  : lower_rotary_embedding(x, {b, node[1]}, {b, node[2]}, interleaved);
  return b.rank(node[0]) == 3 ? merge_heads(turned) : turned;
}

// The rest are ONNX Runtime's.

Term fused_rotary_embedding(Builder& b, N node) {
  enum Input : uint8_t { kInput, kPositions, kCosines, kSines };
  node.expect("is_packed_batching", 0);
  if (node.real("scale", 1) != 1) unsupported("a scale is not supported");
  int64_t heads = node.integer("num_heads", 0);
  if (heads == 0) heads = b.type(node[kInput]).channels() / std::max<int64_t>(2 * b.type(node[kCosines]).channels(), 1);
  const Term x = split_heads({b, node[kInput]}, heads);
  check_rotated_features(node, x, node[kCosines]);
  Term positions(b, node[kPositions]);
  const bool gives_only_first = product(positions.shape()) == 1;
  if (gives_only_first) positions = positions.reshape({1, 1}) + index_ramp(b, x.shape()[2]);
  const Term turned = rotate_at(x, node[kCosines], node[kSines], positions, node.flag("interleaved"));
  return b.rank(node[kInput]) == 3 ? merge_heads(turned) : turned;
}

/// A mask has the end of each sequence, perhaps followed by the starts, or an entry for each key, or for each query and
/// key.
Term visible_keys(Term mask, int64_t batch, int64_t keys) {
  const Shape& shape = mask.shape();
  if (shape == Shape{batch}) return is_within_length(mask, keys);
  if (shape == Shape{2 * batch})
    return is_within_length(mask.slice(0, 0, batch), keys) & !is_within_length(mask.slice(0, batch, batch), keys);
  if (shape.size() != 2 && shape.size() != 3)
    unsupported("a mask of the shape ", to_string(shape), " is not supported");
  return (mask > 0.0).reshape({shape[0], 1, shape.size() == 3 ? shape[1] : 1, shape.back()});
}

/// What Attention, QAttention and MultiHeadAttention share. Gives the output, with its heads merged.
ValueId attend_with_masks(N node, AttentionArguments arguments, ValueId mask, ValueId bias) {
  Builder& b = arguments.query.builder();
  const Shape& query = arguments.query.shape();
  const int64_t keys = arguments.key.shape()[2];
  const float hidden = node.real("mask_filter_value", -10000);
  if (const float scale = node.real("scale", 0); scale != 0) arguments.scale = scale;
  if (mask != kAbsent) arguments.biases.push_back(mask_bias(visible_keys({b, mask}, query[0], keys), hidden));
  if (bias != kAbsent) arguments.biases.emplace_back(b, bias);
  if (node.flag("unidirectional")) arguments.biases.push_back(causal_bias(b, query[2], keys, keys - query[2]));
  return merge_heads(lower_attention(arguments).output).id();
}

/// From one tensor that holds queries, keys and values side by side. `past` is [2, batch, heads, tokens, size].
Results attend_to_self(N node, Term projected, ValueId mask, ValueId past, ValueId bias) {
  Builder& b = projected.builder();
  node.expect("do_rotary", 0);
  node.expect("past_present_share_buffer", 0);
  check_rank(b.type(projected.id()), 3);
  const Shape sizes = node.find<Shape>("qkv_hidden_sizes").value_or(Shape(3, projected.shape()[2] / 3));
  const std::vector<ValueId> parts = split_into(b, projected.id(), 2, sizes);
  require(parts.size() == 3, "qkv_hidden_sizes must have three entries");
  const auto heads_of = [&](size_t part) { return split_heads({b, parts[part]}, node.required<int64_t>("num_heads")); };
  const auto past_of = [&](int64_t part) { return past == kAbsent ? kAbsent : pick_index(b, past, 0, part); };
  const AttentionArguments arguments{
      .query = heads_of(0), .key = after_past(past_of(0), heads_of(1)), .value = after_past(past_of(1), heads_of(2))};
  const ValueId output = attend_with_masks(node, arguments, mask, bias);
  return {{output, node.wants(1) ? stack(b, {arguments.key.id(), arguments.value.id()}, 0) : kAbsent}};
}

Results fused_attention(ImportBuilder& b, N node) {
  enum Input : uint8_t { kInput, kWeights, kBias, kMask, kPast, kScoreBias };
  Term projected(b, lower_matmul(b, node[kInput], node[kWeights]));
  if (node.has(kBias)) projected = projected + Term(b, node[kBias]);
  return attend_to_self(node, projected, node.optional(kMask), node.optional(kPast), node.optional(kScoreBias));
}

Results quantized_attention(ImportBuilder& b, N node) {
  enum Input : uint8_t { kInput, kWeights, kBias, kScale, kWeightScale, kMask, kZeroPoint, kWeightZeroPoint, kPast };
  const IntegerOperand input{node[kInput], quant_input(b, node, kZeroPoint, node[kInput], -2)};
  const Term sums =
      lower_integer_matmul(b, input, {node[kWeights], quant_input(b, node, kWeightZeroPoint, node[kWeights], -1)});
  const Term projected = sums * (Term(b, node[kScale]) * Term(b, node[kWeightScale])) + Term(b, node[kBias]);
  return attend_to_self(node, projected, node.optional(kMask), node.optional(kPast), kAbsent);
}

Results multi_head_attention(Builder& b, N node) {
  enum Input : uint8_t { kQuery, kKey, kValue, kBias, kMask, kScoreBias, kPastKey, kPastValue };
  std::vector<ValueId> parts{node[kQuery], node.optional(kKey), node.optional(kValue)};
  if (!node.has(kValue)) {
    // The last input that is there is [batch, tokens, heads, 3 or 2, size], and holds the missing ones too.
    const Input packed = node.has(kKey) ? kKey : kQuery;
    check_rank(b.type(node[packed]), 5);
    const Shape& shape = b.shape(node[packed]);
    require(shape[3] == std::ssize(parts) - packed, "input ", int{packed}, " does not pack the missing inputs");
    for (int64_t part = 0; part < shape[3]; ++part)
      parts[packed + part] = b.reshape(b.slice(node[packed], 3, part, 1), {shape[0], shape[1], shape[2] * shape[4]});
  }
  check_rank(b.type(parts[kQuery]), 3);
  // The bias has a part for each of the three. Keys and values that come split into heads have had theirs.
  const auto heads_of = [&](Input input) {
    require(parts[input] != kAbsent, "the keys are missing");
    Term x(b, parts[input]);
    if (node.has(kBias) && b.rank(x.id()) == 3) {
      x = x + Term(b, node[kBias]).slice(0, input * b.type(parts[kQuery]).channels(), x.shape()[2]);
    }
    return split_heads(x, node.required<int64_t>("num_heads"));
  };
  const AttentionArguments arguments{.query = heads_of(kQuery),
                                     .key = after_past(node.optional(kPastKey), heads_of(kKey)),
                                     .value = after_past(node.optional(kPastValue), heads_of(kValue))};
  if (node.flag("unidirectional") && b.rank(parts[kKey]) == 4)
    unsupported("unidirectional needs keys of its own tokens");
  const ValueId output = attend_with_masks(node, arguments, node.optional(kMask), node.optional(kScoreBias));
  return {{output, arguments.key.id(), arguments.value.id()}};
}

/// A decoder's attention over a cache, of which each sequence has filled a part of its own.
Results group_query_attention(ImportBuilder& b, N node) {
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastPositions,
    kTotalLength,
    kCosines,
    kSines,
    kPositions,
    kScoreBias
  };
  if (node.integer("smooth_softmax", 0) == 1) unsupported("smooth_softmax is not supported");
  const int64_t heads = node.required<int64_t>("num_heads");
  const int64_t shared = node.required<int64_t>("kv_num_heads");
  require(heads >= 1 && heads <= b.type(node[kQuery]).channels() && shared >= 1 && shared <= heads,
          "the numbers of heads are out of range");
  check_rank(b.type(node[kQuery]), 3);
  std::vector<ValueId> parts{node[kQuery], node.optional(kKey), node.optional(kValue)};
  if (!node.has(kKey) || !node.has(kValue)) {
    const int64_t size = b.type(node[kQuery]).channels() / (heads + 2 * shared);
    parts = split_into(b, node[kQuery], 2, {heads * size, shared * size, shared * size});
  }
  Term query = split_heads({b, parts[0]}, heads);
  Term key = split_heads({b, parts[1]}, shared);
  const int64_t batch = query.shape()[0];
  const int64_t tokens = query.shape()[2];
  const int64_t total = node.constant_int(kTotalLength);

  // A prompt starts at 0, and may end in padding. Later tokens end at their sequence's last position.
  const Term last = Term(b, node[kLastPositions]).cast(DType::kInt64).reshape({batch, 1});
  const Term first = total == tokens ? last * 0.0 : last - (tokens - 1);
  const Term positions = first + index_ramp(b, tokens);
  const bool interleaved = node.flag("rotary_interleaved");
  if (node.flag("do_rotary")) {
    Term turned_by = node.has(kPositions) ? Term(b, node[kPositions]) : positions;
    // Of the positions that are given for a prompt, only the first counts.
    if (node.has(kPositions) && total == tokens)
      turned_by = turned_by.reshape({1, product(turned_by.shape())}).slice(1, 0, 1) + positions;
    query = rotate_at(query, node[kCosines], node[kSines], turned_by, interleaved);
    key = rotate_at(key, node[kCosines], node[kSines], turned_by, interleaved);
  }
  const auto cached = [&](Input past, Term own) {
    const ValueId before = node.has(past) ? node[past] : own.slice(2, 0, 0).id();
    check_rank(b.type(before), 4);
    const int64_t growth = std::max<int64_t>(total, b.shape(before)[2]) - b.shape(before)[2];
    const ValueId cache = b.add(Pad{.before = Shape(4), .after = {0, 0, growth, 0}}, {before, b.scalar(0)});
    return Term(b, lower_standard(b, "TensorScatter", {cache, own.id(), first.id()}));
  };
  AttentionArguments arguments{.query = query,
                               .key = cached(kPastKey, key),
                               .value = cached(kPastValue, split_heads({b, parts[2]}, shared)),
                               .softcap = node.real("softcap", 0)};
  if (const float scale = node.real("scale", 0); scale != 0) arguments.scale = scale;
  const Term last_visible = positions.combine(BinaryKind::kMin, last).reshape({batch, 1, tokens, 1});
  const int64_t keys = arguments.key.shape()[2];
  Term is_visible = index_ramp(b, keys) <= last_visible;
  if (const int64_t window = node.integer("local_window_size", -1); window > 0)
    is_visible = is_visible & (last_visible - window < index_ramp(b, keys));
  arguments.biases.push_back(mask_bias(is_visible));
  if (node.has(kScoreBias)) arguments.biases.push_back(standard_mask(b, node[kScoreBias], keys));
  return {{merge_heads(lower_attention(arguments).output).id(), arguments.key.id(), arguments.value.id()}};
}

}  // namespace

ImportRules attention_rules() {
  constexpr const char* kFusedLimits = "Without do_rotary or a shared cache";
  return {
      {"Attention", 7, attention, "Not is_causal with nonpad_kv_seqlen"},
      {"RotaryEmbedding", 4, rotary_embedding},
      {"com.microsoft.Attention", 6, fused_attention, kFusedLimits},
      {"com.microsoft.GroupQueryAttention", 11, group_query_attention, "Without sinks or a quantized cache"},
      {"com.microsoft.MultiHeadAttention", 8, multi_head_attention, "Without a shared cache"},
      {"com.microsoft.QAttention", 9, quantized_attention, kFusedLimits},
      {"com.microsoft.RotaryEmbedding", 4, fused_rotary_embedding},
  };
}

}  // namespace omf
