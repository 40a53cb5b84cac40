#include "converter/stages/flattened_output.h"

#include <fmt/format.h>

namespace omf {

FlattenedOutput::Peaks FlattenedOutput::peaks_of(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const Shape strides = strides_of(shape);
  const std::vector<float> values = tensor.to_floats();
  Peaks peaks;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    std::vector<float>& along = peaks.emplace_back(shape[axis]);
    for (int64_t element = 0; element < std::ssize(values); ++element) {
      float& peak = along[element / strides[axis] % shape[axis]];
      peak = std::max(peak, std::fabs(values[element]));
    }
  }
  return peaks;
}

Workers::Merge FlattenedOutput::observe(const Outcome& outcome) {
  return [this, seen = peaks_of(outcome.reference[output_])] {
    peaks_.resize(seen.size());
    for (size_t axis = 0; axis < seen.size(); ++axis) {
      std::vector<float>& along = peaks_[axis];
      along.resize(std::max(along.size(), seen[axis].size()));  // The number of rows may depend on the data.
      for (size_t index = 0; index < seen[axis].size(); ++index)
        along[index] = std::max(along[index], seen[axis][index]);
    }
  };
}

std::optional<FlattenedOutput::Part> FlattenedOutput::flattened_part() const {
  // A part is flattened if it never gets beyond the first few of the 256 levels.
  constexpr float kFewLevels = 4;
  // Among channels of one kind, some lie between the quiet and the loud ones. Between scores and boxes, none does.
  constexpr float kManyLevels = 32;
  // Any wide output has some channels that hardly fire. Scores beside boxes are at least one part in five.
  constexpr double kTellingShare = 0.2;
  constexpr float kConfidentScore = 0.5F;
  const auto is_flattened = [&](float peak) { return peak > 0 && peak < kFewLevels * step_; };
  const auto lies_between = [&](float peak) { return peak >= kFewLevels * step_ && peak < kManyLevels * step_; };
  const auto is_loud = [&](float peak) { return peak >= kManyLevels * step_; };
  for (size_t axis = 0; axis < peaks_.size(); ++axis) {
    const std::vector<float>& along = peaks_[axis];
    const auto flattened = static_cast<size_t>(std::ranges::count_if(along, is_flattened));
    if (flattened == 0 || static_cast<double>(flattened) / static_cast<double>(along.size()) < kTellingShare) continue;
    // Black padding and classes that never occur are quiet too, but do not reach what a confident score does.
    float highest = 0;
    for (const float peak : along) highest = is_flattened(peak) ? std::max(highest, peak) : highest;
    const bool are_scores = highest > kConfidentScore && highest <= 1;
    const bool has_gap = std::ranges::any_of(along, is_loud) && std::ranges::none_of(along, lies_between);
    return Part{.axis = axis, .entries = flattened, .stands_apart = are_scores && has_gap};
  }
  return std::nullopt;
}

std::string FlattenedOutput::describe(const Part& part) const {
  return fmt::format(
      "has 8 bits with a step of {:.3g}, which flattens {} of its {} entries on axis {}, such as scores "
      "beside boxes; use --output-type=fp16, or --postprocess",
      step_, part.entries, peaks_[part.axis].size(), part.axis);
}

std::optional<std::string> FlattenedOutput::warning() const {
  const std::optional<Part> part = flattened_part();
  if (!part) return std::nullopt;
  return fmt::format("output '{}' {}", name_, describe(*part));
}

std::optional<Fidelity> FlattenedOutput::fidelity() const {
  const std::optional<Part> part = flattened_part();
  if (!part || !part->stands_apart) return std::nullopt;
  return Fidelity{.value = 0, .cause = describe(*part), .is_invalid = true};
}

}  // namespace omf
