#pragma once

#include <string>
#include <vector>

#include "calibration/samples/samples.h"
#include "calibration/tasks/task.h"

namespace omf {

/// One name per line, in the order of the classes. Task checks their number.
std::vector<std::string> read_class_names(const std::string& path);

/// The samples with the labels in a file or a folder, in any of the forms that docs/tasks.md gives for the task. An
/// error names the file, the line and the remedy.
SampleSet with_labels_from(const std::string& path, const SampleSet& samples, const Task& task);

/// The files that labels may be read from: `path` itself, or the text files and pictures in that folder.
std::vector<std::string> label_files(const std::string& path);

/// Whether `path` is a list whose first rows name two sample files each.
bool lists_pairs(const std::string& path);

}  // namespace omf
