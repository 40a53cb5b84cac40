#include "converter/diagnosis/alternatives.h"

#include <algorithm>
#include <cmath>

namespace omf {
namespace {

/// Means or deviations that differ by less than this share of a deviation give about the same results.
constexpr float kSimilarShare = 0.1F;

/// On the 0 to 255 scale, for RGB.
struct Normalization {
  std::vector<float> mean, deviation;
};

std::vector<Normalization> usual_normalizations() {
  const std::vector<float> imagenet_mean{123.675F, 116.28F, 103.53F};
  return {
      {.mean = imagenet_mean, .deviation = {58.395F, 57.12F, 57.375F}},  // torchvision.
      {.mean = {0}, .deviation = {255}},                                 // 0 to 1, as for YOLO.
      {.mean = {127.5F}, .deviation = {127.5F}},                         // -1 to 1, as in TensorFlow.
      {.mean = {0}, .deviation = {1}},                                   // The model normalizes by itself.
      {.mean = imagenet_mean, .deviation = {1}},                         // Caffe.
  };
}

float of_channel(const std::vector<float>& values, int64_t channel) { return values[values.size() == 1 ? 0 : channel]; }

bool normalize_alike(const Preprocessing& a, const Preprocessing& b) {
  // About how far pixels spread around their mean.
  constexpr float kPixelDeviation = 58;
  for (int64_t channel = 0; channel < a.channels(); ++channel) {
    const float shift = of_channel(a.mean, channel) - of_channel(b.mean, channel);
    const float stretch = of_channel(a.deviation, channel) / of_channel(b.deviation, channel) - 1;
    if (std::fabs(shift) > kSimilarShare * kPixelDeviation || std::fabs(stretch) > kSimilarShare) return false;
  }
  return true;
}

}  // namespace

std::vector<Preprocessing> usual_alternatives(const Preprocessing& given, bool input_is_float) {
  std::vector<Preprocessing> alternatives;
  if (given.color != Color::kGray) {
    // The means stay where they are, since they belong to the model's channels.
    alternatives.push_back(given);
    alternatives.back().color = given.color == Color::kRgb ? Color::kBgr : Color::kRgb;
  }
  if (!input_is_float) return alternatives;

  for (const Normalization& usual : usual_normalizations()) {
    if (std::ssize(usual.mean) > given.channels()) continue;
    Preprocessing steps = given;
    steps.mean = usual.mean;
    steps.deviation = usual.deviation;
    if (given.color == Color::kBgr) {
      std::ranges::reverse(steps.mean);
      std::ranges::reverse(steps.deviation);
    }
    // Some models take BGR with the means in the order of RGB, which is no reason to try the same again.
    Preprocessing in_rgb_order = steps;
    in_rgb_order.mean = usual.mean;
    if (!normalize_alike(steps, given) && !normalize_alike(in_rgb_order, given)) alternatives.push_back(steps);
  }
  return alternatives;
}

bool amplifies(const Preprocessing& steps, const Preprocessing& given) {
  return std::fabs(steps.deviation.front()) < (1 - kSimilarShare) * std::fabs(given.deviation.front());
}

}  // namespace omf
