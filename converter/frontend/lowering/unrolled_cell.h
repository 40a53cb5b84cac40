#pragma once

#include <functional>
#include <optional>

#include "converter/frontend/lowering/import_builder.h"
#include "converter/frontend/lowering/term.h"

namespace omf {

/// A recurrent cell that the core's Recurrent does not have.
struct UnrolledCell {
  using Function = std::function<Term(Term)>;

  std::optional<Recurrent::Cell> cell;  ///< Nothing for a plain RNN, which has no gates.
  bool reverse = false;
  Function gate, candidate, output;  ///< In place of sigmoid, tanh, and the tanh of an LSTM's cell state.
  bool couples_forget_gate = false;  ///< An LSTM forgets as much as it admits.
};

/// Lowers it as a loop over its steps. The operands and results are those of Recurrent, but none has to be constant.
std::vector<ValueId> lower_unrolled_cell(ImportBuilder& b, const UnrolledCell& cell,
                                         const std::vector<ValueId>& operands);

}  // namespace omf
