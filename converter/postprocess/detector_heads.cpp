// The heads of detectors. Each decodes its model's raw rows into boxes and scores; suppression and sorting are shared.
//
// Shapes are fixed, so every output has room for `max_boxes` rows, and a count says how many are valid.

#include <numeric>

#include "calibration/tasks/layouts.h"
#include "converter/postprocess/head_builder.h"

namespace omf {
namespace {

constexpr int64_t kBoxColumns = 4;
/// YOLOv5 and YOLOX follow the box with its objectness: the probability that it holds any object.
constexpr int64_t kObjectnessColumn = kBoxColumns;

/// What a detector found, in order of falling score.
struct Found {
  ValueId boxes;    ///< [n, 4]: x1, y1, x2, y2, in pixels of the model's input.
  ValueId scores;   ///< [n]
  ValueId classes;  ///< [n]
  ValueId count;    ///< How many of the n rows are valid.
};

void give_detections(HeadBuilder& b, const Found& found) {
  b.give("boxes", found.boxes, found.count);
  b.give("scores", found.scores, found.count);
  b.give("classes", b.cast(found.classes, DType::kInt32), found.count);
}

ValueId columns(HeadBuilder& b, ValueId table, int64_t first, int64_t count) { return b.slice(table, 1, first, count); }

ValueId column(HeadBuilder& b, ValueId table, int64_t index) { return b.flattened(columns(b, table, index, 1)); }

/// Puts a row of zeros in front of a table or a vector.
ValueId with_empty_first_row(HeadBuilder& b, ValueId x) {
  Pad pad{.before = Shape(b.rank(x)), .after = Shape(b.rank(x))};
  pad.before.front() = 1;
  return b.add(pad, {x, b.scalar(0, b.type(x).dtype)});
}

/// The boxes that survive suppression, with the list that each is in and its index there.
struct Survivors {
  ValueId boxes, scores, lists, indices, count;
};

/// Suppresses `boxes` [N, 4] within each list of `scores` [lists, N], and then sorts the survivors of all lists.
///
/// NonMaxSuppression fills its spare rows with index 0. So box 0 must be a dummy whose score is 0: those rows then sort
/// last, and come out as zeros.
Survivors suppress_and_sort(HeadBuilder& b, const HeadSpec& spec, ValueId boxes, ValueId scores) {
  const int64_t lists = b.shape(scores)[0];
  const int64_t candidates = b.shape(scores)[1];
  const ValueId batch_of_scores = b.reshape(scores, {1, lists, candidates});
  const NonMaxSuppression suppression{
      .max_per_class = spec.max_boxes, .iou_threshold = spec.max_iou, .score_threshold = spec.min_score};
  const std::vector<ValueId> kept =
      b.add_all(suppression, {b.reshape(boxes, {1, candidates, kBoxColumns}), batch_of_scores});
  const ValueId rows = kept[0];  // Each is (batch, list, index).

  const int64_t capacity = std::min(spec.max_boxes, b.shape(rows)[0]);
  const HeadBuilder::Best sorted = b.best(b.add(GatherND{}, {batch_of_scores, rows}), 0, capacity);
  const ValueId sorted_rows = b.gather(rows, sorted.indices);
  const ValueId indices = column(b, sorted_rows, 2);
  return {.boxes = b.gather(boxes, indices),
          .scores = sorted.values,
          .lists = column(b, sorted_rows, 1),
          .indices = indices,
          .count = b.binary(BinaryKind::kMin, kept[1], b.constant(Tensor::of_ints({}, {capacity})))};
}

/// From centres and sizes, both [N, 2], to corners.
ValueId corners_of(HeadBuilder& b, ValueId centres, ValueId sizes) {
  const ValueId halves = b.binary(BinaryKind::kMul, sizes, b.scalar(0.5F));
  return b.concat({b.binary(BinaryKind::kSub, centres, halves), b.binary(BinaryKind::kAdd, centres, halves)}, 1);
}

/// The YOLO family gives each box only its best class. `class_scores` is [N, C], and `objectness` [N] or absent.
void give_best_classes(HeadBuilder& b, const HeadSpec& spec, ValueId corners, ValueId class_scores,
                       ValueId objectness) {
  const HeadBuilder::Best best = b.best(class_scores, 1, 1);
  ValueId scores = b.flattened(best.values);
  if (objectness != kAbsent) scores = b.binary(BinaryKind::kMul, scores, objectness);
  scores = with_empty_first_row(b, scores);
  const ValueId classes = with_empty_first_row(b, b.cast(b.flattened(best.indices), DType::kFloat32));

  // One list per class, in which the boxes of other classes score 0. Or else one list for all.
  ValueId lists = b.reshape(scores, {1, b.shape(scores).front()});
  if (!spec.class_agnostic && spec.classes > 1) {
    const ValueId class_of_list = b.reshape(b.cast(b.ints(iota(spec.classes)), DType::kFloat32), {spec.classes, 1});
    lists = b.add(Where{}, {b.binary(BinaryKind::kEqual, class_of_list, classes), lists, b.scalar(0)});
  }
  const Survivors kept = suppress_and_sort(b, spec, with_empty_first_row(b, corners), lists);
  give_detections(
      b, {.boxes = kept.boxes, .scores = kept.scores, .classes = b.gather(classes, kept.indices), .count = kept.count});
}

bool is_one_table(const TensorType& type) { return type.rank() == 3 && type.shape[0] == 1; }

/// An output [1, rows, columns], without its batch axis.
ValueId take_table(HeadBuilder& b, size_t output) {
  const Shape& shape = b.model_outputs().types[output].shape;
  return b.reshape(b.take_floats(output), {shape[1], shape[2]});
}

const PictureSize& needed_picture(const HeadBuilder& b) {
  if (!b.picture()) fail_as(ErrorKind::kUsage, "it needs a model whose first input is a picture");
  return *b.picture();
}

/// The strides of the feature maps that have `cells` cells in all: 8, 16 and 32, and in the larger "P6" models also 64.
/// Empty if neither set has that many.
Shape pyramid_strides(const std::optional<PictureSize>& picture, int64_t cells) {
  if (!picture) return {};
  const auto add_cells = [&](int64_t sum, int64_t stride) {
    return sum + ceil_div(picture->width, stride) * ceil_div(picture->height, stride);
  };
  for (const Shape& strides : {Shape{8, 16, 32}, Shape{8, 16, 32, 64}}) {
    if (std::accumulate(strides.begin(), strides.end(), int64_t{0}, add_cells) == cells) return strides;
  }
  return {};
}

/// Whether a YOLO model would predict that many boxes: one for each cell, or for each of three anchors in it.
bool is_yolo_box_count(const HeadBuilder& b, int64_t count) {
  constexpr int64_t kAnchorsPerCell = 3;
  if (!pyramid_strides(b.picture(), count).empty()) return true;
  return count % kAnchorsPerCell == 0 && !pyramid_strides(b.picture(), count / kAnchorsPerCell).empty();
}

/// The heads read tables of the same rank, so the wrong one would give nonsense and no error. This catches a table
/// that has its boxes along the other axis.
void check_box_axis(const HeadBuilder& b, size_t output, size_t box_axis, const char* advice) {
  const Shape& shape = b.model_outputs().types[output].shape;
  const size_t other_axis = box_axis == 1 ? 2 : 1;
  if (!is_yolo_box_count(b, shape[box_axis]) && is_yolo_box_count(b, shape[other_axis])) {
    fail_as(ErrorKind::kUsage, "output '", b.model_outputs().names[output], "' ", to_string(shape),
            " has its boxes along axis ", other_axis, "; ", advice);
  }
}

/// Of the `available` columns after the box, how many are classes. Models that also segment or find keypoints have
/// further columns, which nothing in the shape tells apart.
void settle_class_columns(const HeadBuilder& b, HeadSpec& spec, int64_t available) {
  if (spec.classes > available) {
    fail_as(ErrorKind::kUsage, "classes=", spec.classes, " was given, but the output has room for only ", available);
  }
  if (spec.classes != 0) return;
  const auto holds_mask_prototypes = [&](const TensorType& type) {
    return type.rank() == 4 && type.shape[1] < available;
  };
  if (std::ranges::any_of(b.model_outputs().types, holds_mask_prototypes)) {
    fail_as(ErrorKind::kUsage, "the model also gives feature maps, so some of the ", available,
            " scores of a box may be for masks; say how many are classes with classes=N");
  }
  spec.classes = available;
}

/// The table [N, 5 + C] of YOLOv5 and YOLOX.
ValueId take_rows_with_objectness(HeadBuilder& b, HeadSpec& spec) {
  constexpr int64_t kLeadingColumns = kObjectnessColumn + 1;
  const auto fits = [](const TensorType& type) { return is_one_table(type) && type.shape[2] > kLeadingColumns; };
  const size_t output = b.find_outputs(spec.output, fits, "[1, boxes, 5 + classes]").front();
  check_box_axis(b, output, 1, "that is the layout of yolov8");
  const ValueId table = take_table(b, output);
  settle_class_columns(b, spec, b.shape(table)[1] - kLeadingColumns);
  return table;
}

void give_rows_with_objectness(HeadBuilder& b, const HeadSpec& spec, ValueId table, ValueId corners) {
  const ValueId class_scores = columns(b, table, kObjectnessColumn + 1, spec.classes);
  give_best_classes(b, spec, corners, class_scores, column(b, table, kObjectnessColumn));
}

/// Where each of YOLOX's rows belongs: the maps from fine to coarse, each row by row.
struct YoloxGrid {
  std::vector<float> cells;    ///< x and y, in cells.
  std::vector<float> strides;  ///< Pixels per cell.
};

YoloxGrid yolox_grid(const PictureSize& picture, int64_t rows) {
  const Shape strides = pyramid_strides(picture, rows);
  if (strides.empty()) {
    fail_as(ErrorKind::kUsage, "the model gives ", rows, " boxes, which is not one for each cell of a ", picture.width,
            " x ", picture.height, " input at strides 8, 16 and 32; if its boxes are in pixels already, use yolov5");
  }
  YoloxGrid grid;
  for (const int64_t stride : strides) {
    for (int64_t y = 0; y < ceil_div(picture.height, stride); ++y) {
      for (int64_t x = 0; x < ceil_div(picture.width, stride); ++x) {
        grid.cells.insert(grid.cells.end(), {static_cast<float>(x), static_cast<float>(y)});
        grid.strides.push_back(static_cast<float>(stride));
      }
    }
  }
  return grid;
}

struct SsdOutputs {
  size_t boxes, scores;
};

SsdOutputs find_ssd_outputs(const HeadBuilder& b, const HeadSpec& spec) {
  const Signature& outputs = b.model_outputs();
  const auto holds_boxes = [](const TensorType& type) { return is_one_table(type) && type.shape[2] == kBoxColumns; };
  std::vector<size_t> boxes = b.find_outputs("", holds_boxes, "corner boxes [1, boxes, 4]");
  // With four classes the scores have the shape of the boxes, so only names can tell them apart.
  if (boxes.size() > 1) {
    std::erase_if(boxes, [&](size_t output) {
      const std::string& name = outputs.names[output];
      return spec.output.empty() ? is_named_like(name, {"score", "conf", "class", "cls", "prob"}) : name == spec.output;
    });
  }
  if (boxes.size() != 1) {
    fail_as(ErrorKind::kUsage, "several outputs could be the boxes; name the scores with output=NAME");
  }
  const int64_t count = outputs.types[boxes.front()].shape[1];
  const auto holds_scores = [&](const TensorType& type) {
    return is_one_table(type) && type.shape[1] == count && type.shape[2] >= 2;
  };
  const std::string needs = cat("class scores [1, ", count, ", classes], with the background first");
  std::vector<size_t> scores = b.find_outputs(spec.output, holds_scores, needs);
  std::erase(scores, boxes.front());
  if (scores.empty()) fail_as(ErrorKind::kUsage, "beside the boxes it needs ", needs);
  return {.boxes = boxes.front(), .scores = scores.front()};
}

/// A row of YOLOv10 is x1, y1, x2, y2, score and class.
constexpr int64_t kFinishedRowColumns = kBoxColumns + 2;

}  // namespace

void build_ssd_head(HeadBuilder& b, HeadSpec& spec) {
  const SsdOutputs outputs = find_ssd_outputs(b, spec);
  const auto width = static_cast<float>(needed_picture(b).width);
  const auto height = static_cast<float>(needed_picture(b).height);
  const ValueId corners =
      b.binary(BinaryKind::kMul, take_table(b, outputs.boxes), b.floats({width, height, width, height}));
  const ValueId scores = take_table(b, outputs.scores);
  settle_classes(spec, b.shape(scores)[1]);

  // Each class but the background has a list of its own, so a box may be found as several classes.
  const ValueId lists = b.transpose(with_empty_first_row(b, columns(b, scores, 1, spec.classes - 1)), {1, 0});
  const Survivors kept = suppress_and_sort(b, spec, with_empty_first_row(b, corners), lists);
  const ValueId classes = b.binary(BinaryKind::kAdd, kept.lists, b.scalar(1, DType::kInt64));
  give_detections(b, {.boxes = kept.boxes, .scores = kept.scores, .classes = classes, .count = kept.count});
}

void build_yolov5_head(HeadBuilder& b, HeadSpec& spec) {
  const ValueId table = take_rows_with_objectness(b, spec);
  const ValueId centres = columns(b, table, 0, 2);
  give_rows_with_objectness(b, spec, table, corners_of(b, centres, columns(b, table, 2, 2)));
}

void build_yolox_head(HeadBuilder& b, HeadSpec& spec) {
  const ValueId table = take_rows_with_objectness(b, spec);
  const int64_t rows = b.shape(table)[0];
  const YoloxGrid grid = yolox_grid(needed_picture(b), rows);
  const ValueId cells = b.constant(Tensor::of_floats({rows, 2}, grid.cells));
  const ValueId strides = b.constant(Tensor::of_floats({rows, 1}, grid.strides));
  // The model gives the centre relative to its cell, and the logarithm of the size, both in cells.
  const ValueId centres =
      b.binary(BinaryKind::kMul, b.binary(BinaryKind::kAdd, columns(b, table, 0, 2), cells), strides);
  const ValueId sizes = b.binary(BinaryKind::kMul, b.unary(UnaryKind::kExp, columns(b, table, 2, 2)), strides);
  give_rows_with_objectness(b, spec, table, corners_of(b, centres, sizes));
}

void build_yolov8_head(HeadBuilder& b, HeadSpec& spec) {
  const auto fits = [](const TensorType& type) { return is_one_table(type) && type.shape[1] > kBoxColumns; };
  const size_t output = b.find_outputs(spec.output, fits, "[1, 4 + classes, boxes]").front();
  check_box_axis(b, output, 2, "that is the layout of yolov5 and yolox");
  const Shape& shape = b.model_outputs().types[output].shape;
  // No detector has many more classes than boxes, and exactly six of those.
  const bool holds_finished_rows = shape[2] == kFinishedRowColumns && shape[1] > 4 * kFinishedRowColumns;
  if (holds_finished_rows && spec.classes == 0) {
    fail_as(ErrorKind::kUsage, "output '", b.model_outputs().names[output], "' ", to_string(shape),
            " holds boxes that are suppressed already; use yolov10");
  }
  const ValueId table = b.transpose(take_table(b, output), {1, 0});
  settle_class_columns(b, spec, b.shape(table)[1] - kBoxColumns);
  const ValueId centres = columns(b, table, 0, 2);
  const ValueId corners = corners_of(b, centres, columns(b, table, 2, 2));
  give_best_classes(b, spec, corners, columns(b, table, kBoxColumns, spec.classes), /*objectness=*/kAbsent);
}

void build_yolov10_head(HeadBuilder& b, HeadSpec& spec) {
  const auto fits = [](const TensorType& type) { return is_one_table(type) && type.shape[2] == kFinishedRowColumns; };
  const ValueId table = take_table(b, b.find_outputs(spec.output, fits, "[1, boxes, 6]").front());
  // A NaN would sort first. Like a low score, it is not above the threshold, so both become 0.
  const ValueId raw_scores = column(b, table, kBoxColumns);
  const ValueId threshold = b.scalar(spec.min_score);
  const ValueId scores = b.add(Where{}, {b.binary(BinaryKind::kLess, threshold, raw_scores), raw_scores, b.scalar(0)});
  const HeadBuilder::Best sorted = b.best(scores, 0, std::min(spec.max_boxes, b.shape(table)[0]));
  const ValueId rows = b.gather(table, sorted.indices);
  give_detections(b, {.boxes = columns(b, rows, 0, kBoxColumns),
                      .scores = sorted.values,
                      .classes = column(b, rows, kBoxColumns + 1),
                      .count = b.count_true(b.binary(BinaryKind::kLess, threshold, sorted.values))});
}

}  // namespace omf
