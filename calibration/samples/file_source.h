#pragma once

#include "calibration/samples/sample_files.h"
#include "calibration/samples/samples.h"

namespace omf {

/// One source per signature, as SampleSet::open describes.
std::vector<std::shared_ptr<const SampleSource>> open_file_sources(const SampleFiles& found,
                                                                   const std::vector<Signature>& signatures,
                                                                   const std::optional<Preprocessing>& preprocessing,
                                                                   SampleSet::Pictures pictures);

}  // namespace omf
