#pragma once

#include "format/sound.h"
#include "runtime-lite/sound/fft.h"

namespace omf {

/// Turns windows of sound into log-mel or MFCC features. Only the constructor allocates.
class FeatureExtractor {
 public:
  /// `sound` has features, is valid for `input`, and outlives this.
  FeatureExtractor(const SoundInput& sound, const TensorType& input);

  /// Gives the input's values for a whole window. If that is the last call's window one hop later, the frames that
  /// they share are not computed again, and the result is the same.
  const float* extract(const float* window, bool follows_last);

 private:
  /// The bins in which a filter is not zero.
  struct Band {
    int64_t first = 0, end = 0;
  };

  void read_frame(const float* window, int64_t frame);
  void compute_log_energies(float* energies);
  void write_features();

  const SoundFeatures& features_;
  int64_t window_, frames_;
  int64_t shared_frames_ = 0;  ///< By two windows that follow each other.
  std::vector<Band> bands_;
  PowerSpectrum spectrum_;
  std::vector<float> frame_, power_;
  std::vector<float> log_energies_;  ///< [frame][band]
  std::vector<float> values_;
};

}  // namespace omf
