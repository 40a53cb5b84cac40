#include "runtime-lite/sound/features.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace omf {

FeatureExtractor::FeatureExtractor(const SoundInput& sound, const TensorType& input)
    : features_(*sound.features),
      window_(sound.window(input)),
      frames_(input.elements() / features_.count()),
      bands_(features_.bands()),
      spectrum_(features_.fft_size),
      frame_(features_.frame_length()),
      power_(features_.bins()),
      log_energies_(frames_ * features_.bands()),
      values_(input.elements()) {
  // Mirrored edges make a frame depend on where in the window it lies.
  if (features_.framing == Framing::kInside && sound.hop > 0 && sound.hop % features_.shift == 0)
    shared_frames_ = std::max<int64_t>(frames_ - sound.hop / features_.shift, 0);
  const float* filter = features_.filters.data();
  for (Band& band : bands_) {
    band.end = features_.bins();
    while (band.end > 0 && filter[band.end - 1] == 0) --band.end;
    while (band.first < band.end && filter[band.first] == 0) ++band.first;
    filter += features_.bins();
  }
}

void FeatureExtractor::read_frame(const float* window, int64_t frame) {
  const int64_t before_center = features_.framing == Framing::kInside ? 0 : features_.frame_length() / 2;
  int64_t position = frame * features_.shift - before_center;
  for (float& sample : frame_) {
    sample = window[position < window_ ? std::abs(position) : 2 * (window_ - 1) - position];
    ++position;
  }
}

void FeatureExtractor::compute_log_energies(float* energies) {
  const int64_t length = features_.frame_length();
  // Most of a short clip's window is silence that was filled in.
  if (std::all_of(frame_.begin(), frame_.end(), [](float sample) { return sample == 0; })) {
    std::fill_n(energies, bands_.size(), std::log(std::max(features_.offset, features_.floor)));
    return;
  }
  if (features_.removes_mean) {
    const auto mean =
        static_cast<float>(std::accumulate(frame_.begin(), frame_.end(), 0.0) / static_cast<double>(length));
    for (float& sample : frame_) sample -= mean;
  }
  // Backwards, so that each sample still sees its predecessor as it was. The first is its own.
  for (int64_t index = length - 1; index >= 0; --index) {
    const float emphasized = frame_[index] - features_.preemphasis * frame_[std::max<int64_t>(index - 1, 0)];
    frame_[index] = emphasized * features_.taper[index];
  }
  spectrum_.compute(frame_.data(), length, power_.data());

  const float* filter = features_.filters.data();
  for (const Band& band : bands_) {
    const float energy = std::inner_product(filter + band.first, filter + band.end, power_.data() + band.first, 0.0F);
    *energies++ = std::log(std::max(energy + features_.offset, features_.floor));
    filter += power_.size();
  }
}

void FeatureExtractor::write_features() {
  const float highest = *std::max_element(log_energies_.begin(), log_energies_.end());
  const float lowest = features_.dynamic_range > 0 ? highest - features_.dynamic_range : -HUGE_VALF;
  const int64_t bands = features_.bands();
  const int64_t count = features_.count();
  for (int64_t feature = 0; feature < count; ++feature) {
    const float mean = features_.mean[feature % features_.mean.size()];
    const float deviation = features_.deviation[feature % features_.deviation.size()];
    for (int64_t frame = 0; frame < frames_; ++frame) {
      const float* energies = log_energies_.data() + frame * bands;
      float value = 0;
      if (features_.cosines.empty()) {
        value = std::max(energies[feature], lowest);
      } else {
        for (int64_t band = 0; band < bands; ++band)
          value += features_.cosines[feature * bands + band] * std::max(energies[band], lowest);
      }
      values_[features_.time_first ? frame * count + feature : feature * frames_ + frame] = (value - mean) / deviation;
    }
  }
}

const float* FeatureExtractor::extract(const float* window, bool follows_last) {
  const int64_t bands = features_.bands();
  const int64_t known = follows_last ? shared_frames_ : 0;
  std::copy(log_energies_.end() - known * bands, log_energies_.end(), log_energies_.begin());
  for (int64_t frame = known; frame < frames_; ++frame) {
    read_frame(window, frame);
    compute_log_energies(log_energies_.data() + frame * bands);
  }
  write_features();
  return values_.data();
}

}  // namespace omf
