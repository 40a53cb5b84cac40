#include "calibration/tasks/guess.h"

#include <algorithm>

#include "calibration/labels/read_labels.h"
#include "calibration/metrics/metrics.h"
#include "calibration/tasks/layouts.h"

namespace omf {
namespace {

/// What is known about one output.
struct OutputClues {
  const std::string& name;
  const TensorType& type;
  bool is_probability;
  std::optional<PictureSize> picture;
};

bool looks_like_embedding(const OutputClues& output) {
  // Designers choose round widths such as 128, 512 or 768. The number of classes follows from the data.
  constexpr int64_t kRoundWidth = 64;
  if (output.is_probability || is_named_like(output.name, {"logit", "prob", "class", "score"})) return false;
  const int64_t width = output.type.shape[1];
  return is_named_like(output.name, {"embed", "feat", "descriptor", "pooler"}) ||
         (width > kRoundWidth && width % kRoundWidth == 0);
}

bool looks_like_mask(const OutputClues& output) {
  const auto grid = grid_layout(output.type, output.picture);
  if (!grid || !output.picture || output.type.rank() < 3) return false;
  // Segmentation networks shrink a picture eightfold at the most, and detectors' grids are mostly coarser.
  constexpr int64_t kLargestStride = 8;
  const auto is_fine = [](int64_t cells, int64_t pixels) { return (cells + 1) * kLargestStride > pixels; };
  if (!is_fine(grid->width, output.picture->width) || !is_fine(grid->height, output.picture->height)) return false;
  const bool holds_classes = holds_indices(output.type) || output.type.dtype == DType::kBool;
  if (output.is_probability || holds_classes || is_named_like(output.name, {"mask", "seg"})) return true;
  // One or three channels of other numbers are more often a picture or a depth map.
  const bool has_full_size = grid->width == output.picture->width && grid->height == output.picture->height;
  return has_full_size && grid->channels != 1 && grid->channels != 3;
}

bool looks_like_text(const OutputClues& output) {
  constexpr int64_t kDigitsAndBlank = 11;
  const auto layout = step_layout(output.type);
  if (!layout || !output.picture || output.type.rank() != 3) return false;
  const bool reads_a_strip = output.picture->width >= 2 * output.picture->height;
  return reads_a_strip && layout->steps <= output.picture->width && layout->classes >= kDigitsAndBlank;
}

TaskKind guess_from_output(const OutputClues& output) {
  const TensorType& type = output.type;
  if (is_named_like(output.name, {"keypoint", "landmark", "heatmap"})) return TaskKind::kKeypoints;
  if (type.elements() == 1 && holds_indices(type)) return TaskKind::kClassify;
  if (type.elements() == 1 && (output.is_probability || type.dtype == DType::kBool)) return TaskKind::kDecide;
  if (holds_class_scores(type)) return looks_like_embedding(output) ? TaskKind::kEmbed : TaskKind::kClassify;
  if (looks_like_text(output)) return TaskKind::kText;
  return looks_like_mask(output) ? TaskKind::kSegment : TaskKind::kRegress;
}

}  // namespace

TaskKind guess_task(const ModelInterface& model, const std::vector<OutputTrait>& traits, const std::string& labels) {
  const auto fits = [&](TaskKind kind) { return !find_answer_outputs(kind, model).empty(); };
  const std::vector<std::string>& names = model.outputs.names;
  const Types& types = model.outputs.types;
  if (fits(TaskKind::kDetect)) return TaskKind::kDetect;
  if (std::ranges::any_of(types, holds_class_scores)) {
    if (!labels.empty() && lists_pairs(labels)) return TaskKind::kEmbed;
    if (!labels.empty() || !model.class_names.empty()) return TaskKind::kClassify;
  }

  // Without preprocessing, an input of three axes is more often a sequence than a picture.
  const bool takes_pictures = model.preprocessing || (!model.inputs.types.empty() && model.inputs.types[0].rank() == 4);
  std::vector<TaskKind> kinds;
  for (size_t index = 0; index < types.size(); ++index) {
    const bool is_probability = index < traits.size() && traits[index] == OutputTrait::kProbability;
    kinds.push_back(guess_from_output({.name = names[index],
                                       .type = types[index],
                                       .is_probability = is_probability,
                                       .picture = takes_pictures ? model.picture_size() : std::nullopt}));
  }
  // Outputs of different kinds are all measured as numbers, so that none is left out.
  const bool are_alike = !kinds.empty() && std::ranges::count(kinds, kinds.front()) == std::ssize(kinds);
  return are_alike && fits(kinds.front()) ? kinds.front() : TaskKind::kRegress;
}

}  // namespace omf
