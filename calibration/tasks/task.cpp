#include "calibration/tasks/task.h"

#include <algorithm>
#include <functional>

#include "calibration/metrics/metrics.h"
#include "calibration/tasks/layouts.h"
#include "format/error.h"

namespace omf {
namespace {

/// Boxes [n, 4] or [1, n, 4], and beside them one score and perhaps one class for each.
std::vector<AnswerOutputs> find_detection_outputs(const Signature& outputs) {
  const auto find = [&](std::initializer_list<std::string_view> words, const auto& fits) -> std::optional<size_t> {
    for (size_t index = 0; index < outputs.names.size(); ++index) {
      if (is_named_like(outputs.names[index], words) && fits(outputs.types[index])) return index;
    }
    return std::nullopt;
  };
  const auto boxes = find({"box"}, [](const TensorType& type) { return type.rank() >= 2 && type.shape.back() == 4; });
  if (!boxes) return {};
  const auto has_one_per_box = [&](const TensorType& type) {
    const TensorType& corners = outputs.types[*boxes];
    return type.shape == Shape(corners.shape.begin(), corners.shape.end() - 1);
  };
  const auto scores = find({"score"}, has_one_per_box);
  if (!scores) return {};
  return {{.main = *boxes, .scores = scores, .classes = find({"class", "cls", "label", "categor"}, has_one_per_box)}};
}

/// The classes and scores of a top-k; else each output of class scores, and then each of class numbers.
std::vector<AnswerOutputs> find_class_outputs(const Types& types) {
  std::vector<AnswerOutputs> scores;
  std::vector<AnswerOutputs> numbers;
  for (size_t index = 0; index < types.size(); ++index) {
    const TensorType& type = types[index];
    if (type.elements() == 0) continue;
    if (holds_indices(type)) {
      const auto twin = std::ranges::find_if(
          types, [&](const TensorType& other) { return holds_floats(other) && other.shape == type.shape; });
      if (twin != types.end()) return {{.main = index, .scores = twin - types.begin()}};
      numbers.push_back({.main = index});
    } else if (class_axis_length(type) >= 2) {
      scores.push_back({.main = index});
    }
  }
  // Scores for a whole sample come before those for each of its parts.
  std::stable_partition(scores.begin(), scores.end(),
                        [&](const AnswerOutputs& found) { return holds_class_scores(types[found.main]); });
  scores.insert(scores.end(), numbers.begin(), numbers.end());
  return scores;
}

bool fits_task(TaskKind kind, const TensorType& type, const std::optional<PictureSize>& picture) {
  switch (kind) {
    case TaskKind::kKeypoints:
      return holds_floats(type) && (point_layout(type) || (type.rank() == 4 && grid_layout(type, picture)));
    case TaskKind::kSegment:
      return grid_layout(type, picture).has_value();
    case TaskKind::kEmbed:
      return type.elements() >= 2;
    case TaskKind::kRegress:
      return true;
    case TaskKind::kDecide:
      return type.elements() >= 1;
    case TaskKind::kText:
      return step_layout(type) || (!holds_floats(type) && type.rank() >= 1 && type.elements() == type.shape.back());
    case TaskKind::kClassify:
    case TaskKind::kDetect:
      break;
  }
  internal_error("this task looks at several outputs together");
}

const char* needs_of(TaskKind kind) {
  switch (kind) {
    case TaskKind::kClassify:
      return "class scores [batch, classes], or class numbers";
    case TaskKind::kDetect:
      return "'boxes' [n, 4] and 'scores' [n]; for a detector's raw outputs, give --postprocess";
    case TaskKind::kKeypoints:
      return "points [1, n, 2 or 3] or [1, 2n], or heatmaps [1, n, height, width], and an input of one size";
    case TaskKind::kSegment:
      return "a mask with a height and a width";
    case TaskKind::kEmbed:
      return "a vector";
    case TaskKind::kRegress:
    case TaskKind::kDecide:
      return "a number";
    case TaskKind::kText:
      return "CTC scores [1, steps, classes]";
  }
  internal_error("unknown task");
}

}  // namespace

std::string_view name_of(TaskKind kind) {
  return std::ranges::find_if(kTaskNames, [&](const auto& entry) { return entry.second == kind; })->first;
}

std::optional<TaskKind> task_named(std::string_view name) {
  for (const auto& [spelling, kind] : kTaskNames) {
    if (spelling == name) return kind;
  }
  return std::nullopt;
}

std::optional<PictureSize> ModelInterface::picture_size() const {
  if (inputs.types.empty() || inputs.types[0].rank() < 3 || inputs.types[0].rank() > 4) return std::nullopt;
  if (inputs.types[0].elements() == 0) return std::nullopt;
  const Shape last(inputs.types[0].shape.end() - 3, inputs.types[0].shape.end());
  const bool channels_first = preprocessing ? preprocessing->layout == Layout::kNchw : last[0] <= last[2];
  if (channels_first) return PictureSize{.width = last[2], .height = last[1]};
  return PictureSize{.width = last[1], .height = last[0]};
}

std::vector<AnswerOutputs> find_answer_outputs(TaskKind kind, const ModelInterface& model) {
  const Types& types = model.outputs.types;
  if (kind == TaskKind::kDetect) return find_detection_outputs(model.outputs);
  if (kind == TaskKind::kClassify) return find_class_outputs(types);
  std::vector<AnswerOutputs> found;
  if (kind == TaskKind::kKeypoints && !model.inputs.ranges.empty()) return found;  // They are scaled to one size.
  for (size_t index = 0; index < types.size(); ++index) {
    if (fits_task(kind, types[index], model.picture_size())) found.push_back({.main = index});
  }
  // Beside a lone score there is often a state or a feature map, which decides nothing.
  const auto is_lone = [&](const AnswerOutputs& answer) { return types[answer.main].elements() == 1; };
  if (kind == TaskKind::kDecide && std::ranges::any_of(found, is_lone)) std::erase_if(found, std::not_fn(is_lone));
  return found;
}

Task::Task(TaskKind kind, ModelInterface model)
    : kind_(kind), model_(std::move(model)), answers_(find_answer_outputs(kind_, model_)) {
  if (answers_.empty())
    fail_as(ErrorKind::kUsage, "no output fits --task=", name_of(kind_), ", which needs ", needs_of(kind_));
  std::stable_partition(answers_.begin(), answers_.end(), [&](const AnswerOutputs& answer) {
    return !model_.class_names.empty() && count_classes(answer) == std::ssize(model_.class_names);
  });
  class_count_ = count_classes(answers_.front());
  blank_ = model_.head_blank;
  if (kind_ == TaskKind::kText && model_.head_classes == 0) blank_ = 0;
  fit_class_names();
}

int64_t Task::count_classes(const AnswerOutputs& answer) const {
  const TensorType& type = model_.outputs.types[answer.main];
  const bool is_cut_from_one_channel = kind_ == TaskKind::kSegment && model_.head_classes == 1;
  if (model_.head_classes > 0) return is_cut_from_one_channel ? 2 : model_.head_classes;
  switch (kind_) {
    case TaskKind::kClassify:
      return holds_indices(type) ? 0 : class_axis_length(type);
    case TaskKind::kSegment: {
      const int64_t channels = grid_layout(type, model_.picture_size())->channels;
      const bool holds_class_numbers = channels == 1 && !holds_floats(type) && type.dtype != DType::kBool;
      return holds_class_numbers ? 0 : std::max<int64_t>(2, channels);
    }
    case TaskKind::kDecide:
      return type.elements() == 1 ? 2 : 0;
    case TaskKind::kText:
      return holds_floats(type) ? type.shape.back() : 0;
    case TaskKind::kDetect:
    case TaskKind::kKeypoints:
    case TaskKind::kEmbed:
    case TaskKind::kRegress:
      break;
  }
  return 0;
}

void Task::fit_class_names() {
  std::vector<std::string>& names = model_.class_names;
  const int64_t given = std::ssize(names);
  if (names.empty() || class_count_ == 0 || given == class_count_) return;
  // PaddleOCR's dictionaries leave out the blank, and also the space, which is the last class.
  if (kind_ == TaskKind::kText && blank_ == 0 && given == class_count_ - 2) names.emplace_back(" ");
  if (blank_ && std::ssize(names) == class_count_ - 1)
    names.insert(names.begin() + *blank_, kind_ == TaskKind::kText ? "" : "background");
  const bool is_yes_or_no = class_count_ == 2 && (kind_ == TaskKind::kDecide || kind_ == TaskKind::kSegment);
  if (is_yes_or_no && given == 1) names.insert(names.begin(), cat("not ", names.front()));
  require(std::ssize(names) == class_count_, "--class-names has ", given, " names, but output '",
          model_.outputs.names[answers_.front().main], "' has ", class_count_,
          " classes; give one name per line, without a header");
}

std::string Task::class_name(int64_t index) const {
  return index >= 0 && index < std::ssize(class_names()) ? class_names()[index] : cat("#", index);
}

std::string Task::spell(const Reading& reading) const {
  std::string text;
  for (const int64_t symbol : reading.symbols) text += class_name(symbol);
  return text;
}

}  // namespace omf
