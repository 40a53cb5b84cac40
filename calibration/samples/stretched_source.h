#pragma once

#include "calibration/samples/sample_source.h"

namespace omf {

/// The samples of `source` in the shapes of `types`. An axis that is too short starts over until it is full, which
/// keeps the spread of its values as padding would not. One that is too long is cut, and an empty one gives zeros.
std::shared_ptr<const SampleSource> stretched_source(std::shared_ptr<const SampleSource> source, Types types);

}  // namespace omf
