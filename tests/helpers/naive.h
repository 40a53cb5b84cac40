#pragma once

#include "format/op.h"
#include "format/tensor.h"

/// Plain twins of the kernels, in double precision and straight from the definitions.
namespace omf::test::naive {

double activate(const Activation& function, double x);
double combine(BinaryKind kind, double a, double b);

/// Any layer, with operands in any storage.
Tensor layer(const Op& op, std::vector<Tensor> operands);

/// bias + a * b, over `depth` values, with the roundings of FP16 arithmetic. `b` must be FP16 values.
float half_product(const float* a, const float* b, int64_t depth, float bias);

}  // namespace omf::test::naive
