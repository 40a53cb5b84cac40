#include "converter/stages/task.h"

#include <utility>

#include "calibration/tasks/guess.h"
#include "format/error.h"

namespace omf {

void add_head_classes(const HeadSpec& head, ModelInterface& model) {
  model.head_classes = head.classes;
  model.head_blank = blank_of(head);
}

std::optional<TaskKind> stated_task(const std::optional<TaskKind>& named, const std::optional<HeadSpec>& head) {
  const std::optional<TaskKind> served = head ? task_of(*head) : std::nullopt;
  if (named && served && named != served) {
    fail_as(ErrorKind::kUsage, "--task is ", name_of(*named), ", but the head ", to_string(*head), " is for ",
            name_of(*served), "; leave --task out");
  }
  return named ? named : served;
}

TaskKind guess_common_task(const std::vector<ModelInterface>& shapes, const std::vector<OutputTrait>& traits,
                           const std::string& labels) {
  const TaskKind kind = guess_task(shapes.front(), traits, labels);
  const auto fits = [&](const ModelInterface& shape) { return !find_answer_outputs(kind, shape).empty(); };
  return std::ranges::all_of(shapes, fits) ? kind : TaskKind::kRegress;  // Any output can be compared as numbers.
}

Task container_task(TaskKind kind, ModelInterface model, Warnings& warnings) {
  std::vector<std::string> names = std::exchange(model.class_names, {});
  Task unnamed(kind, model);
  if (names.empty()) return unnamed;
  model.class_names = std::move(names);
  try {
    return {kind, std::move(model)};
  } catch (const Error& error) {
    warnings.add(cat("the model's own class names are not used, since ", error.what()));
    return unnamed;
  }
}

}  // namespace omf
