#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "calibration/samples/sample_source.h"
#include "calibration/tasks/answer.h"

namespace omf {

/// What a model's outputs mean; see docs/tasks.md.
enum class TaskKind : uint8_t { kClassify, kDetect, kKeypoints, kSegment, kEmbed, kRegress, kDecide, kText };

/// As --task spells them.
inline constexpr std::array<std::pair<std::string_view, TaskKind>, 8> kTaskNames{{
    {"classify", TaskKind::kClassify},
    {"detect", TaskKind::kDetect},
    {"keypoints", TaskKind::kKeypoints},
    {"segment", TaskKind::kSegment},
    {"embed", TaskKind::kEmbed},
    {"regress", TaskKind::kRegress},
    {"decide", TaskKind::kDecide},
    {"text", TaskKind::kText},
}};

std::string_view name_of(TaskKind kind);
std::optional<TaskKind> task_named(std::string_view name);

struct PictureSize {
  int64_t width = 0, height = 0;
};

/// A model at one input shape, as an app sees it.
struct ModelInterface {
  Signature inputs;
  Signature outputs;  ///< Those of the head, if there is one.
  std::optional<Preprocessing> preprocessing;
  std::vector<std::string> class_names;

  /// The number of classes that a head chooses among, which its outputs no longer show. 0 if it is not known.
  int64_t head_classes = 0;
  /// The one of those that is never an answer: a detector's background, or the blank of CTC.
  std::optional<int64_t> head_blank;

  /// Of the first input, if that looks like a picture.
  std::optional<PictureSize> picture_size() const;
};

/// The outputs that hold one answer. A model with two classifiers on one backbone has two.
struct AnswerOutputs {
  size_t main = 0;
  std::optional<size_t> scores;   ///< Beside boxes, or beside the classes of a top-k.
  std::optional<size_t> classes;  ///< Beside boxes.
};

/// Those outputs that can hold an answer of this kind. Empty if there are none.
std::vector<AnswerOutputs> find_answer_outputs(TaskKind kind, const ModelInterface& model);

/// Reads a model's outputs as answers.
class Task {
 public:
  /// Throws if no output fits the kind, or if the number of class names is not the model's.
  Task(TaskKind kind, ModelInterface model);

  TaskKind kind() const { return kind_; }
  const ModelInterface& model() const { return model_; }

  /// How many answers the model gives for a sample. Labels and class names are about the first.
  size_t answer_count() const { return answers_.size(); }
  /// The output that holds an answer.
  size_t output_index(size_t answer) const { return answers_[answer].main; }
  /// `outputs` are all those of one sample, with quantized ports decoded.
  Answer decode(std::span<const Tensor> outputs, size_t answer = 0) const;

  /// 0 if the task has no classes, or the outputs do not show their number.
  int64_t class_count() const { return class_count_; }
  /// The class that is never an answer: a detector's background, or the blank of CTC.
  std::optional<int64_t> blank() const { return blank_; }
  /// Empty, or indexed by class. A blank that the user's list left out has been put in, so store these.
  const std::vector<std::string>& class_names() const { return model_.class_names; }
  /// Its name, or else "#7".
  std::string class_name(int64_t index) const;
  std::string spell(const Reading& reading) const;

 private:
  int64_t count_classes(const AnswerOutputs& answer) const;
  void fit_class_names();

  TaskKind kind_;
  ModelInterface model_;
  std::vector<AnswerOutputs> answers_;
  int64_t class_count_ = 0;
  std::optional<int64_t> blank_;
};

}  // namespace omf
