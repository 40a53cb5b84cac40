#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace omf {

/// Reads a WAV, FLAC, Ogg or MP3 file from its start to its end, as mono at a chosen rate, with values from -1 to 1.
/// Its memory does not depend on the file's length. It throws where it finds the file damaged.
class SoundReader {
 public:
  SoundReader(const std::string& path, int32_t sample_rate);
  ~SoundReader();

  int32_t stored_rate() const;
  int32_t stored_channels() const;
  /// The next samples. There are fewer than `count` only at the end.
  std::vector<float> read(size_t count);
  /// At the end: whether the decoder has left more of the file unread than tags would explain.
  bool has_ended_early() const;

 private:
  class Decoder;

  std::unique_ptr<Decoder> decoder_;
  std::vector<float> pending_;  ///< Decoded, and not yet read.
};

}  // namespace omf
