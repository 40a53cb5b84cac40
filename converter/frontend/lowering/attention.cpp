#include "converter/frontend/lowering/attention.h"

#include <cmath>

#include "converter/frontend/lowering/axes.h"

namespace omf {
namespace {

/// Heads of `left` that share a head of `right` are stacked into one matrix, so that nothing has to be repeated.
Term multiply_heads(Term left, Term right) {
  Builder& b = left.builder();
  const Shape& shape = left.shape();
  const int64_t shared_heads = right.shape()[1];
  require(shared_heads >= 1 && shape[1] % shared_heads == 0, shape[1], " heads cannot share ", shared_heads);
  const Term stacked = left.reshape({shape[0], shared_heads, shape[1] / shared_heads * shape[2], shape[3]});
  return Term(b, b.add(MatMul{}, {stacked.id(), right.id()})).reshape({shape[0], shape[1], shape[2], right.shape()[3]});
}

}  // namespace

Term split_heads(Term x, int64_t heads) {
  const Shape& shape = x.shape();
  if (shape.size() == 4) return x;
  require(shape.size() == 3 && heads >= 1 && shape[2] % heads == 0, "the shape ", to_string(shape),
          " does not split into ", heads, " heads");
  return x.reshape({shape[0], shape[1], heads, shape[2] / heads}).transpose({0, 2, 1, 3});
}

Term merge_heads(Term x) {
  const Shape& shape = x.shape();
  return x.transpose({0, 2, 1, 3}).reshape({shape[0], shape[2], shape[1] * shape[3]});
}

Term mask_bias(Term is_visible, float hidden) {
  const Term zero(is_visible.builder(), is_visible.builder().scalar(0));
  return choose(is_visible, zero, zero.like(hidden));
}

Term causal_bias(Builder& b, int64_t queries, int64_t keys, int64_t past) {
  const Term last_visible = index_ramp(b, queries, 1) + past;
  return mask_bias(index_ramp(b, keys) <= last_visible);
}

AttentionSteps lower_attention(const AttentionArguments& arguments) {
  Builder& b = arguments.query.builder();
  const auto head_size = static_cast<float>(arguments.query.shape()[3]);
  const Term scaled = arguments.query * arguments.scale.value_or(1 / std::sqrt(head_size));
  const Term scores = multiply_heads(scaled, arguments.key.transpose({0, 1, 3, 2}));
  const float cap = arguments.softcap;
  const Term capped = cap > 0 ? (scores / cap).apply(UnaryKind::kTanh) * cap : scores;
  Term biased = capped;
  for (const Term& bias : arguments.biases) biased = biased + bias;
  require(biased.shape() == scores.shape(), "a mask is larger than the scores, which are ", to_string(scores.shape()));
  const Term weights(b, b.add(Softmax{.axis = 3}, {biased.id()}));
  return {.scores = scores,
          .capped = capped,
          .biased = biased,
          .weights = weights,
          .output = multiply_heads(weights, arguments.value)};
}

Term lower_rotary_embedding(Term x, Term cosines, Term sines, bool interleaved) {
  Builder& b = x.builder();
  check_rank(b.type(cosines.id()), 3);
  const int64_t pairs = cosines.shape()[2];
  const int64_t size = x.shape()[3];
  require(sines.shape() == cosines.shape() && 2 * pairs <= size, "the sines and cosines do not fit a head of ", size);
  const Term cosine(b, insert_axis(b, cosines.id(), 2));
  const Term sine(b, insert_axis(b, sines.id(), 2));
  const Term first = x.slice(3, 0, pairs, interleaved ? 2 : 1);
  const Term second = interleaved ? x.slice(3, 1, pairs, 2) : x.slice(3, pairs, pairs);
  const Term first_along = first * cosine;
  const Term turned_first = first_along - second * sine;
  const Term second_along = second * cosine;
  const Term turned_second = second_along + first * sine;

  // Joined on a new last axis, the two alternate.
  const auto part = [&](Term half) { return interleaved ? insert_axis(b, half.id(), 0) : half.id(); };
  const ValueId joined = b.concat({part(turned_first), part(turned_second)}, interleaved ? 4 : 3);
  const ValueId turned = b.reshape(joined, {x.shape()[0], x.shape()[1], x.shape()[2], 2 * pairs});
  return {b, b.concat({turned, x.slice(3, 2 * pairs, size - 2 * pairs).id()}, 3)};
}

}  // namespace omf
