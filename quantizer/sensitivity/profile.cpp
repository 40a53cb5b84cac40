#include "quantizer/sensitivity/profile.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <span>

#include "quantizer/groups.h"
#include "quantizer/logits.h"
#include "quantizer/recipe/trials.h"
#include "quantizer/sensitivity/backward_pass.h"
#include "quantizer/sensitivity/probe.h"

namespace omf {
namespace {

constexpr int kIntervals = ClippingCurve::kIntervals;

std::span<const float> floats_of(const Tensor& tensor) { return as_floats(tensor.data<uint8_t>(), tensor.type()); }

/// Per channel.
std::vector<double> sums_of_squares(const Tensor& tensor) {
  return TensorStats::of(floats_of(tensor), tensor.type().channels()).squares;
}

template <class Number>
void add_each(std::vector<Number>& totals, const std::vector<Number>& parts) {
  totals.resize(parts.size());
  std::ranges::transform(totals, parts, totals.begin(), std::plus());
}

/// What passes show of one tensor. All but the peaks are sums over the passes.
struct Evidence {
  std::vector<double> sensitivities, rounding_sensitivities;  ///< Per channel.
  std::vector<float> below, above;                            ///< The loss of clipping, as [knot][channel].
  std::vector<float> lows, highs;                             ///< As [sample][channel].

  void add(const Evidence& pass, bool is_new_sample) {
    add_each(sensitivities, pass.sensitivities);
    add_each(rounding_sensitivities, pass.rounding_sensitivities);
    add_each(below, pass.below);
    add_each(above, pass.above);
    if (!is_new_sample) return;
    lows.insert(lows.end(), pass.lows.begin(), pass.lows.end());
    highs.insert(highs.end(), pass.highs.begin(), pass.highs.end());
  }
};

/// Per channel, the gradients of a tensor's elements, summed in bins of their values. Elements with the same value get
/// the same error, from rounding as from clipping, so the loss follows from these sums.
class GradientHistogram {
 public:
  /// About as many bins as there are levels.
  static constexpr int kFineBins = 256;

  GradientHistogram(const Tensor& values, const Tensor& gradient, const TensorStats& range, int bins)
      : channels_(std::ssize(range.low)), bins_(bins), bin_widths_(channels_), sums_(bins * channels_) {
    std::vector<float> bins_per_unit(channels_);
    for (int64_t channel = 0; channel < channels_; ++channel) {
      bin_widths_[channel] = (range.high[channel] - range.low[channel]) / static_cast<float>(bins);
      bins_per_unit[channel] = std::isnormal(bin_widths_[channel]) ? 1 / bin_widths_[channel] : 0;
    }
    // The places of a row are worked out in one loop, which the compiler vectorizes, and added to in another.
    std::vector<int32_t> places(channels_);
    std::vector<float> weights(channels_);
    const auto last_bin = static_cast<float>(bins - 1);
    const auto channels = static_cast<int32_t>(channels_);
    const int64_t elements = values.elements();
    for (int64_t first = 0; first < elements; first += channels) {
      const float* row = values.data<float>() + first;
      const float* row_gradient = gradient.data<float>() + first;
      for (int32_t channel = 0; channel < channels; ++channel) {
        const float bin = (row[channel] - range.low[channel]) * bins_per_unit[channel];
        places[channel] = static_cast<int32_t>(std::min(last_bin, std::max(0.0F, bin)));
        const float weight = row_gradient[channel];
        weights[channel] = row[channel] == 0 ? 0 : weight;  // Zero is always a level.
      }
      for (int32_t channel = 0; channel < channels; ++channel) {
        sums_[places[channel] * channels + channel] += weights[channel];
      }
    }
  }

  /// The rounding errors of values that are spread over a step cancel, so only what a bin has over its neighbours
  /// counts. For independent gradients that comes to the sum of their squares.
  std::vector<double> rounding_sensitivities() const {
    constexpr double kEnergyOfFilter = 1.5;
    std::vector<double> result(channels_);
    for (int bin = 0; bin < bins_; ++bin) {
      const float* before = row(std::max(bin - 1, 0));
      const float* after = row(std::min(bin + 1, bins_ - 1));
      for (int64_t channel = 0; channel < channels_; ++channel) {
        const double excess = row(bin)[channel] - (before[channel] + after[channel]) / 2;
        result[channel] += excess * excess * (1 / kEnergyOfFilter);
      }
    }
    return result;
  }

  /// The loss of clipping at each knot of a ClippingCurve, as [knot][channel].
  std::vector<float> clipping_losses(bool of_high_end) const {
    // A sample can lose no more than everything, however far a linear prediction goes.
    constexpr float kTotalLoss = 1;
    const int bins_per_knot = bins_ / kIntervals;
    std::vector<float> losses((kIntervals + 1) * channels_);
    std::vector<float> clipped(channels_);  // The gradient of all the values beyond the limit.
    std::vector<float> change(channels_);   // The same times their distance from it.
    for (int passed = 1; passed <= bins_; ++passed) {
      const float* sums = row(of_high_end ? bins_ - passed : passed - 1);
      for (int64_t channel = 0; channel < channels_; ++channel) {
        change[channel] += (clipped[channel] + sums[channel] / 2) * bin_widths_[channel];
        clipped[channel] += sums[channel];
      }
      if (passed % bins_per_knot != 0) continue;
      std::ranges::transform(change, losses.begin() + (kIntervals - passed / bins_per_knot) * channels_,
                             [&](float value) { return std::min(kTotalLoss, value * value); });
    }
    return losses;
  }

 private:
  const float* row(int bin) const { return sums_.data() + bin * channels_; }

  int64_t channels_;
  int bins_;
  std::vector<float> bin_widths_;
  std::vector<float> sums_;  ///< As [bin][channel].
};

Evidence evidence_of(const Tensor& values, const Tensor& gradient, const TensorStats& range) {
  const auto channels = static_cast<int64_t>(range.channels());
  const TensorStats squares = TensorStats::of(floats_of(gradient), channels);
  TensorStats peaks = TensorStats::of(floats_of(values), channels);
  // With few values to a bin, none are flat areas.
  const bool is_large = peaks.rows >= 2 * GradientHistogram::kFineBins;
  const GradientHistogram histogram(values, squares.finite ? gradient : Tensor::zeros(gradient.type()), range,
                                    is_large ? GradientHistogram::kFineBins : kIntervals);
  return {.sensitivities = squares.squares,
          .rounding_sensitivities = is_large ? histogram.rounding_sensitivities() : squares.squares,
          .below = histogram.clipping_losses(/*of_high_end=*/false),
          .above = histogram.clipping_losses(/*of_high_end=*/true),
          .lows = std::move(peaks.low),
          .highs = std::move(peaks.high)};
}

/// A strong feature is clipped in many channels and layers at once, and those errors all point the same way.
constexpr double kClippedTogether = 3;

/// `peaks` are the distances that the samples reach, largest first.
float tail_of(const std::vector<float>& peaks) {
  // The most extreme quarter of the samples is enough for a mean, and still part of the tail.
  const size_t count = std::max<size_t>(1, peaks.size() / 4);
  // A single sample tells nothing of the spread. Real activations have tails from a twentieth to a half.
  constexpr float kUsualTail = 0.2F;
  if (!(peaks.front() > 0)) return 0;
  if (peaks.size() == 1) return kUsualTail;
  const bool is_hard_limit = peaks[0] == peaks[1];
  if (is_hard_limit) return 0;
  const float mean_peak = std::accumulate(peaks.data(), peaks.data() + count, 0.0F) / static_cast<float>(count);
  // The tail stretches every sample and not only the most extreme, so all of the excess would overstate the risk.
  constexpr float kShareOfExcess = 0.7F;
  return kShareOfExcess * std::min(1.0F, (mean_peak - peaks[count]) / peaks.front());
}

/// Turns the evidence on one tensor into a prediction for each of its channels.
class TensorLossBuilder {
 public:
  TensorLossBuilder(const Evidence& evidence, const TensorStats& stats, int64_t rows_per_sample, size_t passes)
      : evidence_(evidence),
        stats_(stats),
        rows_(static_cast<double>(rows_per_sample)),
        passes_(static_cast<double>(passes)) {}

  TensorLoss build() const {
    TensorLoss tensor(stats_.channels());
    const double least = least_sensitivity();
    for (size_t index = 0; index < tensor.size(); ++index) {
      ChannelLoss& channel = tensor[index];
      channel.mean = std::clamp(static_cast<float>(stats_.mean(index)), stats_.low[index], stats_.high[index]);
      channel.variance = static_cast<float>(stats_.variance(index));
      channel.sensitivity = std::max(least, evidence_.sensitivities[index] / passes_);
      channel.rounding_sensitivity = std::max(least, evidence_.rounding_sensitivities[index] / passes_);
      channel.below = curve(index, channel, /*of_high_end=*/false);
      channel.above = curve(index, channel, /*of_high_end=*/true);
    }
    share_tails(tensor, &ChannelLoss::below);
    share_tails(tensor, &ChannelLoss::above);
    return tensor;
  }

 private:
  /// A channel that no gradient happened to reach still counts a little, so that its range covers its values.
  double least_sensitivity() const {
    constexpr double kShareOfMean = 1e-4;
    constexpr double kIfNoneIsReached = 1e-12;
    const auto squared = [](const Range& range) { return std::pow(static_cast<double>(range.width()), 2); };
    if (squared(stats_.range()) == 0) return 0;
    double total = 0;
    for (size_t index = 0; index < stats_.channels(); ++index) {
      total += evidence_.sensitivities[index] / passes_ * squared(stats_.range(index));
    }
    const double mean = total / static_cast<double>(stats_.channels());
    return std::max(kIfNoneIsReached, kShareOfMean * mean) / squared(stats_.range());
  }

  ClippingCurve curve(size_t index, const ChannelLoss& channel, bool of_high_end) const {
    const size_t channels = stats_.channels();
    const float outward = of_high_end ? 1 : -1;
    const float to_low = outward * (stats_.low[index] - channel.mean);
    const float to_high = outward * (stats_.high[index] - channel.mean);
    ClippingCurve result{.nearest = std::min(to_low, to_high), .farthest = std::max(to_low, to_high)};

    const std::vector<float>& extremes = of_high_end ? evidence_.highs : evidence_.lows;
    std::vector<float> peaks;
    for (size_t at = index; at < extremes.size(); at += channels)
      peaks.push_back(outward * (extremes[at] - channel.mean));
    std::ranges::sort(peaks, std::greater());
    // The statistics may have seen more samples than the gradients.
    if (result.farthest > peaks.front()) peaks.insert(peaks.begin(), result.farthest);
    result.tail = tail_of(peaks);

    // The gradient of the few largest values is mostly chance, so the farthest also counts with the average one.
    const double per_element = channel.sensitivity / rows_ / static_cast<double>(peaks.size());
    const std::vector<float>& losses = of_high_end ? evidence_.above : evidence_.below;
    for (int knot = kIntervals - 1; knot >= 0; --knot) {
      const double excess = (result.farthest - result.nearest) * static_cast<float>(kIntervals - knot) / kIntervals;
      const double loss = losses[knot * channels + index] / passes_ + per_element * excess * excess;
      result.roots[knot] = std::max(result.roots[knot + 1], static_cast<float>(std::sqrt(kClippedTogether * loss)));
    }
    return result;
  }

  /// A tail from a few peaks is rough, so each is averaged with those of the tensor's other channels.
  static void share_tails(TensorLoss& tensor, ClippingCurve ChannelLoss::*end) {
    float total = 0;
    for (const ChannelLoss& channel : tensor) total += (channel.*end).tail;
    const float mean = total / static_cast<float>(tensor.size());
    for (ChannelLoss& channel : tensor) {
      float& tail = (channel.*end).tail;
      if (tail > 0) tail = std::midpoint(tail, mean);
    }
  }

  const Evidence& evidence_;
  const TensorStats& stats_;
  double rows_;
  double passes_;
};

/// The chance that an input goes beyond all of n samples is about 1 / n, so the fewer there are, the more room is
/// worth.
double share_for_room(size_t samples) {
  constexpr double kShareWithManySamples = 0.05;
  constexpr double kManySamples = 24;
  constexpr double kLargestShare = 0.2;
  const double share = kShareWithManySamples * kManySamples / static_cast<double>(samples);
  return std::clamp(share, kShareWithManySamples, kLargestShare);
}

size_t samples_for_profile(const Graph& graph) {
  // In multiply-accumulates of the forward runs: some seconds on one core.
  constexpr double kEffortBudget = 5e10;
  constexpr size_t kFewestSamples = 12;
  return std::clamp(static_cast<size_t>(kEffortBudget / float_effort(graph)), kFewestSamples, kMostProfileSamples);
}

}  // namespace

SensitivityProfile SensitivityProfile::without_caution() const {
  // Not zero, which marks a hard limit.
  constexpr float kShareOfTail = 1.0F / 3;
  SensitivityProfile bold = *this;
  for (auto& [name, tensor] : bold.tensors) {
    for (ChannelLoss& channel : tensor) {
      for (ClippingCurve* curve : {&channel.below, &channel.above}) {
        curve->tail *= kShareOfTail;
        for (float& root : curve->roots) root /= static_cast<float>(std::sqrt(kClippedTogether));
      }
    }
  }
  return bold;
}

SensitivityProfile measure_profile(const Graph& graph, const Statistics& statistics, const FittingSamples& samples,
                                   const Workers& workers) {
  // One probe gives a loss to within its own size, so a few samples are each probed several times.
  constexpr int64_t kFewestPasses = 10;
  const SampleSet used = samples.spread(samples_for_profile(graph));
  const size_t passes = round_up(kFewestPasses, static_cast<int64_t>(used.size()));

  const std::vector<std::string> names = tensor_names(graph);
  const auto stats_of = [&](ValueId id) {
    const auto found = id < std::ssize(names) ? statistics.find(names[id]) : statistics.end();
    return found == statistics.end() ? nullptr : &found->second;
  };
  // Equalization can join groups that are now apart, or the reverse.
  std::vector<bool> is_profiled(graph.values.size());
  for (const Sharing sharing : {Sharing::kAmongLikeRanges, Sharing::kWhereverPossible}) {
    for (const QuantizationGroup& group : find_groups(graph, statistics, sharing)) {
      if (!group.needs_range()) continue;
      for (const ValueId id : group.sources) is_profiled[id] = true;
    }
  }

  SensitivityProfile profile{.samples = used.size(), .share_for_room = share_for_room(used.size())};
  std::map<ValueId, Evidence> evidence;
  BackwardPass backward(Logits(graph).added_to(graph), workers);
  workers.in_order("measuring sensitivity", passes, [&](size_t pass, int thread) {
    std::mt19937 random(pass);
    std::map<ValueId, Evidence> tensors;
    std::map<std::string, LayerSensitivity> layers;
    const BackwardPass::Observer observer{
        .seed = [&](ValueId id, const Tensor& value) { return random_probe(value, stats_of(id), random); },
        .tensor =
            [&](ValueId id, const Tensor& value, const Tensor& gradient) {
              if (is_profiled[id]) tensors[id] = evidence_of(value, gradient, *stats_of(id));
            },
        .layer =
            [&](const Node& layer, const Tensor& of_sums, const Tensor& of_input) {
              layers[layer.name] = {.of_input = sums_of_squares(of_input), .of_sums = sums_of_squares(of_sums)};
            }};
    backward.run(used.load(pass % used.size()), thread, observer);
    return [&, pass, of_tensors = std::move(tensors), of_layers = std::move(layers)] {
      for (const auto& [id, seen] : of_tensors) evidence[id].add(seen, /*is_new_sample=*/pass < used.size());
      for (const auto& [name, seen] : of_layers) {
        add_each(profile.layers[name].of_input, seen.of_input);
        add_each(profile.layers[name].of_sums, seen.of_sums);
      }
    };
  });

  for (const auto& [id, seen] : evidence) {
    const TensorStats& stats = *stats_of(id);
    const int64_t rows = graph.type(id).elements() / static_cast<int64_t>(stats.channels());
    profile.tensors[names[id]] = TensorLossBuilder(seen, stats, rows, passes).build();
  }
  for (auto& [name, layer] : profile.layers) {
    for (double& sum : layer.of_input) sum /= static_cast<double>(passes);
    for (double& sum : layer.of_sums) sum /= static_cast<double>(passes);
  }
  return profile;
}

}  // namespace omf
