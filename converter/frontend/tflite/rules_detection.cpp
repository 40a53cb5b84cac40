// Non-maximum suppression, alone and as part of SSD's post-processing. TFLite gives results of a fixed length, and a
// count of those that are valid. The others are zero here.

#include <flatbuffers/flexbuffers.h>

#include <cmath>

#include "converter/frontend/tflite/rules.h"
#include "format/limits.h"

namespace omf::tflite {
namespace {

/// The options of TFLite_Detection_PostProcess.
struct SsdOptions {
  int64_t max_detections, classes_per_detection, detections_per_class, classes;
  bool suppresses_per_class;
  float score_threshold, iou_threshold;
  std::vector<float> centre_scales, size_scales;  ///< Each for y, then x.
};

SsdOptions read_ssd_options(const SourceOperator& op) {
  const std::vector<uint8_t> bytes = numbers_of(op.table.custom_options());
  std::vector<uint8_t> visited;  // Keeps the verifier from walking shared parts again and again.
  require(!bytes.empty() && flexbuffers::VerifyBuffer(bytes.data(), bytes.size(), &visited), "its options are damaged");
  const flexbuffers::Map map = flexbuffers::GetRoot(bytes).AsMap();
  const auto number = [&](const char* key, std::optional<double> fallback = std::nullopt) {
    const flexbuffers::Reference found = map[key];
    if (found.IsNumeric() || found.IsBool()) return found.AsDouble();
    require(fallback.has_value(), "the option ", key, " is missing");
    return *fallback;
  };
  const auto real = [&](const char* key) { return static_cast<float>(number(key)); };
  const auto count = [&](const char* key, std::optional<double> fallback = std::nullopt) {
    const double value = number(key, fallback);
    require(value >= 1 && value <= limits::kFoldGrowth, "the option ", key, " is out of range");
    return static_cast<int64_t>(value);
  };
  const bool per_class = number("use_regular_nms", 0) != 0;
  constexpr double kDetectionsPerClass = 100;  // TFLite's default.
  return {.max_detections = count("max_detections"),
          .classes_per_detection = count("max_classes_per_detection"),
          .detections_per_class = per_class ? count("detections_per_class", kDetectionsPerClass) : 0,
          .classes = count("num_classes"),
          .suppresses_per_class = per_class,
          .score_threshold = real("nms_score_threshold"),
          .iou_threshold = real("nms_iou_threshold"),
          .centre_scales = {real("y_scale"), real("x_scale")},
          .size_scales = {real("h_scale"), real("w_scale")}};
}

/// The boxes that suppression has kept: rows of (batch, class, box), of which the first `count` are valid.
struct Kept {
  ValueId rows, count;

  int64_t capacity(const Builder& b) const { return b.shape(rows)[0]; }
  ValueId classes(Builder& b) const { return erase_axis(b, b.slice(rows, 1, 1, 1), 0); }
  ValueId boxes(Builder& b) const { return erase_axis(b, b.slice(rows, 1, 2, 1), 0); }

  /// `values`, which has an entry for each row, with `filler` in those that are not valid.
  ValueId masked(Builder& b, ValueId values, float filler = 0) const {
    Shape column(b.rank(values), 1);
    column.front() = capacity(b);
    const ValueId is_valid = b.binary(BinaryKind::kLess, b.reshape(b.ints(iota(capacity(b))), column), count);
    return b.add(Where{}, {is_valid, values, b.scalar(filler, b.type(values).dtype)});
  }
};

/// `corners` is [boxes, 4], and `scores` is [classes, boxes].
Kept suppress(Builder& b, const NonMaxSuppression& rule, ValueId corners, ValueId scores) {
  require(b.type(scores).elements() > 0 && b.type(scores).elements() <= limits::kFoldGrowth,
          "the number of scores is beyond the limits");
  const std::vector<ValueId> results = b.add_all(rule, {insert_axis(b, corners, 2), insert_axis(b, scores, 2)});
  return {.rows = results[0], .count = results[1]};
}

ValueId rows_at(Builder& b, ValueId table, ValueId rows) { return b.add(Gather{{0}}, {table, rows}); }

/// `x` with zeros appended, until its first axes have the given lengths.
ValueId filled_up(Builder& b, ValueId x, const Shape& lengths) {
  Pad pad{.before = Shape(b.rank(x)), .after = Shape(b.rank(x))};
  for (size_t axis = 0; axis < lengths.size(); ++axis) pad.after[axis] = lengths[axis] - b.shape(x)[axis];
  return pad.after == pad.before ? x : b.add(pad, {x, b.scalar(0, b.type(x).dtype)});
}

/// From offsets and anchors, both [boxes, 4] as (y, x, height, width), to (top, left, bottom, right).
ValueId decode_boxes(Builder& b, ValueId offsets, ValueId anchors, const SsdOptions& options) {
  using enum BinaryKind;
  const ValueId anchor_sizes = b.slice(anchors, 1, 2, 2);
  const auto unscaled = [&](int64_t first, const std::vector<float>& scales) {
    const ValueId pair = b.slice(offsets, 1, first, 2);
    return b.binary(kDiv, pair, b.floats(scales));
  };
  const ValueId shifts = b.binary(kMul, unscaled(0, options.centre_scales), anchor_sizes);
  const ValueId centres = b.binary(kAdd, shifts, b.slice(anchors, 1, 0, 2));
  const ValueId growth = b.unary(UnaryKind::kExp, unscaled(2, options.size_scales));
  const ValueId half_sizes = b.binary(kMul, growth, b.binary(kMul, anchor_sizes, b.scalar(0.5F)));
  return b.concat({b.binary(kSub, centres, half_sizes), b.binary(kAdd, centres, half_sizes)}, 1);
}

NonMaxSuppression suppression_rule(const SsdOptions& options, int64_t max_per_class) {
  // TFLite keeps a score that equals the threshold, which quantized scores often do.
  return {.max_per_class = max_per_class,
          .iou_threshold = options.iou_threshold,
          .score_threshold = std::nextafter(options.score_threshold, -kInfinity)};
}

/// Lists of the same length, best first, and how many detections they hold.
struct Detections {
  ValueId corners, classes, scores, count;
};

/// Each class is suppressed alone, and then the best of all classes are taken.
Detections detect_per_class(Builder& b, ValueId corners, ValueId scores, const SsdOptions& options) {
  const ValueId by_class = b.transpose(scores, {1, 0});
  const int64_t per_class = std::min(options.detections_per_class, options.max_detections);
  const Kept all = suppress(b, suppression_rule(options, per_class), corners, by_class);
  const ValueId their_scores = b.add(GatherND{}, {insert_axis(b, by_class, 2), all.rows});
  const TopK ranking{.axis = 0, .count = std::min(options.max_detections, all.capacity(b))};
  const std::vector<ValueId> ranked = b.add_all(ranking, {all.masked(b, their_scores, -kInfinity)});
  const Kept best{.rows = rows_at(b, all.rows, ranked[1]),
                  .count = b.binary(BinaryKind::kMin, all.count, b.constant(Tensor::of_ints({}, {ranking.count})))};
  return {.corners = best.masked(b, rows_at(b, corners, best.boxes(b))),
          .classes = best.masked(b, best.classes(b)),
          .scores = best.masked(b, ranked[0]),
          .count = best.count};
}

/// Boxes suppress each other by their best score, whatever its class. A box that stays is listed with its best classes.
Detections detect_across_classes(Builder& b, ValueId corners, ValueId scores, const SsdOptions& options) {
  const int64_t boxes = b.shape(scores)[0];
  const ValueId best = b.reshape(b.add(Reduce{.kind = ReduceKind::kMax, .axes = {.first = 1}}, {scores}), {1, boxes});
  const Kept kept = suppress(b, suppression_rule(options, options.max_detections), corners, best);
  const ValueId picks = kept.boxes(b);
  const TopK ranking{.axis = 1, .count = std::min(options.classes_per_detection, options.classes)};
  const std::vector<ValueId> ranked = b.add_all(ranking, {rows_at(b, scores, picks)});
  const auto listed = [&](ValueId per_box_and_class) {
    const Shape slots{kept.capacity(b), options.classes_per_detection};
    const ValueId filled = filled_up(b, kept.masked(b, per_box_and_class), slots);
    Shape shape(b.shape(filled).begin() + 1, b.shape(filled).end());
    shape.front() = product(slots);
    return b.reshape(filled, shape);
  };
  const ValueId their_corners = insert_axis(b, rows_at(b, corners, picks), 1);
  return {.corners = listed(b.broadcast(their_corners, {kept.capacity(b), ranking.count, 4})),
          .classes = listed(ranked[1]),
          .scores = listed(ranked[0]),
          .count = kept.count};
}

/// The one matrix in a batch of one.
ValueId only_matrix(Builder& b, ValueId x) {
  check_rank(b.type(x), 3);
  if (b.shape(x)[0] != 1) unsupported("it takes a batch of one, not ", b.shape(x)[0]);
  return erase_axes(b, x, {0});
}

Results ssd_postprocess(Builder& b, const SourceOperator& op) {
  const SsdOptions options = read_ssd_options(op);
  const ValueId offsets = only_matrix(b, op[0]);
  const ValueId all_scores = only_matrix(b, op[1]);
  const ValueId corners = decode_boxes(b, offsets, op[2], options);
  const int64_t background = b.type(all_scores).channels() - options.classes;
  require(background == 0 || background == 1, "the scores do not have num_classes columns, or one more");
  const ValueId scores = b.slice(all_scores, 1, background, options.classes);

  const Detections found = options.suppresses_per_class ? detect_per_class(b, corners, scores, options)
                                                        : detect_across_classes(b, corners, scores, options);
  const auto as_output = [&](ValueId list) {
    const ValueId filled = filled_up(b, list, {options.max_detections * options.classes_per_detection});
    return insert_axis(b, b.cast(filled, DType::kFloat32), b.rank(filled));
  };
  return {{as_output(found.corners), as_output(found.classes), as_output(found.scores),
           b.reshape(b.cast(found.count, DType::kFloat32), {1})}};
}

/// Gives the indices of the boxes, then their scores if the operator is the fifth version, then their count.
Results suppress_boxes(Builder& b, const SourceOperator& op) {
  enum Input : uint8_t { kCorners, kScores, kMostBoxes, kIouThreshold, kScoreThreshold, kSigma };
  if (op.has(kSigma) && op.real(kSigma) != 0) unsupported("soft suppression is not supported");
  const NonMaxSuppression rule{.max_per_class = op.integer(kMostBoxes),
                               .iou_threshold = op.real(kIouThreshold),
                               .score_threshold = op.real(kScoreThreshold)};
  const ValueId corners = op[kCorners];
  const ValueId scores = op[kScores];
  check_rank(b.type(corners), 2);
  check_rank(b.type(scores), 1);
  const Kept kept = suppress(b, rule, corners, insert_axis(b, scores, 1));
  const ValueId picks = kept.boxes(b);
  std::vector<ValueId> results{filled_up(b, b.cast(picks, DType::kInt32), {rule.max_per_class})};
  if (op.has(kSigma)) results.push_back(filled_up(b, kept.masked(b, rows_at(b, scores, picks)), {rule.max_per_class}));
  results.push_back(b.cast(kept.count, DType::kInt32));
  return results;
}

}  // namespace

ImportRules detection_rules() {
  return {
      {"NON_MAX_SUPPRESSION_V4", suppress_boxes, "Constant thresholds"},
      {"NON_MAX_SUPPRESSION_V5", suppress_boxes, "Constant thresholds, no soft suppression"},
      {.name = "TFLite_Detection_PostProcess", .lower = ssd_postprocess, .is_custom = true},
  };
}

}  // namespace omf::tflite
