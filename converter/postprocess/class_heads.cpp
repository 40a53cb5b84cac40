// The heads that choose among classes: for a whole sample, for each pixel, or for each step along a line of text.

#include "calibration/tasks/layouts.h"
#include "converter/postprocess/head_builder.h"

namespace omf {
namespace {

/// An output as a table [rows, spec.classes] of probabilities.
ValueId take_probabilities(HeadBuilder& b, HeadSpec& spec, size_t output) {
  const ValueId scores = b.take_floats(output);
  const ValueId table = b.reshape(scores, {b.type(scores).elements() / spec.classes, spec.classes});
  // A second softmax would keep the order, but flatten the scores.
  if (!spec.softmax) spec.softmax = !b.holds_probabilities(output);
  return *spec.softmax ? b.add(Softmax{.axis = 1}, {table}) : table;
}

}  // namespace

void build_top_k_head(HeadBuilder& b, HeadSpec& spec) {
  const auto fits = [](const TensorType& type) {
    const bool is_feature_map = type.rank() >= 4 && product(type.shape, 1) != class_axis_length(type);
    return class_axis_length(type) >= 2 && !is_feature_map;
  };
  const size_t output = b.find_outputs(spec.output, fits, "class scores [batch, classes]").front();
  settle_classes(spec, class_axis_length(b.model_outputs().types[output]));
  spec.top = std::min(spec.top, spec.classes);
  const HeadBuilder::Best best = b.best(take_probabilities(b, spec, output), 1, spec.top);
  b.give("classes", b.cast(best.indices, DType::kInt32));
  b.give("scores", best.values);
}

void build_argmax_head(HeadBuilder& b, HeadSpec& spec) {
  const auto fits = [&](const TensorType& type) { return type.rank() >= 3 && grid_layout(type, b.picture()); };
  const size_t output =
      b.find_outputs(spec.output, fits, "a score for each class and pixel, channels first or last").front();
  const ValueId scores = b.take_floats(output);
  const GridLayout grid = grid_layout(b.type(scores), b.picture()).value();
  settle_classes(spec, grid.channels);
  const ValueId classes = grid.channels == 1 ? b.binary(BinaryKind::kLess, b.scalar(spec.threshold), scores)
                                             : b.best(scores, grid.channels_first ? 1 : 3, 1).indices;
  b.give("mask", b.reshape(b.cast(classes, DType::kInt32), {b.shape(scores).front(), grid.height, grid.width}));
}

// Greedy decoding: the best class of each step, without repeats and then without blanks.
void build_ctc_head(HeadBuilder& b, HeadSpec& spec) {
  const auto fits = [](const TensorType& type) { return step_layout(type).has_value(); };
  const size_t output = b.find_outputs(spec.output, fits, "scores [1, steps, classes] or [steps, 1, classes]").front();
  const StepLayout layout = step_layout(b.model_outputs().types[output]).value();
  settle_classes(spec, layout.classes);
  if (spec.blank < -spec.classes || spec.blank >= spec.classes) {
    fail_as(ErrorKind::kUsage, "blank=", spec.blank, " is not one of the model's ", spec.classes, " classes");
  }
  if (spec.blank < 0) spec.blank += spec.classes;

  const HeadBuilder::Best best = b.best(take_probabilities(b, spec, output), 1, 1);
  const ValueId symbols = b.flattened(best.indices);
  const ValueId blank = b.ints({spec.blank});
  const ValueId previous = b.concat({blank, b.slice(symbols, 0, 0, layout.steps - 1)}, 0);
  const ValueId is_blank = b.binary(BinaryKind::kEqual, symbols, blank);
  const ValueId is_dropped = b.binary(BinaryKind::kMax, is_blank, b.binary(BinaryKind::kEqual, symbols, previous));
  const ValueId is_kept = b.binary(BinaryKind::kEqual, is_dropped, b.scalar(0, DType::kBool));

  // Equal values keep their order, so sorting by this flag moves the kept steps to the front, in order.
  const ValueId steps = b.best(b.cast(is_kept, DType::kInt64), 0, layout.steps).indices;
  const ValueId length = b.count_true(is_kept);
  b.give("symbols", b.cast(b.gather(symbols, steps), DType::kInt32), length);
  b.give("scores", b.gather(b.flattened(best.values), steps), length);
}

}  // namespace omf
