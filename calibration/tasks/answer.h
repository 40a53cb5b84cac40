#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

/// What a model's outputs mean for one sample. Positions are in pixels of the model's input.
namespace omf {

/// The best few classes, best first.
struct Ranking {
  std::vector<int64_t> classes;
  std::vector<float> scores;  ///< Empty if the model gives only class numbers.
};

struct Classification {
  std::vector<Ranking> rows;  ///< One, unless the model takes a batch or classifies each element of a sequence.
};

struct Box {
  double left = 0, top = 0, right = 0, bottom = 0;

  bool operator==(const Box&) const = default;

  double area() const;
  /// The area that both cover.
  double intersection(const Box& other) const;
  /// Intersection over union, which is 0 for empty boxes.
  double iou(const Box& other) const;
};

struct Detection {
  Box box;
  float score = 0;
  int64_t class_index = 0;
};

struct Detections {
  std::vector<Detection> objects;
};

struct Keypoint {
  double x = 0, y = 0;
  bool is_confident = true;  ///< False for one that is probably hidden, and so may lie anywhere.
};

struct Keypoints {
  std::vector<Keypoint> points;
};

/// A class for each cell of a grid that covers the whole input. Class 0 is the background.
struct ClassMask {
  int64_t width = 0, height = 0;
  std::vector<int32_t> classes;  ///< Row by row.
  bool is_binary = false;        ///< Cut from one channel, so that only the foreground counts for agreement.
};

struct Embedding {
  std::vector<float> values;
};

struct Regression {
  std::vector<float> values;
};

/// Yes or no, for each score. Most such models give one.
struct Decision {
  static constexpr float kThreshold = 0.5F;
  std::vector<float> scores;

  bool is_yes(size_t index) const { return scores[index] > kThreshold; }
};

/// The classes that CTC decoding leaves. Task::spell turns them into text.
struct Reading {
  std::vector<int64_t> symbols;
};

using Answer = std::variant<Classification, Detections, Keypoints, ClassMask, Embedding, Regression, Decision, Reading>;

/// Whether it is an answer that can be empty, and is: no boxes, a mask of only background, or no text.
bool is_nothing(const Answer& answer);

}  // namespace omf
