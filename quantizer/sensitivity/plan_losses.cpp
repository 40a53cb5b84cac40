#include "quantizer/sensitivity/plan_losses.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "quantizer/sensitivity/range_search.h"

namespace omf {
namespace {

/// The predictions for one layer. They are in the units of the graph before equalization, as the profile is.
class LayerLosses {
 public:
  LayerLosses(const Graph& original, const Node& layer, const std::string& input, const LayerSensitivity& sensitivity,
              const QuantPlan& plan)
      : graph_(original), layer_(layer), sensitivity_(sensitivity), gains_(original.geometry(layer).in_channels) {
    for (size_t channel = 0; channel < gains_.size(); ++channel) gains_[channel] = plan.gains.factor(input, channel);
    if (const std::optional<Smoothing>& smoothing = plan.layers.at(layer.name).per_token) {
      std::ranges::transform(gains_, smoothing->gain, gains_.begin(), std::multiplies());
    }
  }

  /// Per unit of squared error in its equalized input.
  double input_sensitivity() const {
    double total = 0;
    for (size_t channel = 0; channel < sensitivity_.of_input.size(); ++channel) {
      total += sensitivity_.of_input[channel] / std::pow(gains_[channel], 2);
    }
    return total;
  }

  /// The error of each weight is multiplied by what its input varies by. Bias correction takes care of the mean.
  double of_weights(const LayerPlan& plan, const TensorStats& input) const {
    // What compensated rounding usually leaves.
    constexpr double kShareLeft = 0.5;
    const LayerGeometry geometry = graph_.geometry(layer_);
    if (input.channels() != gains_.size() || std::ssize(sensitivity_.of_sums) != geometry.out_channels) return 0;
    std::vector<double> energies(geometry.groups);
    for (size_t channel = 0; channel < gains_.size(); ++channel) {
      energies[channel / geometry.group_inputs()] += input.variance(channel) * std::pow(gains_[channel], 2);
    }
    std::vector<float> peaks = peak_weights(geometry);
    if (plan.per_tensor_weights) std::ranges::fill(peaks, std::ranges::max(peaks));
    double total = 0;
    for (int64_t channel = 0; channel < geometry.out_channels; ++channel) {
      total += sensitivity_.of_sums[channel] * energies[channel / geometry.group_outputs()] *
               rounding_noise(peaks[channel] / plan.precision.weights.top_level());
    }
    return kShareLeft * total * static_cast<double>(geometry.taps());
  }

 private:
  /// Per output channel, once the weights undo the gains.
  std::vector<float> peak_weights(const LayerGeometry& geometry) const {
    const Tensor weights = graph_.constant(layer_.inputs[Layer::kWeights])->decoded();
    const int64_t inputs = geometry.group_inputs();
    std::vector<float> peaks(geometry.out_channels);
    for (int64_t row = 0; row < geometry.out_channels * geometry.taps(); ++row) {
      const int64_t channel = row / geometry.taps();
      const float* weight = weights.data<float>() + row * inputs;
      const float* gain = gains_.data() + channel / geometry.group_outputs() * inputs;
      for (int64_t index = 0; index < inputs; ++index) {
        peaks[channel] = std::max(peaks[channel], std::fabs(weight[index] / gain[index]));
      }
    }
    return peaks;
  }

  const Graph& graph_;
  const Node& layer_;
  const LayerSensitivity& sensitivity_;
  std::vector<float> gains_;  ///< Per input channel.
};

double finite_or_zero(double loss) { return std::isfinite(loss) ? loss : 0; }

}  // namespace

double PlanLosses::total() const {
  double sum = 0;
  for (const auto& [layer, loss] : of_layers) sum += loss;
  for (const auto& [group, loss] : of_other_readers) sum += loss;
  return sum;
}

void PlanLosses::add_scaled(const PlanLosses& other, double amount) {
  const double factor = finite_or_zero(amount / other.total());
  for (const auto& [layer, loss] : other.of_layers) of_layers[layer] += factor * loss;
  for (const auto& [group, loss] : other.of_other_readers) of_other_readers[group] += factor * loss;
}

PlanLosses predict_losses(const Graph& original, const SensitivityProfile& profile, const Analysis& analysis,
                          const QuantPlan& plan) {
  PlanLosses losses;
  std::map<std::string, double> input_sensitivities;
  const std::vector<std::string> original_names = tensor_names(original);
  for (const Node& node : original.nodes) {
    if (!node.is_layer() || plan.multiplies_in_float(node)) continue;
    double& loss = losses.of_layers[node.name];
    const auto sensitivity = profile.layers.find(node.name);
    if (sensitivity == profile.layers.end()) continue;
    const std::string& input = original_names[node.inputs[Layer::kInput]];
    const LayerLosses layer(original, node, input, sensitivity->second, plan);
    loss = finite_or_zero(layer.of_weights(plan.layers.at(node.name), analysis.original_statistics().at(input)));
    if (const std::optional<Smoothing>& smoothing = plan.layers.at(node.name).per_token) {
      loss += finite_or_zero(layer.input_sensitivity() * smoothing->input_noise);
    } else {
      input_sensitivities[node.name] = layer.input_sensitivity();
    }
  }

  // A group's loss is shared out among its readers by how sensitive each is.
  const std::vector<std::string> names = tensor_names(analysis.graph());
  for (size_t index = 0; index < analysis.groups().size(); ++index) {
    const QuantizationGroup& group = analysis.groups()[index];
    if (!group.needs_range()) continue;
    const std::vector<ScaledChannel> channels =
        channels_of(group, names, profile, plan.gains).value_or(std::vector<ScaledChannel>());
    double sensitivity = 0;
    for (const ScaledChannel& channel : channels) sensitivity += channel.loss->sensitivity / std::pow(channel.gain, 2);
    const double loss = finite_or_zero(predicted_loss(channels, plan.tensors.at(group.tensors.front()).range));
    double share_left = 1;
    for (const std::string& layer : group.direct_layers) {
      if (!input_sensitivities.contains(layer)) continue;
      const double share = std::min(1.0, finite_or_zero(input_sensitivities.at(layer) / sensitivity));
      losses.of_layers.at(layer) += share * loss;
      share_left -= share;
    }
    if (group.has_other_readers && is_quantized_by_producers(plan, group)) {
      losses.of_other_readers[index] = std::max(0.0, share_left) * loss;
    }
  }
  return losses;
}

double predict_rounding_loss(const SensitivityProfile& profile, const Analysis& analysis, const QuantPlan& plan) {
  return least_rounding_loss(profile, analysis, plan, /*narrower=*/{});
}

double least_rounding_loss(const SensitivityProfile& profile, const Analysis& analysis, const QuantPlan& plan,
                           const Statistics& narrower) {
  const std::vector<std::string> names = tensor_names(analysis.graph());
  double total = 0;
  for (const QuantizationGroup& group : analysis.groups()) {
    if (!group.needs_range()) continue;
    const Range range = plan.tensors.at(group.tensors.front()).range;
    for (const ValueId id : group.sources) {
      const std::string& name = names[id];
      if (!profile.tensors.contains(name)) continue;
      const TensorLoss& tensor = profile.tensors.at(name);
      for (size_t index = 0; index < tensor.size(); ++index) {
        const ScaledChannel channel{.loss = &tensor[index], .gain = plan.gains.factor(name, index)};
        double step = step_of_width(channel.covered_by(range).width());
        if (narrower.contains(name)) step *= narrower.at(name).range(index).width() / tensor[index].observed().width();
        total += finite_or_zero(tensor[index].rounding_sensitivity * rounding_noise(step));
      }
    }
  }
  return total;
}

}  // namespace omf
