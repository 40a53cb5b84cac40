#pragma once

#include <functional>
#include <optional>

#include "converter/frontend/lowering/import_builder.h"
#include "converter/frontend/lowering/term.h"

namespace omf {

/// How many times a loop or a recurrent cell may be written out. More would make graphs that are slow to convert and to
/// load, and that no NPU compiles.
constexpr int64_t kMostUnrolledSteps = 1024;

/// A recurrent cell that the core's Recurrent does not have.
struct UnrolledCell {
  using Function = std::function<Term(Term)>;

  std::optional<Recurrent::Cell> cell;  ///< Nothing for a plain RNN, which has no gates.
  bool reverse = false;
  Function gate, candidate, output;  ///< In place of sigmoid, tanh, and the tanh of an LSTM's cell state.
  bool couples_forget_gate = false;  ///< An LSTM forgets as much as it admits.
};

/// Writes out every step. The operands and results are those of Recurrent, but none has to be constant.
std::vector<ValueId> lower_unrolled_cell(ImportBuilder& b, const UnrolledCell& cell,
                                         const std::vector<ValueId>& operands);

}  // namespace omf
