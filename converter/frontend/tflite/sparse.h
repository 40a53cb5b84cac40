#pragma once

#include "format/tensor.h"
#include "tflite_generated.h"

namespace omf::tflite {

/// The tensor of `shape` that has the elements of `list` where `sparsity` puts them, and zeros elsewhere.
Tensor densified(const Tensor& list, const schema::Sparsity& sparsity, const Shape& shape);

}  // namespace omf::tflite
