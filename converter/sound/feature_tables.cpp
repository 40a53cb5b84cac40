// The window function, the mel filters and the cosines of a recipe.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "converter/sound/feature_recipe.h"
#include "format/error.h"

namespace omf {
namespace {

using std::numbers::pi;

double taper_at(Taper taper, int64_t position, int64_t length) {
  const int64_t period = taper == Taper::kHann ? length : length - 1;
  const double cosine = std::cos(2 * pi * static_cast<double>(position) / static_cast<double>(period));
  if (taper == Taper::kHamming) return 0.54 - 0.46 * cosine;
  const double hann = 0.5 - 0.5 * cosine;
  return taper == Taper::kPovey ? std::pow(hann, 0.85) : hann;
}

// Slaney's scale has 15 mel up to its knee, and then 27 more for each factor of 6.4.
constexpr double kSlaneyKneeHz = 1000;
constexpr double kSlaneyKneeMel = 15;
double slaney_log_step() { return std::log(6.4) / 27; }

double to_mel(MelScale scale, double hertz) {
  if (scale != MelScale::kSlaney) return 1127 * std::log1p(hertz / 700);
  if (hertz < kSlaneyKneeHz) return hertz * kSlaneyKneeMel / kSlaneyKneeHz;
  return kSlaneyKneeMel + std::log(hertz / kSlaneyKneeHz) / slaney_log_step();
}

double to_hertz(MelScale scale, double mel) {
  if (scale != MelScale::kSlaney) return 700 * std::expm1(mel / 1127);
  if (mel < kSlaneyKneeMel) return mel * kSlaneyKneeHz / kSlaneyKneeMel;
  return kSlaneyKneeHz * std::exp((mel - kSlaneyKneeMel) * slaney_log_step());
}

/// Triangles at even steps in mel, each from the center of the one before it to that of the next.
std::vector<float> mel_filters(const FeatureRecipe& recipe, int32_t sample_rate, int64_t fft_size, int64_t bands) {
  const double nyquist = sample_rate / 2.0;
  const double high = recipe.high > 0 ? recipe.high : nyquist + recipe.high;
  require(0 <= recipe.low && recipe.low < high && high <= nyquist, "low and high must lie in order from 0 to ",
          sample_rate / 2, " Hz");
  const double lowest = to_mel(recipe.scale, recipe.low);
  const double step = (to_mel(recipe.scale, high) - lowest) / static_cast<double>(bands + 1);
  const bool is_straight_in_mel = recipe.scale == MelScale::kKaldi;
  const auto corner = [&](int64_t number) {
    const double mel = lowest + step * static_cast<double>(number);
    return is_straight_in_mel ? mel : to_hertz(recipe.scale, mel);
  };

  std::vector<float> filters;
  for (int64_t band = 0; band < bands; ++band) {
    const double left = corner(band);
    const double center = corner(band + 1);
    const double right = corner(band + 2);
    const double height = recipe.scale == MelScale::kSlaney ? 2 / (right - left) : 1;
    for (int64_t bin = 0; bin <= fft_size / 2; ++bin) {
      const double hertz = static_cast<double>(bin * sample_rate) / static_cast<double>(fft_size);
      const double place = is_straight_in_mel ? to_mel(recipe.scale, hertz) : hertz;
      const double rise = std::min((place - left) / (center - left), (right - place) / (right - center));
      filters.push_back(static_cast<float>(height * std::max(rise, 0.0)));
    }
  }
  return filters;
}

/// The first rows of the orthonormal DCT-II, each weighted by the lifter.
std::vector<float> cepstrum_cosines(int64_t coefficients, int64_t bands, double lifter) {
  require(coefficients <= bands, "the input has ", coefficients,
          " coefficients per frame, which needs at least as many bands, not ", bands);
  const auto length = static_cast<double>(bands);
  std::vector<float> cosines;
  for (int64_t coefficient = 0; coefficient < coefficients; ++coefficient) {
    const double turns = pi * static_cast<double>(coefficient);
    const double weight =
        std::sqrt((coefficient == 0 ? 1 : 2) / length) * (lifter == 0 ? 1 : 1 + lifter / 2 * std::sin(turns / lifter));
    for (int64_t band = 0; band < bands; ++band)
      cosines.push_back(static_cast<float>(weight * std::cos(turns * (static_cast<double>(band) + 0.5) / length)));
  }
  return cosines;
}

}  // namespace

SoundFeatures make_feature_tables(const FeatureRecipe& recipe, int32_t sample_rate, int64_t count) {
  const auto samples_in = [&](int64_t milliseconds) { return sample_rate * milliseconds / 1000; };
  const int64_t frame = recipe.frame.value_or(samples_in(25));
  const int64_t shift = recipe.shift.value_or(samples_in(10));
  const int64_t fft_size =
      recipe.fft.value_or(recipe.rounds_fft_up ? static_cast<int64_t>(std::bit_ceil<uint64_t>(frame)) : frame);
  require(frame > 1 && shift > 0 && frame <= fft_size, "a frame of ", frame, " samples needs at least 2, a shift, ",
          "and an fft that is no shorter");
  require(recipe.framing == Framing::kInside || (fft_size - frame) % 2 == 0,
          "a frame can only be centered if frame and fft are both even or both odd");
  const int64_t bands = recipe.bands.value_or(count);
  require(recipe.is_cepstrum || bands == count, "bands is ", bands, ", but the input has ", count,
          " features per frame; if that is its number of frames, give time=", recipe.time_first ? "last" : "first");
  require(bands <= fft_size / 2 + 1, bands, " bands are more than an fft of ", fft_size,
          " has bins; if that is the input's number of frames, give time=", recipe.time_first ? "last" : "first");
  for (const size_t values : {recipe.mean.size(), recipe.deviation.size()})
    require(values == 1 || std::cmp_equal(values, count), "mean and std need one number, or all ", count);

  SoundFeatures features{.name = recipe.text,
                         .framing = recipe.framing,
                         .shift = static_cast<int32_t>(shift),
                         .removes_mean = recipe.removes_mean,
                         .preemphasis = static_cast<float>(recipe.preemphasis),
                         .fft_size = static_cast<int32_t>(fft_size),
                         .filters = mel_filters(recipe, sample_rate, fft_size, bands),
                         .offset = static_cast<float>(recipe.offset),
                         .floor = static_cast<float>(recipe.floor),
                         .dynamic_range = static_cast<float>(recipe.dynamic_range),
                         .mean = recipe.mean,
                         .deviation = recipe.deviation,
                         .time_first = recipe.time_first};
  // Every step up to the spectrum is linear, so the gain can be part of the taper.
  for (int64_t position = 0; position < frame; ++position)
    features.taper.push_back(static_cast<float>(recipe.gain * taper_at(recipe.taper, position, frame)));
  if (recipe.is_cepstrum) features.cosines = cepstrum_cosines(count, bands, recipe.lifter);
  return features;
}

}  // namespace omf
