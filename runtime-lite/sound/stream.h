#pragma once

#include "runtime-lite/sound/features.h"

namespace omf {

/// Collects PCM that comes in pieces of any size into the windows of a model's input. Only the constructor allocates.
class SoundStream {
 public:
  /// `sound` is valid for `input`, and outlives this.
  SoundStream(const SoundInput& sound, const TensorType& input);

  /// About what the constructor allocates.
  static int64_t memory_bytes(const SoundInput& sound, const TensorType& input);

  /// Takes samples until the window is full, and gives their number. Floats run from -1 to 1.
  size_t feed(const float* samples, size_t count);
  size_t feed(const int16_t* samples, size_t count);
  /// Fills the window up with silence, unless it has no new sample.
  void fill_up();
  bool is_full() const { return filled_ == samples_.size(); }

  // These need a full window.
  /// The values of the model's input.
  const float* values();
  /// The window's samples, and how many of them were fed before it was filled up.
  const float* samples() const { return samples_.data(); }
  size_t heard() const { return samples_.size() - silence_; }
  /// Moves on by one hop.
  void advance();

  /// Starts another stream.
  void reset();
  int64_t saved_bytes() const;
  void save(uint8_t* saved) const;
  /// Throws, and changes nothing, if save() cannot have written these bytes.
  void restore(const uint8_t* saved);

 private:
  size_t room_for(size_t count) const { return std::min(count, samples_.size() - filled_); }

  std::vector<float> samples_;
  size_t overlap_;  ///< The samples that a window shares with the one before it.
  size_t filled_ = 0;
  size_t silence_ = 0;  ///< What fill_up() has added.
  std::optional<FeatureExtractor> extractor_;
  const float* features_ = nullptr;  ///< Of this window, once they are known.
  bool follows_extracted_ = false;   ///< Whether the extractor saw the window before this one.
};

}  // namespace omf
