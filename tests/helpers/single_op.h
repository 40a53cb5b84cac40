#pragma once

#include "format/program.h"

namespace omf::test {

constexpr int64_t kGuardBytes = 64;  ///< Left free after each tensor.

/// A program of one operation. An empty tensor is an omitted operand, and operands from `first_constant` on are
/// constants, except a layer's residual. `encoding`, unless plain, is that of the first result.
Program single_op_program(const Op& op, const std::vector<Tensor>& operands, const Encoding& encoding = {},
                          size_t first_constant = SIZE_MAX);

/// Runs such a program on every SIMD path of this CPU, on one thread and on three, and gives the results. Checks that
/// nothing is written beside them, and that the runs agree: to the bit, unless they sum float products.
std::vector<Tensor> run_everywhere(const Op& op, const std::vector<Tensor>& operands, const Encoding& encoding = {});

inline Tensor run_op(const Op& op, const std::vector<Tensor>& operands, const Encoding& encoding = {}) {
  return run_everywhere(op, operands, encoding).front();
}

}  // namespace omf::test
