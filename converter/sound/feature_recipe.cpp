#include "converter/sound/feature_recipe.h"

#include <algorithm>
#include <cfloat>
#include <functional>
#include <map>
#include <numbers>

#include "format/error.h"
#include "format/limits.h"
#include "support/text.h"

namespace omf {
namespace {

std::map<std::string, FeatureRecipe> built_in_feature_recipes() {
  // Whisper takes logarithms to base 10, keeps the top 8 of them, and then computes (x + 4) / 4.
  constexpr double kDecade = std::numbers::ln10;
  const FeatureRecipe whisper{.framing = Framing::kCenteredWithoutLast,
                              .scale = MelScale::kSlaney,
                              .floor = 1e-10,
                              .dynamic_range = 8 * kDecade,
                              .mean = {static_cast<float>(-4 * kDecade)},
                              .deviation = {static_cast<float>(4 * kDecade)}};
  const FeatureRecipe kaldi_fbank{.rounds_fft_up = true,
                                  .gain = 32768,  // Kaldi reads 16-bit samples as they are.
                                  .removes_mean = true,
                                  .preemphasis = 0.97,
                                  .taper = Taper::kPovey,
                                  .scale = MelScale::kKaldi,
                                  .low = 20,
                                  .floor = FLT_EPSILON,
                                  .time_first = true};
  FeatureRecipe kaldi_mfcc = kaldi_fbank;
  kaldi_mfcc.bands = 23;
  kaldi_mfcc.is_cepstrum = true;
  kaldi_mfcc.lifter = 22;

  const FeatureRecipe log_mel{.framing = Framing::kCentered, .offset = 1e-6};
  FeatureRecipe mfcc = log_mel;
  mfcc.bands = 40;
  mfcc.is_cepstrum = true;
  return {{"whisper", whisper},
          {"kaldi-fbank", kaldi_fbank},
          {"kaldi-mfcc", kaldi_mfcc},
          {"log-mel", log_mel},
          {"mfcc", mfcc}};
}

template <class Value>
std::vector<std::string> keys_in(const std::map<std::string, Value>& table) {
  std::vector<std::string> keys;
  keys.reserve(table.size());
  for (const auto& entry : table) keys.push_back(entry.first);
  return keys;
}

template <class Value>
Value entry_named(const std::map<std::string, Value>& table, const std::string& name) {
  require(table.contains(name), "'", name, "' is none of ", join(keys_in(table)), suggestion(name, keys_in(table)));
  return table.at(name);
}

using KeyReader = std::function<void(const std::string&)>;

KeyReader count_key(std::optional<int64_t>& count) {
  return [&count](const std::string& text) {
    count = parse_integer(text);
    require(count && *count > 0 && *count <= limits::kWindowExtent, "'", text, "' is not a whole number from 1 to ",
            limits::kWindowExtent);
  };
}

double feature_number(const std::string& text) {
  const std::optional<double> number = parse_real(text);
  require(number && std::abs(*number) <= FLT_MAX, "'", text, "' is not a number");
  return *number;
}

KeyReader number_key(double& number) {
  return [&number](const std::string& text) { number = feature_number(text); };
}

/// Commas already stand between the keys.
KeyReader list_key(std::vector<float>& numbers) {
  return [&numbers](const std::string& text) {
    numbers.clear();
    for (const std::string& part : split(text, '/')) numbers.push_back(static_cast<float>(feature_number(part)));
  };
}

template <class Value>
KeyReader choice_key(Value& chosen, std::map<std::string, Value> choices) {
  return [&chosen, table = std::move(choices)](const std::string& text) { chosen = entry_named(table, text); };
}

std::map<std::string, KeyReader> key_readers(FeatureRecipe& recipe) {
  return {{"frame", count_key(recipe.frame)},
          {"shift", count_key(recipe.shift)},
          {"fft", count_key(recipe.fft)},
          {"edges", choice_key(recipe.framing, {{"inside", Framing::kInside}, {"centered", Framing::kCentered}})},
          {"gain", number_key(recipe.gain)},
          {"preemphasis", number_key(recipe.preemphasis)},
          {"window",
           choice_key(recipe.taper, {{"hann", Taper::kHann}, {"hamming", Taper::kHamming}, {"povey", Taper::kPovey}})},
          {"scale", choice_key(recipe.scale,
                               {{"htk", MelScale::kHtk}, {"kaldi", MelScale::kKaldi}, {"slaney", MelScale::kSlaney}})},
          {"bands", count_key(recipe.bands)},
          {"low", number_key(recipe.low)},
          {"high", number_key(recipe.high)},
          {"offset", number_key(recipe.offset)},
          {"floor", number_key(recipe.floor)},
          {"lifter", number_key(recipe.lifter)},
          {"mean", list_key(recipe.mean)},
          {"std", list_key(recipe.deviation)},
          {"time", choice_key(recipe.time_first, {{"first", true}, {"last", false}})}};
}

}  // namespace

std::vector<std::string> FeatureRecipe::names() { return keys_in(built_in_feature_recipes()); }

FeatureRecipe FeatureRecipe::parse(const std::string& text) {
  const size_t colon = text.find(':');
  FeatureRecipe recipe = entry_named(built_in_feature_recipes(), text.substr(0, colon));
  recipe.text = text;
  if (colon == std::string::npos) return recipe;
  const std::map<std::string, KeyReader> readers = key_readers(recipe);
  for (const std::string& setting : split(text.substr(colon + 1), ',')) {
    const size_t equals = setting.find('=');
    require(equals != std::string::npos, "'", setting, "' is not KEY=VALUE; the numbers of a list are joined with /");
    const std::string key = setting.substr(0, equals);
    const KeyReader read = entry_named(readers, key);
    with_context(key, [&] { read(setting.substr(equals + 1)); });
  }
  const auto is_positive = [](double value) { return value >= FLT_MIN; };
  require(recipe.offset >= 0 && is_positive(std::max(recipe.offset, recipe.floor)),
          "offset or floor must be positive, or silence has no logarithm");
  require(std::ranges::all_of(recipe.deviation, is_positive), "std must be positive");
  return recipe;
}

}  // namespace omf
