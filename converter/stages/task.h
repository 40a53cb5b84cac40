#pragma once

#include "calibration/metrics/output_traits.h"
#include "calibration/tasks/task.h"
#include "converter/host.h"
#include "converter/postprocess/head_spec.h"

/// Settles what a model's outputs mean.
namespace omf {

/// Tells an interface what a head's outputs no longer show: among how many classes it chose.
void add_head_classes(const HeadSpec& head, ModelInterface& model);

/// The task that the user named, or else the one that a built-in head serves. Throws if the two differ.
std::optional<TaskKind> stated_task(const std::optional<TaskKind>& named, const std::optional<HeadSpec>& head);

/// A guess that fits the model at each of its shapes. `traits` and `labels` are as for guess_task().
TaskKind guess_common_task(const std::vector<ModelInterface>& shapes, const std::vector<OutputTrait>& traits = {},
                           const std::string& labels = "");

/// The task of a finished container. Earlier releases stored class names without counting them, so names that do not
/// fit are left out, with a warning.
Task container_task(TaskKind kind, ModelInterface model, Warnings& warnings);

}  // namespace omf
