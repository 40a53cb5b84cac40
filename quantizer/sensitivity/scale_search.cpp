#include "quantizer/sensitivity/scale_search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "calibration/statistics/range_rules.h"
#include "quantizer/channel_classes.h"
#include "quantizer/epsilons.h"
#include "quantizer/gains.h"
#include "quantizer/offsets.h"
#include "quantizer/sensitivity/range_search.h"

namespace omf {
namespace {

/// The range of a width whose zero lies at this share of it.
Range with_zero_at(float share, float width) { return {.low = -share * width, .high = (1 - share) * width}; }

/// What one channel would choose if it had a scale of its own.
struct OwnRange {
  Range range;
  double loss = 0;
  bool is_negated = false;  ///< The range is then that of its values times -1.
};

/// What a group's channels can do about not lying alike around zero.
enum class Alignment : uint8_t {
  kNone,
  kSigns,    ///< Those that reach further on the wrong side are negated.
  kOffsets,  ///< Each is moved to where it fits best.
};

OwnRange own_range_with_zero_at(const ChannelLoss& channel, float share) {
  const Range observed = channel.observed().with_zero();
  const float width =
      lowest_around(2 * observed.width(), [&](float w) { return channel.with_range(with_zero_at(share, w)); });
  const Range range = with_zero_at(share, width);
  return {.range = range, .loss = channel.with_range(range)};
}

/// The better of that and the same for its negation.
OwnRange own_range_either_way(const ChannelLoss& channel, float share) {
  const OwnRange as_it_is = own_range_with_zero_at(channel, share);
  OwnRange negated = own_range_with_zero_at(channel.negated(), share);
  negated.is_negated = true;
  return negated.loss < as_it_is.loss ? negated : as_it_is;
}

/// The same with a zero point of its own too.
Range own_range_anywhere(const ChannelLoss& channel) {
  Range best = channel.observed();
  const float mean = channel.mean;
  best.high = mean + lowest_around(channel.above.farthest, [&](float distance) {
                return channel.with_range({.low = best.low, .high = mean + distance});
              });
  best.low = mean - lowest_around(channel.below.farthest, [&](float distance) {
               return channel.with_range({.low = mean - distance, .high = best.high});
             });
  return best;
}

/// The search for one quantization group: its range, and what each gain would cost each of its channels.
class GroupScales {
 public:
  GroupScales(std::vector<ScaledChannel> channels, const Range& observed, Alignment alignment, bool mixes_channels)
      : channels_(std::move(channels)),
        alignment_(alignment),
        mixes_channels_(mixes_channels),
        own_(channels_.size()),
        signs_(channels_.size(), 1) {
    const float zero_share = has_offsets() ? find_ranges_anywhere() : find_ranges_with_common_zero(observed);
    const float widest = std::ranges::max(own_, {}, &Range::width).width();
    range_ = with_zero_at(zero_share, widest > 0 ? widest : observed.width());
  }

  /// From rounding, if each channel has its own range, but none a narrower one than this.
  double rounding_loss(float least_width = 0) const {
    double total = 0;
    for (size_t index = 0; index < size(); ++index) {
      const double step = step_of_width(std::max(own_[index].width(), least_width));
      total += channels_[index].loss->rounding_sensitivity * rounding_noise(step);
    }
    return total;
  }

  /// A channel that was quiet on the samples may not be so on other inputs, such as pictures of another class, and
  /// nothing in its own values tells. So the narrowest channels are widened as far as this much loss allows.
  void insure_quiet_channels(double premium) {
    // Halving this often finds the width to within a few percent.
    constexpr int kBisections = 9;
    const double allowed = rounding_loss() + premium;
    least_width_ = range_.width() / kLargestGain;
    float too_wide = range_.width();
    for (int round = 0; round < kBisections; ++round) {
      const float middle = std::sqrt(least_width_) * std::sqrt(too_wide);
      float& moved = rounding_loss(middle) <= allowed ? least_width_ : too_wide;
      moved = middle;
    }
    if (mixes_channels_) predict_weight_noise();
  }

  size_t size() const { return channels_.size(); }
  float largest_gain() const { return range_.width() / least_width_; }
  void set_gain(size_t channel, float gain) { channels_[channel].gain = gain; }

  double loss_with_gain(size_t index, float gain) const {
    const ChannelLoss& channel = *channels_[index].loss;
    const Range covered = covered_with_gain(index, gain);
    const double squared_step = std::pow(step_of_width(covered.width()), 2);
    return channel.with_range(covered) + loss_per_coarseness_ * channel.sensitivity * squared_step +
           loss_per_fineness_ * channel.variance / squared_step;
  }

  /// For a group whose channels have had to compromise with those of others.
  void fit_range_to_gains() {
    const auto loss_with_factor = [&](float factor) {
      double total = 0;
      for (size_t index = 0; index < size(); ++index) {
        total += channels_[index].loss->with_range(covered_with_gain(index, channels_[index].gain / factor));
      }
      return total;
    };
    const float factor = lowest_around(1, loss_with_factor);
    range_ = {.low = range_.low * factor, .high = range_.high * factor};
  }

  /// Per channel, 1 or -1. The gains above are without it.
  const std::vector<float>& signs() const { return signs_; }

  /// Empty if the group has none.
  std::vector<float> offsets() const {
    std::vector<float> result;
    for (size_t index = 0; has_offsets() && index < size(); ++index) {
      const float gain = channels_[index].gain;
      result.push_back(range_.low - gain * covered_with_gain(index, gain).low);
    }
    return result;
  }

 private:
  bool has_offsets() const { return alignment_ == Alignment::kOffsets; }

  /// Both give the share of the group's range that should lie below zero.
  float find_ranges_with_common_zero(const Range& observed) {
    std::vector<float> shares{0.02F, 0.04F, 0.08F, 0.15F, 0.25F, 0.4F, 0.5F, 0.6F, 0.75F, 0.9F};
    if (observed.low == 0) shares = {0};
    if (observed.high == 0) shares = {1};
    // With signs, a share above a half is the same as the one that lies as far below it.
    const bool has_signs = alignment_ == Alignment::kSigns;
    if (has_signs) shares = {0.02F, 0.08F, 0.15F, 0.22F, 0.29F, 0.36F, 0.43F, 0.5F};
    const auto own_range = has_signs ? own_range_either_way : own_range_with_zero_at;
    double least_loss = HUGE_VAL;
    float best_share = shares.front();
    for (const float share : shares) {
      std::vector<OwnRange> ranges;
      double loss = 0;
      for (const ScaledChannel& channel : channels_) loss += ranges.emplace_back(own_range(*channel.loss, share)).loss;
      if (loss >= least_loss) continue;
      least_loss = loss;
      best_share = share;
      for (size_t index = 0; index < size(); ++index) {
        own_[index] = ranges[index].range;
        signs_[index] = ranges[index].is_negated ? -1 : 1;
      }
    }
    return best_share;
  }

  float find_ranges_anywhere() {
    // The offsets are smallest, and so the least is lost in FP16, if zero stays about where the channels have it.
    float shares = 0;
    for (size_t index = 0; index < size(); ++index) {
      own_[index] = own_range_anywhere(*channels_[index].loss);
      if (own_[index].width() > 0) shares += std::clamp(-own_[index].low / own_[index].width(), 0.0F, 1.0F);
    }
    return shares / static_cast<float>(size());
  }

  /// A layer that sums over channels has one weight scale for them all. A channel with coarse steps has large weights,
  /// which make that scale coarse, and one with fine steps has large levels, which multiply the weights' errors. So the
  /// loss from the weights is about the product of two sums, and this finds its slope in each.
  void predict_weight_noise() {
    // The largest weight of a channel is about four times the usual one.
    constexpr double kWeightNoise = 4 * 4 / (127.0 * 127.0) * rounding_noise(1);
    double coarseness = 0;
    double fineness = 0;
    for (size_t index = 0; index < size(); ++index) {
      const double squared_step = std::pow(step_of_width(std::max(own_[index].width(), least_width_)), 2);
      coarseness += channels_[index].loss->sensitivity * squared_step;
      fineness += channels_[index].loss->variance / squared_step;
    }
    loss_per_coarseness_ = kWeightNoise * fineness / static_cast<double>(size());
    loss_per_fineness_ = kWeightNoise * coarseness / static_cast<double>(size());
  }

  /// The channel's own values that the group's range would cover.
  Range covered_with_gain(size_t index, float gain) const {
    if (!has_offsets()) return ScaledChannel{.gain = signs_[index] * gain}.covered_by(range_);
    // Width beyond its own choice goes to each end by the length of that end's tail.
    const ChannelLoss& channel = *channels_[index].loss;
    const float below = channel.below.tail * channel.below.farthest;
    const float above = channel.above.tail * channel.above.farthest;
    const float share_below = below + above > 0 ? below / (below + above) : 0.5F;
    const float width = range_.width() / gain;
    const float low = own_[index].low - share_below * (width - own_[index].width());
    return {.low = low, .high = low + width};
  }

  std::vector<ScaledChannel> channels_;
  Alignment alignment_;
  bool mixes_channels_;     ///< Whether a layer that reads it sums over several of them.
  std::vector<Range> own_;  ///< Per channel.
  std::vector<float> signs_;
  Range range_;
  float least_width_ = 0;
  double loss_per_coarseness_ = 0, loss_per_fineness_ = 0;
};

/// Channels that are tied into one class share a gain, and those of one group share a range. This finds each in turn.
class ScaleSearch {
 public:
  ScaleSearch(const Graph& graph, const Statistics& statistics, const Soc& soc, const Workers& workers)
      : graph_(graph),
        statistics_(statistics),
        soc_(soc),
        workers_(workers),
        names_(tensor_names(graph)),
        classes_(graph),
        members_(classes_.count()),
        gains_(classes_.count(), 1) {}

  ChannelGains run(const SensitivityProfile& profile) && {
    // The second round already changes little.
    constexpr int kRounds = 3;
    add_groups(profile);
    insure_quiet_channels(profile.share_for_room);
    const Gains limits = gain_limits();
    for (int round = 0; round < kRounds; ++round) {
      if (round > 0) {
        workers_.for_each("", scales_.size(), [&](size_t group, int) { scales_[group]->fit_range_to_gains(); });
      }
      workers_.for_each("", members_.size(), [&](size_t index, int) { fit_gain(index, limits[index]); });
    }

    ChannelGains result{.factors = gains_by_name(graph_, classes_, gains_)};
    const OffsetRoutes routes(graph_);
    for (size_t group = 0; group < groups_.size(); ++group) {
      add_signs(group, result.factors);
      const std::vector<float> offsets = scales_[group]->offsets();
      if (offsets.empty()) continue;
      for (const ValueId id : routes.holders(groups_[group].sources.front())) result.offsets[names_[id]] = offsets;
    }
    return result;
  }

 private:
  struct Member {
    size_t group, channel;
  };

  void add_groups(const SensitivityProfile& profile) {
    std::map<std::string, const Node*> nodes;
    for (const Node& node : graph_.nodes) nodes[node.name] = &node;
    groups_ = find_groups(graph_, statistics_, Sharing::kWhereverPossible);
    std::erase_if(groups_, [](const QuantizationGroup& group) {
      return !group.needs_range() || !std::isnormal(group.observed.width());
    });

    const OffsetRoutes routes(graph_);
    const std::vector<bool> can_be_negated = values_that_can_be_negated(graph_);
    const EpsilonPaths epsilons = find_epsilon_paths(graph_);
    const auto is_exact = [&](const std::string& layer) { return epsilons.exact_biases.contains(layer); };
    const auto mixes_channels = [&](const std::string& layer) {
      return graph_.geometry(*nodes.at(layer)).group_inputs() > 1;
    };
    scales_.resize(groups_.size());
    workers_.for_each("choosing scales", groups_.size(), [&](size_t index, int /*thread*/) {
      const QuantizationGroup& group = groups_[index];
      const std::string& source = names_[group.sources.front()];
      // Behind a Relu, zero is the low end of every channel already.
      const bool has_offsets = group.sources.size() == 1 && !routes.holders(group.sources.front()).empty() &&
                               group.observed.low != 0 && can_shift_result(*nodes.at(source), soc_) &&
                               !is_exact(source) && std::ranges::none_of(group.direct_layers, is_exact);
      const bool has_signs = group.sources.size() == 1 && can_be_negated[group.sources.front()] &&
                             group.observed.low < 0 && group.observed.high > 0 && !is_exact(source);
      Alignment alignment = has_signs ? Alignment::kSigns : Alignment::kNone;
      if (has_offsets) alignment = Alignment::kOffsets;
      scales_[index].emplace(channels_of(group, names_, profile, {}).value(), group.observed, alignment,
                             std::ranges::any_of(group.direct_layers, mixes_channels));
    });

    for (size_t group = 0; group < groups_.size(); ++group) {
      size_t channel = 0;
      for (const ValueId id : groups_[group].sources) {
        for (int64_t own = 0; own < std::ssize(profile.tensors.at(names_[id])); ++own) {
          members_[classes_.of(id, own)].push_back({.group = group, .channel = channel++});
        }
      }
    }
  }

  void add_signs(size_t group, PerChannel& factors) const {
    const std::vector<float>& signs = scales_[group]->signs();
    if (are_all_one(signs)) return;
    Gains& gains = factors[names_[groups_[group].sources.front()]];
    gains.resize(signs.size(), 1);
    std::ranges::transform(gains, signs, gains.begin(), std::multiplies());
  }

  /// Every group may spend the same. Most matter so little that this buys them a lot of room, and the sensitive ones
  /// keep nearly all their precision.
  void insure_quiet_channels(double share_of_loss) {
    double total = 0;
    for (const auto& group : scales_) total += group->rounding_loss();
    for (auto& group : scales_)
      group->insure_quiet_channels(share_of_loss * total / static_cast<double>(scales_.size()));
  }

  /// Per class, the largest gain that all its tensors can take, quantized or not.
  Gains gain_limits() {
    // Placement has seen each tensor's own peak. Up to this size, any value has ample room in FP16 too.
    constexpr float kSafeMagnitude = 1024;
    Gains limits(classes_.count(), kLargestGain);
    limits[ChannelClasses::kFixed] = 1;
    for (const Node& node : graph_.nodes) {
      const auto found = statistics_.find(node.name);
      if (found == statistics_.end()) continue;
      const TensorStats& stats = found->second;
      const float room = std::max(stats.range().magnitude(), kSafeMagnitude);
      const bool is_scalable = can_scale_result(node, soc_) && stats.finite;
      for (size_t channel = 0; channel < stats.channels(); ++channel) {
        float& limit = limits[classes_.of(node.output(), static_cast<int64_t>(channel))];
        const float magnitude = stats.range(channel).magnitude();
        if (!is_scalable) limit = 1;
        if (magnitude > 0) limit = std::min(limit, room / magnitude);
      }
    }
    return limits;
  }

  void fit_gain(size_t index, float limit) {
    const std::vector<Member>& members = members_[index];
    // The group that needs the channel most decides. The others matter less, and can afford wider ranges.
    float insured = 1;
    for (const Member& member : members) insured = std::max(insured, scales_[member.group]->largest_gain());
    limit = std::min(limit, insured);
    if (!(limit > 1)) return;
    const float best = lowest_between(1, limit, [&](float gain) {
      double total = 0;
      for (const Member& member : members) total += scales_[member.group]->loss_with_gain(member.channel, gain);
      return total;
    });
    gains_[index] = on_gain_grid(best);
    for (const Member& member : members) scales_[member.group]->set_gain(member.channel, gains_[index]);
  }

  const Graph& graph_;
  const Statistics& statistics_;
  const Soc& soc_;
  const Workers& workers_;
  std::vector<std::string> names_;
  ChannelClasses classes_;
  std::vector<QuantizationGroup> groups_;
  std::vector<std::optional<GroupScales>> scales_;  ///< Per group.
  std::vector<std::vector<Member>> members_;        ///< Per class.
  Gains gains_;                                     ///< Per class.
};

}  // namespace

ChannelGains gains_of_least_loss(const Graph& graph, const Statistics& statistics, const SensitivityProfile& profile,
                                 const Soc& soc, const Workers& workers) {
  return ScaleSearch(graph, statistics, soc, workers).run(profile);
}

}  // namespace omf
