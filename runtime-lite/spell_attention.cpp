#include "runtime-lite/spell_attention.h"

#include <cmath>

namespace omf {
namespace {

class AttentionSpeller {
 public:
  AttentionSpeller(const Operation& operation, std::vector<TensorSlot>& tensors)
      : whole_(operation), op_(std::get<Attention>(operation.op)), tensors_(tensors) {}

  std::vector<Operation> spell() && {
    const TensorId query = times(heads_first(operand(Attention::kQuery)), op_.scale);
    const TensorId key =
        add(Transpose{op_.heads_first ? Shape{0, 1, 3, 2} : Shape{0, 2, 3, 1}}, {operand(Attention::kKey)});
    const TensorId value = op_.heads_first ? operand(Attention::kValue) : heads_first(operand(Attention::kValue));

    TensorId scores = multiply_heads(query, key);
    const TensorId bias = operand(Attention::kBias);
    if (bias != kAbsent) scores = combine(BinaryKind::kAdd, scores, bias);
    if (operand(Attention::kMask) != kAbsent) scores = masked(scores);
    TensorId weights = add(Softmax{3}, {scores});
    if (op_.zeroes_nan && bias != kAbsent) {
      weights = add(Where{}, {combine(BinaryKind::kEqual, weights, weights), weights, scalar(0)});
    }
    TensorId result = multiply_heads(weights, value);
    const bool blind_queries_give_zeros = op_.zeroes_nan && least_mask_ != kAbsent && std::isinf(op_.mask_value);
    if (blind_queries_give_zeros) result = zero_for_blind_queries(result);

    add(Transpose{{0, 2, 1, 3}}, {result});
    steps_.back().outputs = whole_.outputs;
    return std::move(steps_);
  }

 private:
  TensorId operand(size_t index) const { return index < whole_.inputs.size() ? whole_.inputs[index] : kAbsent; }

  TensorId add_tensor(const TensorSlot& slot) {
    tensors_.push_back(slot);
    return static_cast<TensorId>(tensors_.size() - 1);
  }

  TensorId add(const Op& op, const std::vector<TensorId>& inputs) {
    std::vector<const TensorType*> types;
    types.reserve(inputs.size());
    for (const TensorId id : inputs) types.push_back(&tensors_[id].type);
    const TensorId result = add_tensor({infer_types(op, Operands(types)).front()});
    steps_.push_back({op, inputs, {result}, cat(whole_.name, "/", name_of(op), "_", steps_.size()), whole_.cpu_reason});
    return result;
  }

  TensorId scalar(float value) {
    const Tensor constant = Tensor::of_floats({}, {value});
    return add_tensor({constant.type(), constant});
  }
  TensorId combine(BinaryKind kind, TensorId a, TensorId b) { return add(Binary{kind}, {a, b}); }
  TensorId times(TensorId x, float factor) { return factor == 1 ? x : combine(BinaryKind::kMul, x, scalar(factor)); }
  TensorId heads_first(TensorId x) { return add(Transpose{{0, 2, 1, 3}}, {x}); }
  TensorId reshape(TensorId x, const Shape& shape) {
    return tensors_[x].type.shape == shape ? x : add(Reshape{{shape}}, {x});
  }

  /// Heads of `left` that share a head of `right` are stacked into one matrix.
  TensorId multiply_heads(TensorId left, TensorId right) {
    const Shape a = tensors_[left].type.shape;
    const Shape b = tensors_[right].type.shape;
    const TensorId stacked = reshape(left, {a[0], b[1], a[1] / b[1] * a[2], a[3]});
    return reshape(add(MatMul{}, {stacked, right}), {a[0], a[1], a[2], b[3]});
  }

  /// A small value hides a key as well as a huge one. The two differ only for a query that sees no key, which is
  /// therefore told apart: its mask is taken off again, and its scores too if the mask's value would swallow them.
  TensorId masked(TensorId scores) {
    constexpr float kSwallowsScores = -1e9F;  // Floats this large are 64 apart.
    const TensorId mask = operand(Attention::kMask);
    least_mask_ = add(Reduce{ReduceKind::kMin, {3}}, {mask});
    const TensorId penalty = times(combine(BinaryKind::kSub, mask, least_mask_), Attention::kHighestMaskValue);
    if (op_.mask_value <= kSwallowsScores && std::isfinite(op_.mask_value)) scores = zero_for_blind_queries(scores);
    return combine(BinaryKind::kAdd, scores, penalty);
  }

  TensorId zero_for_blind_queries(TensorId rows) {
    const TensorId sees_a_key = add(Binary{BinaryKind::kSub, Activation::relu()}, {scalar(1), least_mask_});
    return combine(BinaryKind::kMul, rows, sees_a_key);
  }

  const Operation& whole_;
  const Attention op_;
  std::vector<TensorSlot>& tensors_;
  std::vector<Operation> steps_;
  TensorId least_mask_ = kAbsent;  ///< Per query: 0 if it sees a key, and otherwise at least 1.
};

}  // namespace

std::vector<Operation> spell_attention(const Operation& operation, std::vector<TensorSlot>& tensors) {
  return AttentionSpeller(operation, tensors).spell();
}

}  // namespace omf
