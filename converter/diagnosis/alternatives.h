#pragma once

#include <vector>

#include "format/preprocessing.h"

namespace omf {

/// What people most often should have given in place of `given`: the other channel order, or one of the means and
/// deviations that models are usually trained with. Each differs in just one of the two. An input that takes its pixels
/// as integers has no mean or deviation.
std::vector<Preprocessing> usual_alternatives(const Preprocessing& given, bool input_is_float);

/// Whether `steps` spreads the pixels clearly wider than `given` does.
bool amplifies(const Preprocessing& steps, const Preprocessing& given);

}  // namespace omf
