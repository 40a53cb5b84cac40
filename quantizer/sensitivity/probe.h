#pragma once

#include <random>

#include "calibration/statistics/statistics.h"

namespace omf {

/// A gradient to start a backward pass from: random signs, scaled so that their squared product with an error of
/// `output` is on average the cosine's loss. `usual` is what calibration saw of that output, or null.
Tensor random_probe(const Tensor& output, const TensorStats* usual, std::mt19937& random);

}  // namespace omf
