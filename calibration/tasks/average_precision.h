#pragma once

#include <map>
#include <span>
#include <vector>

#include "calibration/labels/label.h"
#include "calibration/tasks/answer.h"

namespace omf {

/// COCO's mean average precision for boxes of any area, with the best 100 detections of each class in each picture.
class AveragePrecision {
 public:
  /// One picture's detections of one class, matched to its true boxes.
  struct ClassMatches {
    struct Found {
      float score = 0;
      // Bit i stands for iou_threshold(i).
      uint16_t is_hit = 0;
      uint16_t is_in_crowd = 0;
    };
    std::vector<Found> found;
    int64_t true_boxes = 0;  ///< Without crowds.
  };
  using PictureMatches = std::map<int64_t, ClassMatches>;

  struct Result {
    double map = 0;    ///< Averaged over all thresholds of IoU.
    double map50 = 0;  ///< At an IoU of 0.5.
  };

  static PictureMatches match(const std::vector<Detection>& detections, const std::vector<LabelledBox>& truth);

  explicit AveragePrecision(const std::vector<PictureMatches>& pictures);

  /// For a data set in which picture i occurs counts[i] times. NaN if it holds no true box.
  Result result(std::span<const int> counts) const;

 private:
  struct ClassRecord {
    std::vector<std::pair<size_t, ClassMatches::Found>> found;  ///< With their pictures, best first.
    std::vector<std::pair<size_t, int64_t>> true_boxes;         ///< How many each picture has.
  };

  static double precision_of(const ClassRecord& record, std::span<const int> counts, double true_boxes, int threshold);

  std::map<int64_t, ClassRecord> classes_;
};

}  // namespace omf
