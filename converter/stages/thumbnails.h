#pragma once

#include "converter/stages/measure.h"

namespace omf {

/// Runs the container and the reference again on the worst samples of one shape, and draws both answers.
std::vector<Thumbnail> make_thumbnails(const LoadedContainer& container, size_t shape, const ShapeCheck& check,
                                       const std::vector<TaskResult::WorstSample>& worst);

}  // namespace omf
