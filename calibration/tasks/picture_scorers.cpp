// Labels lie in a sample's own picture and answers in the model's input, so these scorers undo the resizing first.

#include <cmath>
#include <limits>

#include "calibration/labels/mask_labels.h"
#include "calibration/tasks/average_precision.h"
#include "calibration/tasks/comparisons.h"
#include "calibration/tasks/label_scorer.h"

namespace omf {
namespace {

/// Maps between a sample's picture and the model's input. A sample that is an array is its own picture.
class PictureFrame {
 public:
  PictureFrame(const Task& task, const SampleSet& samples, size_t index)
      : input_(task.model().picture_size().value_or(PictureSize{.width = 1, .height = 1})),
        picture_(input_),
        placement_{.left = 0, .top = 0, .width = input_.width, .height = input_.height} {
    if (const auto placed = samples.picture(index)) {
      picture_ = {.width = placed->image.width, .height = placed->image.height};
      placement_ = placed->placement;
    }
  }

  double width() const { return static_cast<double>(picture_.width); }
  double height() const { return static_cast<double>(picture_.height); }

  // From pixels of the input to pixels of the picture.
  double x_of(double x) const {
    return (x - static_cast<double>(placement_.left)) * width() / static_cast<double>(placement_.width);
  }
  double y_of(double y) const {
    return (y - static_cast<double>(placement_.top)) * height() / static_cast<double>(placement_.height);
  }

  /// For each column of a mask of the picture, the column of a grid over the input that shows its middle, or -1.
  std::vector<int64_t> grid_columns(int64_t mask_width, int64_t grid_width) const {
    return grid_cells(mask_width, placement_.left, placement_.width, input_.width, grid_width);
  }
  std::vector<int64_t> grid_rows(int64_t mask_height, int64_t grid_height) const {
    return grid_cells(mask_height, placement_.top, placement_.height, input_.height, grid_height);
  }

 private:
  static std::vector<int64_t> grid_cells(int64_t pixels, int64_t offset, int64_t extent, int64_t input, int64_t cells) {
    std::vector<int64_t> found(pixels);
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      // In units of 1 / (2 * pixels) of an input pixel, which keeps it whole.
      const int64_t middle = 2 * pixels * offset + (2 * pixel + 1) * extent;
      const int64_t cell = middle * cells / (2 * pixels * input);
      found[pixel] = middle < 0 || cell >= cells ? -1 : cell;
    }
    return found;
  }

  PictureSize input_, picture_;
  ImagePlacement placement_;
};

class BoxScorer final : public LabelScorer {
 public:
  explicit BoxScorer(const Task& task) : task_(task) {}

  Workers::Merge observe(const SampleSet& samples, size_t index, const BeforeAndAfter<Answer>& answers) override {
    const PictureFrame frame(task_, samples, index);
    BoxLabels labels = std::get<BoxLabels>(samples.label(index));
    for (LabelledBox& object : labels.objects) {
      if (!labels.are_fractions) break;
      const Box& box = object.box;
      object.box = {.left = box.left * frame.width(),
                    .top = box.top * frame.height(),
                    .right = box.right * frame.width(),
                    .bottom = box.bottom * frame.height()};
    }
    const auto match = [&](const Answer& answer) {
      std::vector<Detection> detections = std::get<Detections>(answer).objects;
      for (Detection& detection : detections) {
        const Box& box = detection.box;
        detection.box = {.left = frame.x_of(box.left),
                         .top = frame.y_of(box.top),
                         .right = frame.x_of(box.right),
                         .bottom = frame.y_of(box.bottom)};
        if (!labels.has_classes) detection.class_index = 0;
      }
      return AveragePrecision::match(detections, labels.objects);
    };
    return [this, before = match(answers.before), after = match(answers.after)] {
      matches_.before.push_back(before);
      matches_.after.push_back(after);
    };
  }

  std::vector<LabelledMetric> results() const override {
    constexpr int kResamples = 200;  // Each walks through every detection twenty times.
    const auto statistic_of = [](const std::vector<AveragePrecision::PictureMatches>& pictures) {
      return [precision = AveragePrecision(pictures)](std::span<const int> counts) {
        const AveragePrecision::Result result = precision.result(counts);
        return std::vector{result.map, result.map50};
      };
    };
    return resampled_metrics({"map", "map50"}, matches_.before.size(),
                             {.before = statistic_of(matches_.before), .after = statistic_of(matches_.after)},
                             kResamples);
  }

 private:
  const Task& task_;
  BeforeAndAfter<std::vector<AveragePrecision::PictureMatches>> matches_;
};

class PointScorer final : public SummingScorer {
 public:
  explicit PointScorer(const Task& task) : SummingScorer({"pck", "mean_error"}), task_(task) {}

 private:
  enum Place : uint8_t { kPoints, kClose, kDistance };

  BeforeAndAfter<Sums> count(const SampleSet& samples, size_t index,
                             const BeforeAndAfter<Answer>& answers) const override {
    const PictureFrame frame(task_, samples, index);
    const auto& truth = std::get<PointLabels>(samples.label(index)).points;
    const auto sums_of = [&](const Answer& answer) {
      std::vector<Keypoint> points = std::get<Keypoints>(answer).points;
      for (Keypoint& point : points) point = {.x = frame.x_of(point.x), .y = frame.y_of(point.y)};
      const PointErrors errors = compare_points(points, truth, std::hypot(frame.width(), frame.height()));
      return Sums{errors.points, errors.close, errors.distance};
    };
    return {.before = sums_of(answers.before), .after = sums_of(answers.after)};
  }

  std::vector<double> metrics_of(const Sums& sums) const override {
    const double points = sums[kPoints] > 0 ? sums[kPoints] : std::numeric_limits<double>::quiet_NaN();
    return {sums[kClose] / points, sums[kDistance] / points};
  }

  const Task& task_;
};

class MaskScorer final : public SummingScorer {
 public:
  explicit MaskScorer(const Task& task) : SummingScorer({"mean_iou"}), task_(task) {}

 private:
  BeforeAndAfter<Sums> count(const SampleSet& samples, size_t index,
                             const BeforeAndAfter<Answer>& answers) const override {
    const PictureFrame frame(task_, samples, index);
    const ClassMask truth = read_mask_label(std::get<MaskLabel>(samples.label(index)), task_.class_count());
    const auto sums_of = [&](const Answer& answer) {
      const auto& mask = std::get<ClassMask>(answer);
      const std::vector<int64_t> columns = frame.grid_columns(truth.width, mask.width);
      const std::vector<int64_t> rows = frame.grid_rows(truth.height, mask.height);
      MaskOverlap overlap;
      for (int64_t y = 0; y < truth.height; ++y) {
        for (int64_t x = 0; x < truth.width; ++x) {
          const int32_t label = truth.classes[y * truth.width + x];
          const bool is_cropped_away = rows[y] < 0 || columns[x] < 0;
          if (label != kUnlabelledPixel && !is_cropped_away)
            overlap.add(label, mask.classes[rows[y] * mask.width + columns[x]]);
        }
      }
      return overlap.counts();
    };
    return {.before = sums_of(answers.before), .after = sums_of(answers.after)};
  }

  std::vector<double> metrics_of(const Sums& sums) const override {
    return {sums.empty() ? std::numeric_limits<double>::quiet_NaN() : MaskOverlap(sums).mean_iou()};
  }

  const Task& task_;
};

}  // namespace

std::unique_ptr<LabelScorer> make_box_scorer(const Task& task) { return std::make_unique<BoxScorer>(task); }
std::unique_ptr<LabelScorer> make_point_scorer(const Task& task) { return std::make_unique<PointScorer>(task); }
std::unique_ptr<LabelScorer> make_mask_scorer(const Task& task) { return std::make_unique<MaskScorer>(task); }

}  // namespace omf
