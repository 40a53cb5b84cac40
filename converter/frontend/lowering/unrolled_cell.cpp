#include "converter/frontend/lowering/unrolled_cell.h"

#include "converter/frontend/lowering/axes.h"
#include "converter/frontend/lowering/layers.h"
#include "converter/frontend/lowering/loops.h"

namespace omf {
namespace {

struct CellState {
  Term hidden, cell;
};

class CellStepper {
 public:
  CellStepper(ImportBuilder& b, const UnrolledCell& cell, const std::vector<ValueId>& operands)
      : b_(b), cell_(cell), operands_(operands), size_(b.type(operands[Recurrent::kWeights]).channels()) {}

  CellState step(Term input, const CellState& state) {
    if (!cell_.cell) return {cell_.candidate(input + project(state.hidden, 0, 1)), state.cell};
    if (cell_.cell == Recurrent::Cell::kLstm) return lstm_step(input, state);
    return {gru_step(input, state.hidden), state.cell};
  }

 private:
  Term part(Term gates, int64_t first, int64_t count = 1) const {
    return gates.slice(b_.rank(gates.id()) - 1, first * size_, count * size_);
  }

  /// weights * state + bias, for `count` gates from `first` on.
  Term project(Term state, int64_t first, int64_t count) {
    if (!matrices_.contains(first)) {
      matrices_[first] = part(Term(b_, operands_[Recurrent::kWeights]).transpose({1, 0}), first, count).id();
    }
    const Term sums(b_, lower_matmul(b_, state.id(), matrices_[first]));
    return sums + part({b_, operands_[Recurrent::kBias]}, first, count);
  }

  CellState lstm_step(Term input, const CellState& state) {
    enum Gate : int64_t { kInput, kOutput, kForget, kCandidate };
    const Term sums = input + project(state.hidden, 0, 4);
    const auto open = [&](Gate gate, Term peeked) {
      const Term own = part(sums, gate);
      const ValueId peepholes = operands_[Recurrent::kPeepholes];
      return cell_.gate(peepholes == kAbsent ? own : own + part({b_, peepholes}, gate) * peeked);
    };
    const Term admit = open(kInput, state.cell);
    const Term kept = state.cell * (cell_.couples_forget_gate ? 1.0 - admit : open(kForget, state.cell));
    const Term cell = kept + admit * cell_.candidate(part(sums, kCandidate));
    const Term shown = open(kOutput, cell);
    return {shown * cell_.output(cell), cell};
  }

  Term gru_step(Term input, Term hidden) {
    const Term recurrent = project(hidden, 0, 2);
    const Term gates = cell_.gate(part(input, 0, 2) + recurrent);
    const Term update = part(gates, 0);
    const Term reset = part(gates, 1);
    const bool resets_after = cell_.cell == Recurrent::Cell::kGruResetAfter;
    const Term recalled = resets_after ? reset * project(hidden, 2, 1) : project(reset * hidden, 2, 1);
    const Term candidate = cell_.candidate(part(input, 2) + recalled);
    return candidate + update * (hidden - candidate);
  }

  ImportBuilder& b_;
  const UnrolledCell& cell_;
  const std::vector<ValueId>& operands_;
  int64_t size_;
  std::map<int64_t, ValueId> matrices_;  ///< By their first gate. Every step shares them.
};

}  // namespace

std::vector<ValueId> lower_unrolled_cell(ImportBuilder& b, const UnrolledCell& cell,
                                         const std::vector<ValueId>& operands) {
  const Term projected(b, operands[Recurrent::kProjected]);
  check_rank(b.type(projected.id()), 3);
  const int64_t steps = projected.shape()[0];
  const int64_t batch = projected.shape()[1];
  if (steps < 1) unsupported("the sequence is empty");
  const Shape state_shape{batch, b.type(operands[Recurrent::kWeights]).channels()};
  const auto initial = [&](Recurrent::Operand operand) {
    return Term(b, operands[operand] == kAbsent ? b.broadcast(b.scalar(0), state_shape) : operands[operand]);
  };
  CellStepper stepper(b, cell, operands);
  SourceLoop loop = counted_loop(b, steps, {initial(Recurrent::kHidden).id(), initial(Recurrent::kCell).id()});
  loop.lists = 1;
  loop.write_trip = [&](const TripInputs& trip) -> TripResults {
    const Term time = cell.reverse ? (steps - 1) - trip.index : trip.index;
    const CellState state{{b, trip.carried[0]}, {b, trip.carried[1]}};
    CellState next = stepper.step({b, pick_for_trip(b, projected.id(), 0, time)}, state);
    Term output = next.hidden;
    if (operands[Recurrent::kLengths] != kAbsent) {
      // Beyond its length, a sequence keeps its state and gives zeros.
      const Term is_running = time < Term(b, operands[Recurrent::kLengths]).reshape({batch, 1});
      output = choose(is_running, output, output.like(0.0));
      next = {choose(is_running, next.hidden, state.hidden), choose(is_running, next.cell, state.cell)};
    }
    return {.goes_on = loop.condition.id(), .carried = {next.hidden.id(), next.cell.id()}, .rows = {output.id()}};
  };
  const LoopResults results = lower_loop(b, loop);
  const ValueId outputs = results.lists.front();
  return {cell.reverse ? b.slice(outputs, 0, steps - 1, steps, -1) : outputs, results.carried[0], results.carried[1]};
}

}  // namespace omf
