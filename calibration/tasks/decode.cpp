// Task::decode, and one decoder for each kind of answer.

#include <algorithm>
#include <cmath>

#include "calibration/metrics/metrics.h"
#include "calibration/tasks/layouts.h"
#include "calibration/tasks/task.h"
#include "format/error.h"

namespace omf {
namespace {

/// As many as top-5 accuracy needs.
constexpr int64_t kRankedClasses = 5;

Classification rank_scores(const Tensor& output) {
  const std::vector<float> scores = output.to_floats();
  const int64_t classes = class_axis_length(output.type());
  Classification answer;
  for (int64_t first = 0; first < std::ssize(scores); first += classes) {
    const auto row = std::span(scores).subspan(first, classes);
    Ranking& ranking = answer.rows.emplace_back();
    ranking.classes = top_classes(row, kRankedClasses);
    for (const int64_t index : ranking.classes) ranking.scores.push_back(row[index]);
  }
  return answer;
}

/// With `scores`, the last axis is a top-k. Without, each number is an answer of its own.
Classification read_ranks(const Tensor& output, const Tensor* scores) {
  const std::vector<int64_t> classes = output.to_ints();
  const std::vector<float> values = scores != nullptr ? scores->to_floats() : std::vector<float>();
  const int64_t ranks = scores != nullptr && !output.shape().empty() ? output.shape().back() : 1;
  Classification answer;
  for (int64_t index = 0; index < std::ssize(classes); ++index) {
    if (index % ranks == 0) answer.rows.emplace_back();
    answer.rows.back().classes.push_back(classes[index]);
    if (index < std::ssize(values)) answer.rows.back().scores.push_back(values[index]);
  }
  return answer;
}

Detections read_detections(std::span<const Tensor> outputs, const AnswerOutputs& where) {
  const std::vector<float> corners = outputs[where.main].to_floats();
  const std::vector<float> scores = outputs[where.scores.value()].to_floats();
  const auto classes = where.classes ? outputs[*where.classes].to_ints() : std::vector<int64_t>(scores.size());
  require(corners.size() == 4 * scores.size() && classes.size() == scores.size(),
          "the outputs hold different numbers of boxes, scores and classes");
  Detections answer;
  for (size_t index = 0; index < scores.size(); ++index) {
    const float* corner = &corners[4 * index];
    const Box box{.left = corner[0], .top = corner[1], .right = corner[2], .bottom = corner[3]};
    // A model with a fixed number of rows fills the spare ones with a score of 0 or -1.
    if (scores[index] > 0)
      answer.objects.push_back({.box = box, .score = scores[index], .class_index = classes[index]});
  }
  return answer;
}

/// Scores have no common scale, so each is compared with the best of its sample.
void mark_unconfident(Keypoints& answer, const std::vector<float>& scores) {
  constexpr float kLeastShareOfBest = 0.25F;
  const float best = std::ranges::max(scores);
  const bool are_logits = std::ranges::min(scores) < 0 || !(best > 0);
  if (are_logits) return;
  for (size_t index = 0; index < scores.size(); ++index)
    answer.points[index].is_confident = scores[index] >= kLeastShareOfBest * best;
}

Keypoints read_points(const Tensor& output, const PointLayout& layout, PictureSize picture) {
  // Models give either pixels or fractions of the picture, which may lie a little outside it.
  constexpr double kLargestFraction = 2;
  const std::vector<float> values = output.to_floats();
  Keypoints answer;
  bool are_fractions = true;
  for (int64_t index = 0; index < layout.points; ++index) {
    const Keypoint point{.x = values[index * layout.columns], .y = values[index * layout.columns + 1]};
    are_fractions &= std::max(std::fabs(point.x), std::fabs(point.y)) <= kLargestFraction;
    answer.points.push_back(point);
  }
  if (!are_fractions) return answer;
  for (Keypoint& point : answer.points) {
    point.x *= static_cast<double>(picture.width);
    point.y *= static_cast<double>(picture.height);
  }
  return answer;
}

Keypoints read_heatmaps(const Tensor& output, const GridLayout& grid, PictureSize picture) {
  const std::vector<float> values = output.to_floats();
  const auto centre = [](int64_t cell, int64_t cells, int64_t pixels) {
    return (static_cast<double>(cell) + 0.5) * static_cast<double>(pixels) / static_cast<double>(cells);
  };
  Keypoints answer;
  std::vector<float> peaks;
  for (int64_t channel = 0; channel < grid.channels; ++channel) {
    int64_t best = 0;
    for (int64_t cell = 1; cell < grid.cells(); ++cell) {
      if (values[grid.position(channel, cell)] > values[grid.position(channel, best)]) best = cell;
    }
    answer.points.push_back({.x = centre(best % grid.width, grid.width, picture.width),
                             .y = centre(best / grid.width, grid.height, picture.height)});
    peaks.push_back(values[grid.position(channel, best)]);
  }
  mark_unconfident(answer, peaks);
  return answer;
}

Keypoints read_keypoints(const Tensor& output, const std::optional<PictureSize>& picture) {
  const PictureSize size = picture.value_or(PictureSize{.width = 1, .height = 1});
  if (const auto layout = point_layout(output.type())) return read_points(output, *layout, size);
  const auto grid = grid_layout(output.type(), picture);
  return grid ? read_heatmaps(output, *grid, size) : Keypoints{};
}

ClassMask read_mask(const Tensor& output, const ModelInterface& model) {
  const auto grid = grid_layout(output.type(), model.picture_size());
  if (!grid) return {};
  ClassMask mask{.width = grid->width, .height = grid->height, .classes = std::vector<int32_t>(grid->cells())};
  if (grid->channels == 1 && !holds_floats(output.type())) {
    const std::vector<int64_t> numbers = output.to_ints();
    for (int64_t cell = 0; cell < grid->cells(); ++cell) mask.classes[cell] = static_cast<int32_t>(numbers[cell]);
    mask.is_binary = model.head_classes == 1 || output.type().dtype == DType::kBool;
    return mask;
  }
  const std::vector<float> values = output.to_floats();
  mask.is_binary = grid->channels == 1;
  for (int64_t cell = 0; cell < grid->cells(); ++cell) {
    int32_t& best = mask.classes[cell];
    if (mask.is_binary) best = values[cell] > Decision::kThreshold ? 1 : 0;
    for (int32_t channel = 1; channel < grid->channels; ++channel) {
      if (values[grid->position(channel, cell)] > values[grid->position(best, cell)]) best = channel;
    }
  }
  return mask;
}

/// Greedy CTC decoding: the best class of each step, without repeats and blanks.
Reading read_text(const Tensor& output, int64_t blank) {
  if (!holds_floats(output.type())) return {.symbols = output.to_ints()};
  const std::vector<float> scores = output.to_floats();
  const int64_t classes = output.shape().back();
  Reading reading;
  int64_t previous = blank;
  for (auto step = scores.begin(); step != scores.end(); step += classes) {
    const int64_t best = std::max_element(step, step + classes) - step;
    if (best != previous && best != blank) reading.symbols.push_back(best);
    previous = best;
  }
  return reading;
}

}  // namespace

Answer Task::decode(std::span<const Tensor> outputs, size_t answer) const {
  const AnswerOutputs& where = answers_[answer];
  const Tensor& output = outputs[where.main];
  switch (kind_) {
    case TaskKind::kClassify:
      if (!holds_indices(output.type())) return rank_scores(output);
      return read_ranks(output, where.scores ? &outputs[*where.scores] : nullptr);
    case TaskKind::kDetect:
      return read_detections(outputs, where);
    case TaskKind::kKeypoints:
      return read_keypoints(output, model_.picture_size());
    case TaskKind::kSegment:
      return read_mask(output, model_);
    case TaskKind::kEmbed:
      return Embedding{.values = output.to_floats()};
    case TaskKind::kRegress:
      return Regression{.values = output.to_floats()};
    case TaskKind::kDecide:
      return Decision{.scores = output.to_floats()};
    case TaskKind::kText:
      return read_text(output, blank_.value_or(0));
  }
  internal_error("unknown task");
}

}  // namespace omf
