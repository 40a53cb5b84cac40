#include "quantizer/prune/ranking.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "optimizer/builder.h"
#include "quantizer/fitting/weight_trials.h"
#include "quantizer/prune/substitution.h"

namespace omf {
namespace {

/// About a sixteenth of the group, in whole vectors where it is wide enough: kernels and NPUs work on 8 or more
/// channels at a time, so part of a vector costs as much as all of it.
int64_t channels_per_step(int64_t channels) {
  constexpr int64_t kSteps = 16;
  constexpr int64_t kVector = 8;
  const int64_t sixteenth = ceil_div(channels, kSteps);
  if (channels >= 4 * kVector) return round_up(sixteenth, kVector);
  return channels >= 2 * kVector ? kVector / 2 : sixteenth;
}

/// One reader's weights for a group, while channels are taken from it. Errors are relative to the reader's sums.
class ShrinkingReader {
 public:
  ShrinkingReader(const Tensor& weights, const RowMatrix& covariance, int64_t first_channel, int64_t channels,
                  const Workers& workers)
      : workers_(&workers) {
    const RowMatrix by_channel = transpose_of(matrix_of(weights, weights.type().channels()));
    for (int64_t channel = 0; channel < by_channel.rows(); ++channel) {
      energy_ += by_channel.row(channel).squaredNorm() * covariance(channel, channel);
    }
    weights_ = by_channel.middleRows(first_channel, channels);
    const RowMatrix factor =
        inverse_factor(covariance.block(first_channel, first_channel, channels, channels), workers);
    precision_ = multiply(transpose_of(factor), factor, workers);
    start_picking();
  }

  /// Of removing this one channel: its weights, times the part of its variance that the others do not explain.
  double error_without(int64_t channel) const { return weight_squares_[channel] / own_precisions_[channel] / energy_; }

  /// Notes that a channel is about to go, so that it no longer explains the others. Without this, two channels that
  /// repeat each other would both look spare. The weights wait for remove(), which does several channels in one
  /// product.
  void pick(int64_t channel) {
    RowVector coupling = precision_.row(channel);
    for (const RowVector& earlier : picked_) coupling -= earlier[channel] * earlier;
    coupling /= std::sqrt(own_precisions_[channel]);
    own_precisions_ = (own_precisions_ - coupling.cwiseAbs2()).cwiseMax(std::numeric_limits<float>::min());
    picked_.push_back(std::move(coupling));
  }

  /// Makes up for the picked channels in the others, and gives the error that remains.
  double remove(const std::vector<int64_t>& channels) {
    const RowMatrix their_rows = rows_of(precision_, channels);
    const RowMatrix factor = inverse_factor(columns_of(their_rows, channels), *workers_);
    const RowMatrix lost = multiply(factor, rows_of(weights_, channels), *workers_);
    const RowMatrix coupling = multiply(factor, their_rows, *workers_);
    const RowMatrix to_others = transpose_of(coupling);
    weights_ -= multiply(to_others, lost, *workers_);
    precision_ -= multiply(to_others, coupling, *workers_);
    start_picking();
    return lost.squaredNorm() / energy_;
  }

 private:
  void start_picking() {
    picked_.clear();
    own_precisions_ = precision_.diagonal();
    weight_squares_.resize(weights_.rows());
    for (int64_t channel = 0; channel < weights_.rows(); ++channel) {
      weight_squares_[channel] = weights_.row(channel).squaredNorm();
    }
  }

  const Workers* workers_;
  double energy_ = std::numeric_limits<float>::min();
  RowMatrix weights_;    ///< One row per channel of the group.
  RowMatrix precision_;  ///< The inverse of the covariance of the channels that are left.

  std::vector<RowVector> picked_;  ///< What each pick takes off `precision_`, as its outer product with itself.
  RowVector own_precisions_;       ///< The diagonal of `precision_` after those.
  RowVector weight_squares_;       ///< Per channel.
};

/// With the errors of the readers for losses.
ChannelRanking rank_group(const Graph& graph, const ChannelGroup& group, const ChannelSubstitution& substitution,
                          const Workers& workers) {
  // With fewer channels left, errors are no longer small, and their estimates say little.
  constexpr int64_t kMostShrinking = 4;
  std::vector<ShrinkingReader> readers;
  readers.reserve(group.readings.size());
  for (const GroupReading& reading : group.readings) {
    const Node& layer = graph.nodes[reading.node];
    readers.emplace_back(*graph.constant(layer.inputs[Layer::kWeights]), substitution.covariance(layer),
                         reading.first_channel, group.channels, workers);
  }

  ChannelRanking ranking;
  const int64_t per_step = channels_per_step(group.channels);
  std::vector<int64_t> left = iota(group.channels);
  const auto error_without = [&](int64_t channel) {
    double error = 0;
    for (const ShrinkingReader& reader : readers) error += reader.error_without(channel);
    return error;
  };
  while ((std::ssize(left) - per_step) * kMostShrinking >= group.channels) {
    PruningStep step;
    while (std::ssize(step.channels) < per_step) {
      const auto cheapest = std::ranges::min_element(left, {}, error_without);
      for (ShrinkingReader& reader : readers) reader.pick(*cheapest);
      step.channels.push_back(*cheapest);
      left.erase(cheapest);
    }
    for (ShrinkingReader& reader : readers) step.loss += reader.remove(step.channels);
    ranking.push_back(std::move(step));
  }
  return ranking;
}

/// A trial takes this many steps, which is a quarter of the group: about what pruning takes of most.
size_t trial_steps(const ChannelRanking& ranking) { return (ranking.size() + 2) / 3; }

}  // namespace

std::vector<int64_t> channels_after(const ChannelGroup& group, const ChannelRanking& ranking, size_t steps) {
  std::vector<bool> is_removed(group.channels);
  for (size_t step = 0; step < steps; ++step) {
    for (const int64_t channel : ranking[step].channels) is_removed[channel] = true;
  }
  std::vector<int64_t> left = iota(group.channels);
  std::erase_if(left, [&](int64_t channel) { return is_removed[channel]; });
  return left;
}

std::vector<ChannelRanking> rank_channels(const Graph& graph, const ChannelGroups& groups,
                                          const ChannelSubstitution& substitution, const SampleSet& trial_samples,
                                          const Workers& workers) {
  std::vector<ChannelRanking> rankings(groups.groups.size());
  std::vector<WeightTrial> trials;
  std::vector<ChannelRanking*> tried;
  for (size_t index = 0; index < rankings.size(); ++index) {
    const ChannelGroup& group = groups.groups[index];
    ChannelRanking& ranking = rankings[index];
    if (substitution.knows(group)) ranking = rank_group(graph, group, substitution, workers);
    if (workers.progress) workers.progress("ranking channels", index + 1, rankings.size());
    if (ranking.empty()) continue;
    const auto apply = [&substitution, &group, &ranking](Graph& edited) {
      substitution.substitute(edited, group, channels_after(group, ranking, trial_steps(ranking)));
    };
    trials.push_back({.first_node = group.readings.front().node, .apply = apply});
    tried.push_back(&ranking);
  }

  const std::vector<double> losses = weight_trial_losses(graph, trials, trial_samples, workers);
  for (size_t trial = 0; trial < trials.size(); ++trial) {
    // Dead channels make a trial cost nothing, which says nothing about the live ones. An error that is too small to
    // measure is taken to reach the outputs as it is.
    constexpr double kLeastMeasurable = 1e-6;
    ChannelRanking& ranking = *tried[trial];
    double error_in_readers = 0;
    for (size_t step = 0; step < trial_steps(ranking); ++step) error_in_readers += ranking[step].loss;
    const double sensitivity = (losses[trial] + kLeastMeasurable) / (error_in_readers + kLeastMeasurable);
    for (PruningStep& step : ranking) step.loss *= sensitivity;
  }
  return rankings;
}

}  // namespace omf
