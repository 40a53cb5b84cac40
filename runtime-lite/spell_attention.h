#pragma once

#include "format/program.h"

namespace omf {

/// An Attention as matrix products, a softmax and plain arithmetic, for devices and formats that lack the operator. New
/// tensors are appended to `tensors`, and the last step writes the operation's own result. The products are in float.
///
/// No step needs more than FP16's range, whatever the mask's value is. A query that sees no key gets the operator's
/// result, except that it is finite where that would be NaN.
std::vector<Operation> spell_attention(const Operation& operation, std::vector<TensorSlot>& tensors);

}  // namespace omf
