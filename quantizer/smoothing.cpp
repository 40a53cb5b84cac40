#include "quantizer/smoothing.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "calibration/runner.h"
#include "calibration/statistics/range_rules.h"
#include "quantizer/fitting/patch_rows.h"

namespace omf {
namespace {

/// One number per element of a patch.
using PerInput = Eigen::Array<float, 1, Eigen::Dynamic>;

/// Raises what is below `share` of the median to that. A channel that was quiet on the samples may not stay so.
PerInput with_floor(const PerInput& sizes, float share) {
  std::vector<float> sorted(sizes.begin(), sizes.end());
  std::ranges::nth_element(sorted, sorted.begin() + std::ssize(sorted) / 2);
  constexpr float kLeastShareOfLargest = 1e-3F;  // In case most channels are dead.
  const float floor = std::max(share * sorted[sorted.size() / 2], kLeastShareOfLargest * sizes.maxCoeff());
  return std::isnormal(floor) ? PerInput(sizes.max(floor) / floor) : PerInput::Ones(sizes.size());
}

/// Weighs the smoothings of one layer.
class SmoothingSearch {
 public:
  SmoothingSearch(RowMatrix patches, const Tensor& weights, int64_t channels)
      : patches_(std::move(patches)), channels_(channels), shift_(PerInput::Zero(patches_.cols())) {
    // A sample of the output channels tells as much as all of a vocabulary's.
    constexpr int64_t kMostOutputs = 512;
    const int64_t outputs = weights.shape()[0];
    const Eigen::Map<const RowMatrix> all(weights.data<float>(), outputs, patches_.cols());
    weights_ = all(Eigen::seq(0, outputs - 1, ceil_div(outputs, kMostOutputs)), Eigen::indexing::all).cwiseAbs();
    weight_energies_ = weights_.array().square().colwise().sum();

    // Where nothing is negative, a quiet token gets fine steps as it is, and a shift would take those from it.
    if (patches_.minCoeff() < 0) shift_ = -alike_per_channel(patches_.array().colwise().mean());
    patches_.array().rowwise() += shift_;
    input_energies_ = patches_.array().square().colwise().mean();
  }

  Smoothing best() const {
    // It is the peaks of a channel that take levels, but those are mostly chance. The fourth moment lies between.
    const PerInput fourth_moments = patches_.array().square().square().colwise().mean();
    const PerInput input_sizes = with_floor(alike_per_channel(fourth_moments).sqrt().sqrt(), 1);
    const PerInput weight_sizes = with_floor(alike_per_channel(weight_energies_).sqrt(), 0.25F);

    Trial best = trial(PerInput::Ones(patches_.cols()));
    // The share of the unevenness that is moved from the input into the weights.
    for (const float strength : {0.25F, 0.4F, 0.5F, 0.6F, 0.75F, 0.9F}) {
      Trial next = trial(weight_sizes.pow(1 - strength) / input_sizes.pow(strength));
      if (next.error < best.error) best = std::move(next);
    }
    return {.shift = {shift_.data(), shift_.data() + channels_},
            .gain = {best.gain.data(), best.gain.data() + channels_},
            .input_noise = best.input_noise};
  }

 private:
  struct Trial {
    PerInput gain;
    double input_noise, error;
  };

  /// The mean over the taps of a window, for each of them.
  PerInput alike_per_channel(const PerInput& values) const {
    const int64_t taps = values.size() / channels_;
    const Eigen::Map<const RowMatrix> by_tap(values.data(), taps, channels_);
    return by_tap.array().colwise().mean().eval().replicate(1, taps);
  }

  Trial trial(const PerInput& gain) const {
    double input_noise = 0;
    for (const auto patch : patches_.rowwise()) {
      const PerInput smoothed = patch.array() * gain;
      input_noise += rounding_noise((smoothed.maxCoeff() - smoothed.minCoeff()) / UINT8_MAX);
    }
    input_noise /= static_cast<double>(patches_.rows());
    const PerInput inverse = gain.inverse();
    double weight_noise = 0;
    for (const auto channel : weights_.rowwise()) {
      weight_noise += rounding_noise((channel.array() * inverse).maxCoeff() / INT8_MAX);
    }
    const double error = input_noise * (weight_energies_ * inverse.square()).sum() +
                         weight_noise * (input_energies_ * gain.square()).sum();
    return {.gain = gain, .input_noise = input_noise, .error = error};
  }

  RowMatrix patches_;  ///< Shifted.
  RowMatrix weights_;  ///< Their magnitudes.
  int64_t channels_;
  PerInput shift_, input_energies_, weight_energies_;
};

RowMatrix stacked_rows(const std::vector<RowMatrix>& parts) {
  RowMatrix all(std::ssize(parts) * parts.front().rows(), parts.front().cols());
  float* next = all.data();
  for (const RowMatrix& part : parts) next = std::copy_n(part.data(), part.size(), next);
  return all;
}

}  // namespace

Tensor Smoothing::weights_for(const Tensor& weights) const {
  const auto channels = std::ssize(gain);
  const Tensor gains = Tensor::of_floats({channels}, gain);  // A tensor has room for the vector routines.
  const auto write = [&](uint8_t* bytes) {
    for (int64_t first = 0; first < weights.elements(); first += channels) {
      simd::preferred().binary(BinaryKind::kDiv, weights.data<float>() + first, gains.data<float>(),
                               reinterpret_cast<float*>(bytes) + first, channels);
    }
  };
  return {weights.type(), Bytes::create(weights.type().bytes(), write)};
}

Tensor Smoothing::bias_for(const Tensor& weights, const Tensor& bias) const {
  const auto channels = std::ssize(shift);
  const int64_t taps = weights.elements() / bias.elements() / channels;
  const Tensor offsets = Tensor::of_floats({channels}, shift);
  std::vector<float> values = bias.to_floats();
  for (int64_t row = 0; row < std::ssize(values) * taps; ++row) {
    values[row / taps] -=
        simd::preferred().dot(weights.data<float>() + row * channels, offsets.data<float>(), channels);
  }
  return Tensor::of_floats(bias.shape(), values);
}

std::vector<Smoothing> fit_smoothing(const Graph& graph, const std::vector<const Node*>& layers,
                                     const FittingSamples& samples, const Workers& workers) {
  // Only two numbers are fitted per channel, and since no token is ever clipped, a rare one need not be among these.
  constexpr size_t kTokens = 768;
  const SampleSet used = samples.spread(kTokens);
  const int64_t per_sample = ceil_div(kTokens, static_cast<int64_t>(used.size()));
  std::multimap<ValueId, size_t> readers;
  for (size_t layer = 0; layer < layers.size(); ++layer) readers.emplace(layers[layer]->inputs[Layer::kInput], layer);

  std::vector patches(layers.size(), std::vector<RowMatrix>(used.size()));  // As [layer][sample].
  GraphRunner runner(graph, workers.threads);
  workers.for_each("drawing tokens", used.size(), [&](size_t sample, int thread) {
    runner.run(used, sample, thread, [&](ValueId id, const uint8_t* data) {
      if (!readers.contains(id)) return;
      const auto* input = reinterpret_cast<const float*>(data);
      for (auto [reader, end] = readers.equal_range(id); reader != end; ++reader) {
        const LayerGeometry geometry = graph.geometry(*layers[reader->second]);
        const int64_t tokens = geometry.out_pixels();
        std::vector<int64_t> drawn(std::min(tokens, per_sample));
        // Evenly spaced, from another start in each sample.
        for (int64_t index = 0; index < std::ssize(drawn); ++index) {
          drawn[index] = (index * tokens / std::ssize(drawn) + static_cast<int64_t>(sample)) % tokens;
        }
        patches[reader->second][sample] = patch_rows(geometry, input, drawn);
      }
    });
  });

  std::vector<Smoothing> found(layers.size());
  workers.for_each("smoothing", layers.size(), [&](size_t index, int /*thread*/) {
    const Node& layer = *layers[index];
    RowMatrix rows = stacked_rows(std::exchange(patches[index], {}));
    const Tensor& weights = *graph.constant(layer.inputs[Layer::kWeights]);
    const bool has_finite_weights = Eigen::Map<const PerInput>(weights.data<float>(), weights.elements()).allFinite();
    if (!rows.allFinite() || !has_finite_weights) return;
    found[index] = SmoothingSearch(std::move(rows), weights, graph.geometry(layer).in_channels).best();
  });
  return found;
}

}  // namespace omf
