#pragma once

#include "format/program.h"

namespace omf::nnrt {

/// The steps in which an operation is given to NNRt. New tensors are appended to `tensors`.
///
/// They are those of unfuse(), but for INT8 steps that NNRt cannot be trusted with. Where other operators give the same
/// levels, those take their place. The rest are left for translate() to refuse.
std::vector<Operation> legalize(const Operation& operation, std::vector<TensorSlot>& tensors);

}  // namespace omf::nnrt
