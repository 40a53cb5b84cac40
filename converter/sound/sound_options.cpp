#include "converter/sound/sound_options.h"

#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

/// The lengths of the one input's axes, without those of length 1.
Shape sound_axes(const Signature& inputs) {
  require(inputs.types.size() == 1, "--sample-rate needs a model with one input, but this one has ", join(inputs.names),
          "; carry the others with --state, or fix them with --set-input");
  const TensorType& type = inputs.types.front();
  require(type.is_real() || type.dtype == DType::kFloat16, "--sample-rate needs an input of floats, but '",
          inputs.names.front(), "' is ", to_string(type));
  Shape axes = type.shape;
  std::erase(axes, 1);
  return axes;
}

}  // namespace

std::optional<SoundInput> SoundOptions::resolve(const std::vector<Signature>& shapes) const {
  if (sample_rate == 0) return std::nullopt;
  SoundInput sound{.sample_rate = sample_rate, .hop = hop};
  for (const Signature& inputs : shapes) {
    const Shape axes = sound_axes(inputs);
    const TensorType& type = inputs.types.front();
    const std::string input = cat("input '", inputs.names.front(), "' is ", to_string(type));
    if (features) {
      require(axes.size() == 1 || axes.size() == 2, input, ", which is not one row of features for each frame");
      const int64_t count = features->time_first ? axes.back() : axes.front();
      require(!sound.features || sound.features->count() == count,
              "the input shapes differ in their features per frame");
      sound.features = with_context("--features", [&] { return make_feature_tables(*features, sample_rate, count); });
    } else {
      require(axes.size() <= 1, input, ", which is not one row of samples; if the model reads a spectrogram, give ",
              "--features with one of ", join(FeatureRecipe::names()));
    }
    sound.validate(type);
    if (inputs.ranges.empty()) continue;
    require(hop == 0, "--hop needs windows of one length, but '", inputs.names.front(), "' has a range; leave one out");
    const TensorType shortest = inputs.at(lowest_lengths(inputs.ranges)).types.front();
    with_context("at the bottom of the range", [&] { sound.validate(shortest); });
  }
  return sound;
}

std::string describe_sound(const SoundInput& sound, const TensorType& input) {
  std::string text =
      cat(sound.sample_rate, " Hz, ", sound.hop > 0 ? "windows" : "clips", " of ", sound.window(input), " samples");
  if (sound.hop > 0) text += cat(" every ", sound.hop);
  if (const auto& features = sound.features) {
    text += cat(", as ", input.elements() / features->count(), " frame(s) of ", features->count(), " features (",
                features->name, ")");
  }
  return text;
}

}  // namespace omf
