#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "format/ranges.h"
#include "format/types.h"

namespace omf {

/// Where the frames of a window of sound lie.
enum class Framing : uint8_t {
  kInside,    ///< Every frame lies wholly inside the window, as in Kaldi.
  kCentered,  ///< Frame n is centered on sample n * shift, and the window is mirrored at its ends, as in torch.stft.
  kCenteredWithoutLast,  ///< The same without the frame on the window's end, as in Whisper.
  kLast = kCenteredWithoutLast,
};

/// How a window of sound becomes log-mel or MFCC features. The converter works out the tables, so a device needs to
/// know no toolkit's conventions. The steps are in the order of the fields.
struct SoundFeatures {
  std::string name;  ///< For people: as --features spells it.

  Framing framing = Framing::kInside;
  int32_t shift = 0;  ///< Samples from one frame to the next.
  bool removes_mean = false;
  float preemphasis = 0;     ///< x[n] - preemphasis * x[n - 1], within a frame.
  std::vector<float> taper;  ///< The window function. Its length is a frame's.
  int32_t fft_size = 0;
  std::vector<float> filters;   ///< [band][fft_size / 2 + 1], for the power spectrum.
  float offset = 0, floor = 0;  ///< log(max(energy + offset, floor))
  float dynamic_range = 0;      ///< Unless it is 0, nothing stays further than this below the window's highest value.
  std::vector<float> cosines;   ///< [coefficient][band] for MFCC, and otherwise empty.
  /// (value - mean) / deviation. One value serves all features.
  std::vector<float> mean{0}, deviation{1};
  bool time_first = true;  ///< Whether the input is [frame][feature], and not [feature][frame].

  int64_t frame_length() const { return static_cast<int64_t>(taper.size()); }
  int64_t bins() const { return fft_size / 2 + 1; }
  int64_t bands() const { return static_cast<int64_t>(filters.size()) / bins(); }
  /// The values that one frame gives.
  int64_t count() const { return cosines.empty() ? bands() : static_cast<int64_t>(cosines.size()) / bands(); }
};

/// How mono PCM becomes the model's one input. The input's shape gives the length of a window.
struct SoundInput {
  int32_t sample_rate = 0;
  /// Each window ends this many samples after the last. With 0, a clip is one window, cut or filled up with silence.
  int32_t hop = 0;
  std::optional<SoundFeatures> features;  ///< Without them, the model takes the samples themselves.

  /// The samples in a window.
  int64_t window(const TensorType& input) const;
  /// For an input with `ranges`, whose type at their top is `input`: the lengths of the longest window that a clip of
  /// so many samples fills, or else of the shortest.
  std::vector<int64_t> lengths_for_clip(const Ranges& ranges, const TensorType& input, int64_t samples) const;
  /// Throws unless all this is safe to run for such an input.
  void validate(const TensorType& input) const;
};

}  // namespace omf
