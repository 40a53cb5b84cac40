// Finds softmax(query * key' + terms) * value from its last product backward. Between the two products, exporters put
// reshapes, scalar factors, sums and masked fills in any order, so those are collected as a formula, not as a pattern.

#include <algorithm>
#include <cmath>
#include <limits>

#include "optimizer/masks.h"
#include "optimizer/passes/passes.h"
#include "optimizer/rewriter.h"

namespace omf::passes {
namespace {

bool hides_a_key(float value) { return value <= Attention::kHighestMaskValue; }

/// c, if the node is x * c for a finite scalar that is not zero.
std::optional<float> scalar_factor(const Rewriter& rw, const Node& node) {
  const bool divides = node.is(BinaryKind::kDiv);
  if (!divides && !node.is(BinaryKind::kMul)) return std::nullopt;
  const std::optional<float> scalar = rw.scalar_value(node.inputs[1]);
  if (!scalar || rw.type(node.inputs[0]) != rw.type(node.output())) return std::nullopt;
  const float factor = divides ? 1 / *scalar : *scalar;
  return std::isnormal(factor) ? std::optional(factor) : std::nullopt;
}

/// x, if `condition` is Not(x), which is imported as x == false.
ValueId negated_condition(const Rewriter& rw, ValueId condition) {
  const Node* equal = rw.producer(condition);
  if (equal == nullptr || !equal->is(BinaryKind::kEqual)) return kAbsent;
  const Tensor* other = rw.graph().constant(equal->inputs[1]);
  const bool is_not = rw.type(equal->inputs[0]) == rw.type(condition) && other != nullptr && other->elements() == 1 &&
                      other->to_ints().front() == 0;
  return is_not ? equal->inputs[0] : kAbsent;
}

/// x, if the node is Where(IsNaN(x), 0, x).
ValueId before_nan_guard(const Rewriter& rw, const Node& node) {
  if (node.as<Where>() == nullptr || rw.scalar_value(node.inputs[1]) != 0.0F) return kAbsent;
  const ValueId x = node.inputs[2];
  const Node* is_number = rw.producer(negated_condition(rw, node.inputs[0]));
  const bool tests_x =
      is_number != nullptr && is_number->is(BinaryKind::kEqual) && is_number->inputs == std::vector{x, x};
  return tests_x && rw.shape(x) == rw.shape(node.output()) ? x : kAbsent;
}

/// Something that is added to the scores, or that replaces some of them.
struct ScoreTerm {
  enum class Kind : uint8_t { kAdded, kReplacesWhereTrue, kReplacesWhereFalse };

  Kind kind;
  ValueId values;  ///< What is added, or the condition.
  float factor;    ///< Of what is added; or the value that replaces a score.
  Shape scores;    ///< The shape that the scores have there.
};

/// The nodes from the first product to the second.
struct SpelledAttention {
  const Node* first_product = nullptr;
  std::vector<const Node*> nodes;  ///< All but the second product, last first.
  std::vector<ScoreTerm> terms;    ///< Last first.
  Shape scores;                    ///< Their shape at the last term, or else at the softmax.
  float scale = 1;
  bool zeroes_nan = false;
};

class AttentionFinder {
 public:
  explicit AttentionFinder(const Rewriter& rw) : rw_(rw) {}

  std::optional<SpelledAttention> find(const Node& second_product) && {
    const Node* node = past_reshapes(second_product.inputs[0]);
    if (node != nullptr && before_nan_guard(rw_, *node) != kAbsent) {
      found_.zeroes_nan = true;
      found_.nodes.push_back(node);
      node = rw_.producer(node->inputs[2]);
    }
    const auto* softmax = node != nullptr ? node->as<Softmax>() : nullptr;
    if (softmax == nullptr || softmax->logarithm) return std::nullopt;
    const Shape& shape = rw_.shape(node->output());
    if (shape.size() < 2 || softmax->axis != std::ssize(shape) - 1 || product(shape) == 0) return std::nullopt;
    found_.nodes.push_back(node);
    if (!follow_scores(node->inputs[0], 0)) return std::nullopt;
    found_.scores = found_.terms.empty() ? shape : found_.terms.front().scores;
    return std::move(found_);
  }

 private:
  /// The sole producer of a float value, behind any reshapes that keep its rows. Null if there is none.
  const Node* past_reshapes(ValueId id) {
    while (true) {
      const Node* node = rw_.sole_producer(id);
      if (node == nullptr || rw_.type(id).is_quantized()) return nullptr;
      if (node->as<Reshape>() == nullptr) return node;
      if (rw_.type(node->inputs[0]).channels() != rw_.type(id).channels() || rw_.rank(node->inputs[0]) < 2)
        return nullptr;
      found_.nodes.push_back(node);
      id = node->inputs[0];
    }
  }

  /// Whether the scores lead back to a product. If not, `found_` may have been added to.
  bool follow_scores(ValueId id, int depth) {
    constexpr int kMostSteps = 8;
    const Node* node = depth <= kMostSteps ? past_reshapes(id) : nullptr;
    if (node == nullptr) return false;
    found_.nodes.push_back(node);
    if (node->as<MatMul>() != nullptr) {
      found_.first_product = node;
      return true;
    }
    if (const std::optional<float> factor = scalar_factor(rw_, *node)) {
      found_.scale *= *factor;
      return follow_scores(node->inputs[0], depth + 1);
    }

    const Shape& shape = rw_.shape(node->output());
    const auto follow_with = [&](size_t scores, ScoreTerm::Kind kind, size_t values, float factor) {
      if (rw_.shape(node->inputs[scores]) != shape) return false;
      const SpelledAttention before = found_;
      found_.terms.push_back({.kind = kind, .values = node->inputs[values], .factor = factor, .scores = shape});
      if (follow_scores(node->inputs[scores], depth + 1)) return true;
      found_ = before;
      return false;
    };
    using enum ScoreTerm::Kind;
    if (node->is(BinaryKind::kAdd))
      return follow_with(0, kAdded, 1, found_.scale) || follow_with(1, kAdded, 0, found_.scale);
    if (node->as<Where>() == nullptr) return false;
    if (const auto fill = filling(node->inputs[1])) return follow_with(2, kReplacesWhereTrue, 0, *fill);
    if (const auto fill = filling(node->inputs[2])) return follow_with(1, kReplacesWhereFalse, 0, *fill);
    return false;
  }

  /// What a masked fill leaves in the final scores, if that hides a key.
  std::optional<float> filling(ValueId id) const {
    const std::optional<float> value = rw_.scalar_value(id);
    return value && hides_a_key(*value * found_.scale) ? std::optional(*value * found_.scale) : std::nullopt;
  }

  const Rewriter& rw_;
  SpelledAttention found_;
};

/// What all attention of a graph shares, so that equal masks come out as equal nodes.
struct MaskParts {
  MaskProver prover;
  ValueId one, minus_one;
};

/// Builds the operator's operands. What it leaves unused is dead, and is dropped with the old nodes.
class AttentionBuilder {
 public:
  AttentionBuilder(Rewriter& rw, MaskParts& masks, const SpelledAttention& found, const Node& second_product)
      : rw_(rw),
        masks_(masks),
        found_(found),
        second_(second_product),
        op_{.scale = found.scale, .zeroes_nan = found.zeroes_nan} {}

  ValueId build() && {
    const Node& first = *found_.first_product;
    choose_axes(first.inputs[0]);
    const int64_t key_heads = shared_heads(first);
    if (key_heads == 0 || key_heads != shared_heads(second_) || rw_.type(first.inputs[0]).channels() == 0)
      return kAbsent;
    if (rw_.type(second_.output()).elements() == 0 || !add_terms()) return kAbsent;

    const auto as_heads = [&](ValueId x, int64_t heads, int64_t tokens) {
      return rw_.reshape(x, {batch(), heads, tokens, rw_.type(x).channels()});
    };
    const ValueId query = as_heads(without_factor(first.inputs[0]), heads(), queries());
    ValueId key = as_heads(transposed(without_factor(first.inputs[1])), key_heads, keys());
    ValueId value = as_heads(second_.inputs[1], key_heads, keys());
    if (const ValueId once = unrepeated(key), values_once = unrepeated(value);
        rw_.shape(once)[1] == rw_.shape(values_once)[1]) {
      key = once;
      value = values_once;
    }
    if (!std::isnormal(op_.scale)) return kAbsent;
    op_.heads_first = !comes_transposed(value);
    const auto tokens_first = [&](ValueId x) { return rw_.transpose(x, kSwapHeadsAndTokens); };
    if (!op_.heads_first) {
      key = tokens_first(key);
      value = tokens_first(value);
    }
    const ValueId by_token = tokens_first(query);

    for (const Node* part : found_.nodes) rw_.absorb(*part);
    const ValueId result = rw_.add(op_, {by_token, key, value, mask_, bias_});
    rw_.attribute_to(second_);
    return rw_.reshape(rw_.transpose(result, kSwapHeadsAndTokens), rw_.shape(second_.output()));
  }

 private:
  static inline const Shape kSwapHeadsAndTokens{0, 2, 1, 3};

  int64_t batch() const { return scores_[0]; }
  int64_t heads() const { return scores_[1]; }
  int64_t queries() const { return scores_[2]; }
  int64_t keys() const { return scores_[3]; }

  bool comes_transposed(ValueId x) const {
    const Node* node = rw_.producer(x);
    while (node != nullptr && (node->as<Reshape>() != nullptr || scalar_factor(rw_, *node))) {
      node = rw_.producer(node->inputs[0]);
    }
    return node != nullptr && node->as<Transpose>() != nullptr;
  }

  /// Sees the scores as [batch, heads, queries, keys]. A lone leading axis could be either, and is taken for the one
  /// that needs no transpose.
  void choose_axes(ValueId query) {
    const Shape& shape = found_.scores;
    const size_t rank = shape.size();
    const bool has_heads = rank > 3 || (rank == 3 && comes_transposed(query));
    scores_ = {product(shape, 0, rank - (has_heads ? 3 : 2)), has_heads ? shape[rank - 3] : 1, shape[rank - 2],
               shape.back()};
  }

  /// How many matrices of a product's second operand each sequence has, if adjacent heads share them evenly. Else 0.
  int64_t shared_heads(const Node& matmul) const {
    const Shape& result = rw_.shape(matmul.output());
    if (product(rw_.shape(matmul.inputs[0])) !=
        product(result, 0, result.size() - 1) * rw_.type(matmul.inputs[0]).channels()) {
      return 0;  // The first operand is repeated.
    }
    Shape right = rw_.shape(matmul.inputs[1]);
    right.insert(right.begin(), result.size() - right.size(), 1);
    size_t own_axes = 0;
    while (own_axes < result.size() - 2 && right[own_axes] == result[own_axes]) ++own_axes;
    const int64_t matrices = product(right, 0, right.size() - 2);
    const bool is_even =
        matrices == product(right, 0, own_axes) && matrices % batch() == 0 && heads() % (matrices / batch()) == 0;
    return is_even ? matrices / batch() : 0;
  }

  ValueId transposed(ValueId matrices) {
    Shape order = iota(rw_.rank(matrices));
    std::swap(order[order.size() - 2], order.back());
    return rw_.transpose(matrices, order);
  }

  /// Moves scalar factors, also from behind reshapes and transposes, into the operator's scale.
  ValueId without_factor(ValueId x, int depth = 0) {
    constexpr int kDeepest = 8;
    const Node* node = rw_.producer(x);
    if (node == nullptr || depth == kDeepest) return x;
    if (const std::optional<float> factor = scalar_factor(rw_, *node)) {
      op_.scale *= *factor;
      return without_factor(node->inputs[0], depth + 1);
    }
    if (node->as<Reshape>() == nullptr && node->as<Transpose>() == nullptr) return x;
    const ValueId inner = without_factor(node->inputs[0], depth + 1);
    return inner == node->inputs[0] ? x : rw_.add(node->op, {inner});
  }

  /// Undoes the copying of each head for all the heads of the query that share it.
  ValueId unrepeated(ValueId x) {
    const Node* merge = rw_.producer_of<Reshape>(x);
    const Node* repeat = merge != nullptr ? rw_.producer_of<Broadcast>(merge->inputs[0]) : nullptr;
    if (repeat == nullptr || rw_.rank(repeat->output()) != 5) return x;
    const Shape& shape = rw_.shape(x);
    const Shape& repeated = rw_.shape(repeat->output());
    const bool repeats_heads = rw_.shape(repeat->inputs[0]) == Shape{shape[0], repeated[1], 1, shape[2], shape[3]} &&
                               repeated == Shape{shape[0], repeated[1], repeated[2], shape[2], shape[3]};
    return repeats_heads ? rw_.reshape(repeat->inputs[0], {shape[0], repeated[1], shape[2], shape[3]}) : x;
  }

  /// False if the operator cannot give what the terms do for a query that sees no key.
  bool add_terms() {
    constexpr float kSwallowsAnyTerm = -1e30F;
    for (auto term = found_.terms.rbegin(); term != found_.terms.rend(); ++term) {
      if (term->kind == ScoreTerm::Kind::kAdded) {
        add_summand(term->values, *term, 0);
        continue;
      }
      // To replace a score is to add a value so large that nothing of the score is left.
      const bool is_last = term + 1 == found_.terms.rend();
      if (mask_ != kAbsent || (!is_last && term->factor > kSwallowsAnyTerm)) return false;
      ValueId hidden = rw_.cast(term->values, DType::kFloat32);
      if (term->kind == ScoreTerm::Kind::kReplacesWhereFalse) hidden = rw_.binary(BinaryKind::kSub, masks_.one, hidden);
      const bool swallows_already = term->factor <= kSwallowsAnyTerm;
      add_mask(hidden, swallows_already ? term->factor : std::numeric_limits<float>::lowest(), *term);
    }
    return true;
  }

  void add_summand(ValueId x, const ScoreTerm& term, int depth) {
    constexpr int kDeepest = 3;
    const auto fits_mask = [&](float value) {
      return term.factor > 0 && hides_a_key(value * term.factor) &&
             (mask_ == kAbsent || op_.mask_value == value * term.factor);
    };
    const Node* node = rw_.producer(x);
    const std::optional<float> factor = node != nullptr ? scalar_factor(rw_, *node) : std::nullopt;
    if (factor && fits_mask(*factor) && std::isfinite(*factor * term.factor)) {
      return add_mask(node->inputs[0], *factor * term.factor, term);
    }
    const std::optional<float> other = masks_.prover.other_value(rw_, x);
    if (other == 0.0F) return;
    if (other && *other <= -1 && fits_mask(*other)) {
      const Binary is_hidden{.kind = BinaryKind::kMul, .activation = Activation::clip(0, 1)};
      return add_mask(rw_.add(is_hidden, {x, masks_.minus_one}), *other * term.factor, term);
    }
    if (node != nullptr && node->is(BinaryKind::kAdd) && depth < kDeepest) {
      for (const ValueId part : node->inputs) add_summand(part, term, depth + 1);
      return;
    }
    const ValueId scaled = term.factor == 1 ? x : rw_.binary(BinaryKind::kMul, x, rw_.scalar(term.factor));
    add_to(bias_, scaled, term);
  }

  void add_mask(ValueId hidden, float value, const ScoreTerm& term) {
    op_.mask_value = value;
    add_to(mask_, hidden, term);
  }

  /// Adds `x` to the mask or the bias, in the shape that those have.
  void add_to(ValueId& total, ValueId x, const ScoreTerm& term) {
    Shape shape = rw_.shape(x);
    shape.insert(shape.begin(), term.scores.size() - shape.size(), 1);
    const Shape& whole = term.scores;
    x = rw_.reshape(x, shape);
    if (whole == found_.scores && whole.size() <= 4) {
      // Only axes of length 1 are missing: the heads, or else those in front.
      const ptrdiff_t missing_at = whole.size() == 3 && heads() == 1 ? 1 : 0;
      shape.insert(shape.begin() + missing_at, 4 - shape.size(), 1);
      x = rw_.reshape(x, shape);
      shape.back() = keys();
      x = rw_.broadcast(x, shape);
    } else {
      x = rw_.reshape(rw_.broadcast(x, whole), scores_);
    }
    total = total == kAbsent ? x : rw_.binary(BinaryKind::kAdd, total, x);
  }

  Rewriter& rw_;
  MaskParts& masks_;
  const SpelledAttention& found_;
  const Node& second_;
  Attention op_;
  Shape scores_;
  ValueId mask_ = kAbsent, bias_ = kAbsent;
};

}  // namespace

bool fuse_attention(Graph& graph) {
  const auto is_softmax = [](const Node& node) { return node.as<Softmax>() != nullptr; };
  if (std::ranges::none_of(graph.nodes, is_softmax)) return false;
  MaskParts masks{.one = Builder(graph).scalar(1), .minus_one = Builder(graph).scalar(-1)};
  const bool changed = rewrite(graph, [&](Rewriter& rw, const Node& node) {
    if (node.as<MatMul>() == nullptr) return kAbsent;
    const std::optional<SpelledAttention> found = AttentionFinder(rw).find(node);
    return found ? AttentionBuilder(rw, masks, *found, node).build() : kAbsent;
  });
  if (!changed) return false;
  // The transposes that split and merge the heads now cancel, and all layers can share one mask.
  for (int round = 0; round < 2; ++round) {
    sink_transposes(graph);
    simplify_after_layout(graph);
  }
  merge_duplicates(graph);
  return true;
}

}  // namespace omf::passes
