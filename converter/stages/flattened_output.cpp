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

std::optional<std::string> FlattenedOutput::warning() const {
  // A part is flattened if it never gets beyond the first few of the 256 levels.
  constexpr float kFewLevels = 4;
  // Any wide output has some channels that hardly fire. Scores beside boxes are at least one part in five.
  constexpr double kTellingShare = 0.2;
  const auto is_flattened = [&](float peak) { return peak > 0 && peak < kFewLevels * step_; };
  for (size_t axis = 0; axis < peaks_.size(); ++axis) {
    const auto flattened = std::ranges::count_if(peaks_[axis], is_flattened);
    if (flattened == 0 || static_cast<double>(flattened) / static_cast<double>(peaks_[axis].size()) < kTellingShare)
      continue;
    return fmt::format(
        "output '{}' has 8 bits with a step of {:.3g}, which flattens {} of its {} entries on axis {}, such as scores "
        "beside boxes; use --output-type=fp16, or --postprocess",
        name_, step_, flattened, peaks_[axis].size(), axis);
  }
  return std::nullopt;
}

}  // namespace omf
