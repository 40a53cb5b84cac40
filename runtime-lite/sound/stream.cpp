#include "runtime-lite/sound/stream.h"

#include <algorithm>
#include <cstring>

#include "format/error.h"

namespace omf {

SoundStream::SoundStream(const SoundInput& sound, const TensorType& input)
    : samples_(sound.window(input)), overlap_(sound.hop > 0 ? samples_.size() - sound.hop : 0) {
  if (sound.features) extractor_.emplace(sound, input);
  reset();
}

int64_t SoundStream::memory_bytes(const SoundInput& sound, const TensorType& input) {
  int64_t floats = sound.window(input);
  if (sound.features) floats += input.elements() + input.elements() / sound.features->count() * sound.features->bands();
  return floats * int64_t{sizeof(float)};
}

size_t SoundStream::feed(const float* samples, size_t count) {
  const size_t taken = room_for(count);
  std::copy_n(samples, taken, samples_.data() + filled_);
  filled_ += taken;
  return taken;
}

size_t SoundStream::feed(const int16_t* samples, size_t count) {
  constexpr float kFullScale = 32768;
  const size_t taken = room_for(count);
  for (size_t index = 0; index < taken; ++index) samples_[filled_++] = static_cast<float>(samples[index]) / kFullScale;
  return taken;
}

void SoundStream::fill_up() {
  if (filled_ == overlap_ || is_full()) return;
  silence_ = samples_.size() - filled_;
  std::fill(samples_.data() + filled_, samples_.data() + samples_.size(), 0.0F);
  filled_ = samples_.size();
}

const float* SoundStream::values() {
  if (!extractor_) return samples_.data();
  if (features_ == nullptr) features_ = extractor_->extract(samples_.data(), follows_extracted_);
  return features_;
}

void SoundStream::advance() {
  std::copy(samples_.data() + samples_.size() - overlap_, samples_.data() + samples_.size(), samples_.data());
  filled_ = overlap_;
  silence_ = 0;
  follows_extracted_ = features_ != nullptr;
  features_ = nullptr;
}

void SoundStream::reset() {
  std::fill(samples_.begin(), samples_.end(), 0.0F);
  filled_ = overlap_;
  silence_ = 0;
  follows_extracted_ = false;
  features_ = nullptr;
}

int64_t SoundStream::saved_bytes() const {
  return static_cast<int64_t>(sizeof(uint64_t) + samples_.size() * sizeof(float));
}

void SoundStream::save(uint8_t* saved) const {
  const uint64_t filled = filled_;
  std::memcpy(saved, &filled, sizeof(filled));
  std::memcpy(saved + sizeof(filled), samples_.data(), samples_.size() * sizeof(float));
}

void SoundStream::restore(const uint8_t* saved) {
  uint64_t filled = 0;
  std::memcpy(&filled, saved, sizeof(filled));
  require(filled >= overlap_ && filled <= samples_.size(), "the saved state is damaged, or is another model's");
  reset();
  filled_ = filled;
  std::memcpy(samples_.data(), saved + sizeof(filled), samples_.size() * sizeof(float));
}

}  // namespace omf
