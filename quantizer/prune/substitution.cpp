#include "quantizer/prune/substitution.h"

#include <algorithm>
#include <iterator>

#include "calibration/runner.h"
#include "optimizer/builder.h"
#include "quantizer/fitting/patch_rows.h"
#include "quantizer/fitting/weight_trials.h"

namespace omf {
namespace {

std::vector<int64_t> shifted(std::vector<int64_t> channels, int64_t offset) {
  for (int64_t& channel : channels) channel += offset;
  return channels;
}

}  // namespace

ChannelSubstitution::ChannelSubstitution(const Graph& graph, const ChannelGroups& groups, const FittingSamples& samples,
                                         const Workers& workers)
    : graph_(graph), workers_(workers) {
  for (const ChannelGroup& group : groups.groups) {
    for (const GroupReading& reading : group.readings) {
      const ValueId input = graph.nodes[reading.node].inputs[Layer::kInput];
      const int64_t channels = graph.type(input).channels();
      if (channels <= Moments::kMostInputs) moments_.try_emplace(input, channels, workers);
    }
  }
  GraphRunner runner(graph, workers.threads);
  workers.in_order("correlating channels", samples.size(), [&](size_t sample, int thread) {
    std::map<ValueId, RowMatrix> drawn;
    runner.run(samples, sample, thread, [&](ValueId id, const uint8_t* data) {
      if (!moments_.contains(id)) return;
      const TensorType& type = graph.type(id);
      const int64_t channels = type.channels();
      drawn[id] = pixel_rows(as_floats(data, type).data(), channels,
                             draw_pixels(type.elements() / channels, channels, sample, samples.size()));
    });
    return [this, all = std::move(drawn)] {
      for (const auto& [id, rows] : all) moments_.at(id).add(rows);
    };
  });
  for (auto& [id, moments] : moments_) moments.finish();
}

bool ChannelSubstitution::knows(const ChannelGroup& group) const {
  return std::ranges::all_of(group.readings, [&](const GroupReading& reading) {
    const auto found = moments_.find(graph_.nodes[reading.node].inputs[Layer::kInput]);
    return found != moments_.end() && found->second.is_usable();
  });
}

/// The constant part of an estimate can only go into the bias if every pixel of the result sees all taps.
bool ChannelSubstitution::can_use_bias(const Node& reader) const {
  const LayerGeometry geometry = graph_.geometry(reader);
  return !geometry.transposed && !geometry.rows.padded() && !geometry.cols.padded();
}

RowMatrix ChannelSubstitution::covariance(const Node& reader) const {
  // As for the rounding of weights, which rests on the same kind of estimate.
  constexpr float kShrinkage = 0.3F;
  return moments_.at(reader.inputs[Layer::kInput]).damped_covariance(can_use_bias(reader), kShrinkage);
}

void ChannelSubstitution::substitute(Graph& edited, const ChannelGroup& group, const std::vector<int64_t>& kept) const {
  std::vector<int64_t> removed;
  std::ranges::set_difference(iota(group.channels), kept, std::back_inserter(removed));
  if (removed.empty()) return;

  for (const GroupReading& reading : group.readings) {
    const Node& reader = graph_.nodes[reading.node];
    Node& layer = edited.nodes[reading.node];
    const std::vector<int64_t> staying = shifted(kept, reading.first_channel);
    const std::vector<int64_t> leaving = shifted(removed, reading.first_channel);
    const RowMatrix with_staying = columns_of(covariance(reader), staying);
    const RowMatrix estimates = divide(rows_of(with_staying, leaving), rows_of(with_staying, staying), workers_);

    // One row per output channel and tap.
    const Tensor original = *edited.constant(layer.inputs[Layer::kWeights]);
    const RowMatrix weights = matrix_of(original, original.type().channels());
    const RowMatrix made_up = multiply(columns_of(weights, leaving), estimates, workers_);
    RowMatrix changed = weights;
    for (int64_t row = 0; row < changed.rows(); ++row) {
      float* values = changed.row(row).data();
      const float* additions = made_up.data() + row * made_up.cols();
      for (const int64_t channel : staying) values[channel] += *additions++;
      for (const int64_t channel : leaving) values[channel] = 0;
    }
    set_constant(edited, layer, Layer::kWeights, tensor_of(changed, original.shape()));
    if (!can_use_bias(reader)) continue;

    const RowVector mean = moments_.at(reader.inputs[Layer::kInput]).mean();
    std::vector<float> bias = edited.constant(layer.inputs[Layer::kBias])->to_floats();
    const int64_t taps = weights.rows() / std::ssize(bias);
    for (int64_t row = 0; row < weights.rows(); ++row) {
      bias[row / taps] += (weights.row(row) - changed.row(row)).dot(mean);
    }
    set_constant(edited, layer, Layer::kBias, Tensor::of_floats({std::ssize(bias)}, bias));
  }
}

}  // namespace omf
