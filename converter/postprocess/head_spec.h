#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "calibration/tasks/task.h"

// A head is post-processing that is appended to a model as a piece of float graph; see docs/postprocessing.md.

namespace omf {

enum class HeadKind : uint8_t {
  kSsd,
  kYoloV5,
  kYoloV8,
  kYoloV10,  ///< The models that suppress their own boxes.
  kYoloX,
  kTopK,
  kArgmax,
  kCtc,
  kFile,  ///< The user's own model.
};

/// What --postprocess asks for. Each kind reads only some of the fields.
struct HeadSpec {
  HeadKind kind = HeadKind::kFile;
  std::string file;  ///< For kFile, and empty otherwise.

  std::string output;   ///< The model's output to read, or empty for the first that fits.
  int64_t classes = 0;  ///< How many the model has, with a background or blank. 0 to take it from the output's shape.

  // Detectors. The defaults are those of Ultralytics' tools, which most users compare with.
  float min_score = 0.25F;  ///< A box is kept if its score is above this.
  float max_iou = 0.45F;    ///< A box is dropped if it overlaps a better one by more than this.
  int64_t max_boxes = 300;
  bool class_agnostic = false;  ///< Whether boxes of different classes suppress each other too.

  int64_t top = 5;              ///< For kTopK, as in top-5 accuracy.
  std::optional<bool> softmax;  ///< For kTopK and kCtc. If unset, it is applied unless the model ends in one.
  float threshold = 0.5F;       ///< For kArgmax: where a mask of one channel is cut.
  int64_t blank = 0;            ///< For kCtc, as in PyTorch and PaddleOCR. A negative one counts from the end.
};

/// Reads "NAME", "NAME:KEY=VALUE,..." or the path of a model. Throws a usage error that says what is allowed.
HeadSpec parse_head(const std::string& text);
/// With every key that the kind reads, and of a file only its name. parse_head() reads it back.
std::string to_string(const HeadSpec& spec);
/// The names of the built-in heads.
std::vector<std::string> head_names();

/// What the head's outputs mean. Of the user's own, that is not known.
std::optional<TaskKind> task_of(const HeadSpec& spec);
/// The class that is never an answer: SSD's background, or the blank of CTC.
std::optional<int64_t> blank_of(const HeadSpec& spec);

}  // namespace omf
