#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/sound.h"

namespace omf {

enum class Taper : uint8_t {
  kHann,     ///< Periodic, as in PyTorch and librosa.
  kHamming,  ///< Symmetric, as in Kaldi.
  kPovey,
};

enum class MelScale : uint8_t {
  kHtk,     ///< 1127 ln(1 + f / 700), with triangles that are straight in Hz and 1 high.
  kKaldi,   ///< The same scale, with triangles that are straight in mel.
  kSlaney,  ///< Linear up to 1 kHz and logarithmic above, with triangles of equal area.
};

/// A toolkit's way to compute features, with what the user has changed. docs/speech-and-text.md lists the keys.
struct FeatureRecipe {
  std::string text;  ///< As it was given.

  Framing framing = Framing::kInside;
  std::optional<int64_t> frame, shift;  ///< In samples. By default 25 and 10 ms.
  std::optional<int64_t> fft;
  bool rounds_fft_up = false;  ///< By default to a power of two, and otherwise it is as long as a frame.
  double gain = 1;
  bool removes_mean = false;
  double preemphasis = 0;
  Taper taper = Taper::kHann;

  MelScale scale = MelScale::kHtk;
  std::optional<int64_t> bands;  ///< By default, what the input's shape says.
  double low = 0, high = 0;      ///< In Hz. A `high` of 0 or less counts from half the sample rate.
  double offset = 0, floor = 0, dynamic_range = 0;

  bool is_cepstrum = false;
  double lifter = 0;
  std::vector<float> mean{0}, deviation{1};
  bool time_first = false;

  /// Reads "whisper" or "kaldi-fbank:low=40,high=-400".
  static FeatureRecipe parse(const std::string& text);
  static std::vector<std::string> names();
};

/// The tables that a device needs, for frames of `count` features. Throws if the recipe makes no sense at that rate.
SoundFeatures make_feature_tables(const FeatureRecipe& recipe, int32_t sample_rate, int64_t count);

}  // namespace omf
