#pragma once

#include <optional>
#include <string>
#include <vector>

#include "calibration/samples/sample_source.h"
#include "converter/sound/feature_recipe.h"

namespace omf {

/// How sound becomes the model's input. What is left out is worked out from that input.
struct SoundOptions {
  int32_t sample_rate = 0, hop = 0;  ///< 0 if they are not given.
  std::optional<FeatureRecipe> features;

  /// Takes the inputs at each of the model's shapes. Nothing without a sample rate.
  std::optional<SoundInput> resolve(const std::vector<Signature>& shapes) const;
};

/// "16000 Hz, windows of 576 samples every 512"
std::string describe_sound(const SoundInput& sound, const TensorType& input);

}  // namespace omf
