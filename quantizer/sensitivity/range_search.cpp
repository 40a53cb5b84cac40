#include "quantizer/sensitivity/range_search.h"

#include <algorithm>

#include "calibration/statistics/range_rules.h"

namespace omf {
namespace {

/// A range that was seen is kept unless another is predicted to be clearly better. An input of 8-bit pixels, for one,
/// loses nothing at all in just that range, which no prediction knows.
Range unless_observed_will_do(const Range& found, const Range& observed, const std::vector<ScaledChannel>& channels) {
  constexpr double kClearlyLessLoss = 0.9;
  const bool is_better = predicted_loss(channels, found) < kClearlyLessLoss * predicted_loss(channels, observed);
  return is_better ? found : observed;
}

/// If several samples end exactly at the end of a whole tensor's range, as pixels do at 255, no channel goes further.
Range within_hard_limits(Range range, const Range& observed, const std::vector<ScaledChannel>& channels) {
  const auto is_scaled = [](const ScaledChannel& channel) { return channel.gain != 1 || channel.offset != 0; };
  if (std::ranges::any_of(channels, is_scaled)) return range;
  constexpr float kRounding = 1e-5F;
  const float slack = kRounding * observed.width();
  for (const ScaledChannel& channel : channels) {
    const ChannelLoss& loss = *channel.loss;
    const Range own = loss.observed();
    if (loss.below.tail == 0 && own.low <= observed.low + slack) range.low = std::max(range.low, observed.low);
    if (loss.above.tail == 0 && own.high >= observed.high - slack) range.high = std::min(range.high, observed.high);
  }
  return range;
}

double rounding_loss_in(const std::vector<ScaledChannel>& channels, const Range& range) {
  double total = 0;
  for (const ScaledChannel& channel : channels) {
    total += channel.loss->rounding_sensitivity * rounding_noise(step_of_width(channel.covered_by(range).width()));
  }
  return total;
}

/// From 0 for an end at which all channels have a hard limit, to 1 for one that differs from sample to sample.
float openness(const std::vector<ScaledChannel>& channels, bool of_high_end) {
  constexpr float kTailOfOpenEnd = 0.05F;
  float total = 0;
  for (const ScaledChannel& channel : channels) total += channel.end(of_high_end).tail;
  return std::min(1.0F, total / static_cast<float>(channels.size()) / kTailOfOpenEnd);
}

/// Widens the open ends of a range until rounding loses `premium` more.
Range insured(const Range& range, const std::vector<ScaledChannel>& channels, double premium) {
  // Inputs that go further still are rare enough, and the prediction itself may be off.
  constexpr double kWidestFactor = 2.5;
  const double loss = rounding_loss_in(channels, range);
  if (!(loss > 0)) return range;
  const auto extra = static_cast<float>(std::min(kWidestFactor, std::sqrt(1 + premium / loss)) - 1);
  const Range wider{.low = range.low * (1 + extra * openness(channels, /*of_high_end=*/false)),
                    .high = range.high * (1 + extra * openness(channels, /*of_high_end=*/true))};
  return std::isfinite(wider.width()) ? wider : range;
}

/// An end at which the channels have a hard limit is not moved beyond that.
Range widened(const Range& range, const Range& observed, const std::vector<ScaledChannel>& channels, float widening) {
  const auto moved = [&](float distance, float seen, bool is_high_end) {
    const float if_open = distance * widening;
    const float if_hard = std::min(if_open, std::max(distance, seen));
    return std::lerp(if_hard, if_open, openness(channels, is_high_end));
  };
  const Range wider{.low = -moved(-range.low, -observed.low, /*is_high_end=*/false),
                    .high = moved(range.high, observed.high, /*is_high_end=*/true)};
  return std::isfinite(wider.width()) ? wider : range;
}

}  // namespace

std::optional<std::vector<ScaledChannel>> channels_of(const QuantizationGroup& group,
                                                      const std::vector<std::string>& names,
                                                      const SensitivityProfile& profile, const ChannelGains& gains) {
  std::vector<ScaledChannel> channels;
  for (const ValueId id : group.sources) {
    const auto tensor = profile.tensors.find(names[id]);
    if (tensor == profile.tensors.end()) return std::nullopt;
    for (size_t index = 0; index < tensor->second.size(); ++index) {
      channels.push_back({.loss = &tensor->second[index],
                          .gain = gains.factor(names[id], index),
                          .offset = gains.offset(names[id], index)});
    }
  }
  return channels;
}

double predicted_loss(const std::vector<ScaledChannel>& channels, const Range& range) {
  double total = 0;
  for (const ScaledChannel& channel : channels) total += channel.loss->with_range(channel.covered_by(range));
  return total;
}

Range range_of_least_loss(const std::vector<ScaledChannel>& channels) {
  // The ends hardly depend on each other.
  constexpr int kRounds = 2;
  Range observed;
  for (const ScaledChannel& channel : channels) observed = observed.merged(channel.observed());
  Range best = observed;
  for (int round = 0; round < kRounds; ++round) {
    best.high = lowest_around(observed.high,
                              [&](float high) { return predicted_loss(channels, {.low = best.low, .high = high}); });
    best.low = -lowest_around(-observed.low,
                              [&](float low) { return predicted_loss(channels, {.low = -low, .high = best.high}); });
  }
  return best;
}

std::vector<Range> choose_ranges(const std::vector<QuantizationGroup>& groups, const std::vector<std::string>& names,
                                 const SensitivityProfile& profile, const ChannelGains& gains, float widening,
                                 const Workers& workers) {
  std::vector<Range> ranges(groups.size());
  std::vector<std::vector<ScaledChannel>> channels(groups.size());
  workers.for_each("choosing ranges", groups.size(), [&](size_t index, int /*thread*/) {
    const QuantizationGroup& group = groups[index];
    ranges[index] = group.observed;
    if (group.needs_range()) channels[index] = channels_of(group, names, profile, gains).value_or(channels[index]);
    if (channels[index].empty()) return;
    const Range found = within_hard_limits(range_of_least_loss(channels[index]), group.observed, channels[index]);
    ranges[index] = unless_observed_will_do(found, group.observed, channels[index]);
  });

  double total = 0;
  double count = 0;
  for (size_t index = 0; index < groups.size(); ++index) {
    total += rounding_loss_in(channels[index], ranges[index]);
    if (!channels[index].empty()) ++count;
  }
  for (size_t index = 0; index < groups.size(); ++index) {
    if (channels[index].empty()) continue;
    const Range wider = insured(ranges[index], channels[index], profile.share_for_room * total / count);
    ranges[index] = within_hard_limits(widened(wider, groups[index].observed, channels[index], widening),
                                       groups[index].observed, channels[index]);
  }
  return ranges;
}

}  // namespace omf
