#pragma once

#include <optional>
#include <string>
#include <vector>

#include "calibration/labels/label_table.h"
#include "calibration/tasks/task.h"

/// One reader for each form of labels in docs/tasks.md. Each gives one label per sample.
namespace omf {

using Labels = std::vector<Label>;

// class_labels.cpp
Labels read_class_list(const LabelTable& table, const SampleSet& samples, const Task& task);
Labels read_class_folders(const std::string& folder, const SampleSet& samples, const Task& task);
/// A class by its name or its number. Nothing for any other word.
std::optional<int64_t> find_class(const std::string& word, const Task& task);
/// Throws for any other word, and for a number beyond the model's classes.
int64_t parse_class(const std::string& word, const Task& task);

// box_labels.cpp
Labels read_box_list(const LabelTable& table, const SampleSet& samples, const Task& task);
Labels read_yolo_folder(const std::string& folder, const SampleSet& samples, const Task& task);
/// The model's class for one that is counted from 0 among the objects, without any background.
int64_t object_class(int64_t number, const Task& task);

// coco_labels.cpp
Labels read_coco_file(const std::string& path, const SampleSet& samples, const Task& task);

// mask_labels.cpp
Labels read_mask_folder(const std::string& folder, const SampleSet& samples);

// value_labels.cpp
Labels read_number_list(const LabelTable& table, const SampleSet& samples, const Task& task);
Labels read_point_list(const LabelTable& table, const SampleSet& samples, const Task& task);
Labels read_pair_list(const LabelTable& table, const SampleSet& samples);
Labels read_transcript_list(const LabelTable& table, const SampleSet& samples, const Task& task);

/// Throws, with `advice`, if a sample has no label.
void require_all_labelled(const Labels& labels, const std::string& path, const SampleSet& samples,
                          std::string_view advice);

}  // namespace omf
