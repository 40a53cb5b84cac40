#include "converter/export/steps.h"

#include <algorithm>

#include "optimizer/builder.h"
#include "runtime-lite/unfuse.h"

namespace omf {
namespace {

class Unroller {
 public:
  Unroller(const Operation& operation, std::vector<TensorSlot>& tensors)
      : operation_(operation),
        op_(std::get<Recurrent>(operation.op)),
        steps_(operation, tensors),
        state_shape_(steps_.shape(operation.outputs[1])),
        zeros_(steps_.constant(Tensor::zeros({.shape = state_shape_}))),
        hidden_(has(Recurrent::kHidden) ? operand(Recurrent::kHidden) : zeros_),
        cell_(has(Recurrent::kCell) ? operand(Recurrent::kCell) : zeros_) {}

  std::vector<Operation> unroll() {
    const Shape all = steps_.shape(operation_.outputs[0]);
    if (product(all) == 0) unsupported("Recurrent: it has no steps");
    Shape times = iota(all[0]);
    if (op_.reverse) std::ranges::reverse(times);
    std::vector<TensorId> states(times.size());
    for (const int64_t time : times) states[time] = advance(time);
    return steps_.finish(
        {reshape(steps_.add(Concat{}, states), all), reshape(hidden_, state_shape_), reshape(cell_, state_shape_)});
  }

 private:
  bool has(size_t which) const { return which < operation_.inputs.size() && operand(which) != kAbsent; }
  TensorId operand(size_t which) const { return operation_.inputs[which]; }

  TensorId reshape(TensorId x, const Shape& shape) { return steps_.add(Reshape{{shape}}, {x}); }
  TensorId apply(UnaryKind kind, TensorId x) { return steps_.add(Unary{{kind}}, {x}); }
  TensorId plus(TensorId a, TensorId b) { return steps_.add(Binary{BinaryKind::kAdd}, {a, b}); }
  TensorId times(TensorId a, TensorId b) { return steps_.add(Binary{BinaryKind::kMul}, {a, b}); }
  TensorId weighted(TensorId x) {
    return steps_.add(FullyConnected{}, {x, operand(Recurrent::kWeights), operand(Recurrent::kBias)});
  }
  TensorId part(TensorId x, size_t axis, int64_t first, int64_t count) {
    Slice slice{.shape = steps_.shape(x)};
    slice.starts.assign(slice.shape.size(), 0);
    slice.steps.assign(slice.shape.size(), 1);
    slice.starts[axis] = first;
    slice.shape[axis] = count;
    return steps_.add(slice, {x});
  }
  TensorId gate(TensorId x, int64_t index) {
    return part(x, steps_.shape(x).size() - 1, index * state_shape_[1], state_shape_[1]);
  }

  /// How far a gate is open. With peepholes, it looks at `cell` too.
  TensorId opening(TensorId sums, int64_t index, TensorId cell) {
    TensorId x = gate(sums, index);
    if (has(Recurrent::kPeepholes)) x = plus(x, times(cell, gate(operand(Recurrent::kPeepholes), index)));
    return apply(UnaryKind::kSigmoid, x);
  }

  void advance_lstm(TensorId input) {
    const TensorId sums = plus(input, weighted(hidden_));
    const TensorId admitted = opening(sums, 0, cell_);
    const TensorId kept = times(opening(sums, 2, cell_), cell_);
    cell_ = plus(kept, times(admitted, apply(UnaryKind::kTanh, gate(sums, 3))));
    const TensorId shown = opening(sums, 1, cell_);
    hidden_ = times(shown, apply(UnaryKind::kTanh, cell_));
  }

  void advance_gru(TensorId input) {
    const TensorId own = weighted(hidden_);
    const TensorId sums = plus(input, own);
    const TensorId reset = apply(UnaryKind::kSigmoid, gate(sums, 1));
    const TensorId remembered = op_.cell == Recurrent::Cell::kGruResetAfter ? times(reset, gate(own, 2))
                                                                            : gate(weighted(times(reset, hidden_)), 2);
    const TensorId candidate = apply(UnaryKind::kTanh, plus(gate(input, 2), remembered));
    const TensorId update = apply(UnaryKind::kSigmoid, gate(sums, 0));
    hidden_ = plus(candidate, times(update, steps_.add(Binary{BinaryKind::kSub}, {hidden_, candidate})));
  }

  /// Gives the output for one time. Past the end of its sequence, a row keeps its state and gives zeros.
  TensorId advance(int64_t time) {
    const TensorId old_hidden = hidden_;
    const TensorId old_cell = cell_;
    const int64_t batch = state_shape_[0];
    const TensorId input =
        reshape(part(operand(Recurrent::kProjected), 0, time, 1), {batch, op_.gates() * state_shape_[1]});
    if (op_.cell == Recurrent::Cell::kLstm) {
      advance_lstm(input);
    } else {
      advance_gru(input);
    }
    if (!has(Recurrent::kLengths)) return hidden_;
    const TensorId now = steps_.constant(Tensor::of_ints({1}, {time}));
    const TensorId goes_on =
        steps_.add(Binary{BinaryKind::kLess}, {now, reshape(operand(Recurrent::kLengths), {batch, 1})});
    hidden_ = steps_.add(Where{}, {goes_on, hidden_, old_hidden});
    if (cell_ != old_cell) cell_ = steps_.add(Where{}, {goes_on, cell_, old_cell});
    return steps_.add(Where{}, {goes_on, hidden_, zeros_});
  }

  const Operation& operation_;
  Recurrent op_;
  Steps steps_;
  Shape state_shape_;
  TensorId zeros_, hidden_, cell_;
};

}  // namespace

TensorId Steps::add_tensor(const TensorSlot& slot) {
  tensors_.push_back(slot);
  return static_cast<TensorId>(tensors_.size() - 1);
}

TensorId Steps::constant(const Tensor& tensor) { return add_tensor({.type = tensor.type(), .constant = tensor}); }

TensorId Steps::add(const Op& op, const std::vector<TensorId>& inputs, const Encoding& encoding) {
  std::vector<const TensorType*> types;
  types.reserve(inputs.size());
  for (const TensorId id : inputs) types.push_back(id == kAbsent ? nullptr : &tensors_[id].type);
  TensorType type = infer_types(op, Operands(types)).front();
  type.encoding = encoding;
  const std::string name = steps_.empty() ? whole_.name : cat(whole_.name, "/step", steps_.size());
  steps_.push_back({op, inputs, {add_tensor({.type = type})}, name, whole_.cpu_reason});
  return steps_.back().outputs.front();
}

std::vector<Operation> Steps::finish(const std::vector<TensorId>& results) {
  for (Operation& step : steps_) {
    for (size_t index = 0; index < whole_.outputs.size(); ++index) {
      std::ranges::replace(step.inputs, results[index], whole_.outputs[index]);
      std::ranges::replace(step.outputs, results[index], whole_.outputs[index]);
    }
  }
  return std::move(steps_);
}

std::vector<Operation> unfuse_and_unroll(const Operation& operation, std::vector<TensorSlot>& tensors) {
  return std::holds_alternative<Recurrent>(operation.op) ? Unroller(operation, tensors).unroll()
                                                         : unfuse(operation, tensors);
}

}  // namespace omf
