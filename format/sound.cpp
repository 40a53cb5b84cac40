#include "format/sound.h"

#include "format/error.h"
#include "format/lengths.h"
#include "format/limits.h"

namespace omf {
namespace {

void validate_features(const SoundFeatures& features, const TensorType& input) {
  const auto check = [](bool valid) { require(valid, "invalid sound features"); };
  const auto has_whole_rows = [](const std::vector<float>& table, int64_t row) {
    return static_cast<int64_t>(table.size()) % row == 0;
  };
  check(features.frame_length() > 0 && features.frame_length() <= features.fft_size);
  check(features.fft_size <= limits::kWindowExtent && features.shift > 0 && features.shift <= limits::kWindowExtent);
  check(!features.filters.empty() && has_whole_rows(features.filters, features.bins()));
  check(has_whole_rows(features.cosines, features.bands()) && input.elements() % features.count() == 0);
  for (const size_t values : {features.mean.size(), features.deviation.size()})
    check(values == 1 || static_cast<int64_t>(values) == features.count());
}

}  // namespace

int64_t SoundInput::window(const TensorType& input) const {
  if (!features) return input.elements();
  const int64_t frames = input.elements() / features->count();
  const int64_t between_first_and_last = (frames - 1) * features->shift;
  if (features->framing == Framing::kInside) return between_first_and_last + features->frame_length();
  return between_first_and_last + (features->framing == Framing::kCentered ? 0 : features->shift);
}

Lengths SoundInput::lengths_for_clip(const Ranges& ranges, const TensorType& input, int64_t samples) const {
  Lengths lengths = lowest_lengths(ranges);
  for (const Binding& axis : ranges.input_axes) {
    const std::optional<size_t> index = dimension_of(axis);
    if (axis.owner != 0 || !index) continue;
    const Dimension& range = ranges.dimensions[*index];
    int64_t filled = 0;  // Both count the steps above the bottom.
    int64_t too_long = range.count();
    while (too_long - filled > 1) {
      const int64_t middle = (filled + too_long) / 2;
      lengths[*index] = range.low + middle * range.step;
      (window(input_type_at(ranges, 0, input, lengths)) <= samples ? filled : too_long) = middle;
    }
    lengths[*index] = range.low + filled * range.step;
  }
  return lengths;
}

void SoundInput::validate(const TensorType& input) const {
  require(sample_rate > 0 && hop >= 0 && input.elements() > 0, "invalid sound input");
  if (features) validate_features(*features, input);
  const int64_t samples = window(input);
  require(samples <= limits::kTensorBytes / int64_t{sizeof(float)}, "a window of ", samples, " samples is too long");
  require(hop <= samples, "--hop is ", hop, ", but a window has only ", samples, " samples, so sound would be skipped");
  const bool is_mirrored = features && features->framing != Framing::kInside;
  require(!is_mirrored || samples > features->frame_length() / 2 + 1, "a window of ", samples,
          " samples is too short for centered frames");
}

}  // namespace omf
