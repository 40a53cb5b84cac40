#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "calibration/tasks/answer.h"
#include "format/tensor.h"

/// The truth about one sample. Positions are in its own picture, upright and before any resizing.
namespace omf {

struct LabelledBox {
  Box box;
  int64_t class_index = 0;  ///< As the model counts.
  bool is_crowd = false;    ///< A region of many objects, in which detections count neither way.
};

struct BoxLabels {
  std::vector<LabelledBox> objects;
  bool are_fractions = false;  ///< Of the picture's width and height, in place of pixels.
  bool has_classes = true;     ///< False for a list that tells no classes apart.
};

struct PointLabels {
  std::vector<std::optional<Keypoint>> points;  ///< Absent where a point is not labelled.
};

/// A picture with a class in each pixel. It is read when it is needed.
struct MaskLabel {
  std::string path;
};

struct NumberLabels {
  std::vector<double> values;
};

struct Transcript {
  std::string text;
};

/// The pairs in which this sample is the first.
struct PairLabels {
  struct Pair {
    std::string other;  ///< A sample's name.
    bool is_same = false;
  };
  std::vector<Pair> pairs;
};

/// A truth that only the user's own metric knows.
struct OwnLabel {
  std::string metric;
  std::function<double(std::span<const Tensor> outputs)> score;
};

/// A sample without a label holds std::monostate, and a class is its number.
using Label = std::variant<std::monostate, int64_t, BoxLabels, PointLabels, MaskLabel, NumberLabels, Transcript,
                           PairLabels, OwnLabel>;

}  // namespace omf
