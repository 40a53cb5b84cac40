#pragma once

#include <map>
#include <string>
#include <vector>

#include "calibration/labels/read_labels.h"
#include "calibration/samples/samples.h"

namespace omf {

/// The true class of each sample. `path` is a list of file names and classes, or a folder, which means that each
/// sample's subfolder is its class. A class is a number or one of `class_names`; without names, subfolders count in
/// sorted order.
std::vector<int64_t> read_labels(const std::string& path, const SampleSet& samples,
                                 const std::vector<std::string>& class_names);

}  // namespace omf
