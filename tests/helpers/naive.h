#pragma once

#include "format/op.h"
#include "format/tensor.h"

/// Plain twins of the kernels, in double precision and straight from the definitions.
namespace omf::test::naive {

double activate(const Activation& function, double x);
double combine(BinaryKind kind, double a, double b);

/// Any layer, with operands in any storage.
Tensor layer(const Op& op, std::vector<Tensor> operands);

}  // namespace omf::test::naive
