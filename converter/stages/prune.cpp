#include "converter/stages/prune.h"

#include <cmath>

#include "quantizer/prune/pruner.h"
#include "quantizer/quantize.h"

namespace omf {
namespace {

PrunedModel with_channels(const KeptChannels& kept, const Pruner& pruner, const PreparedModel& whole,
                          const OpenedSamples& samples) {
  PrunedModel pruned{
      .model = whole,
      .kept = kept,
      .used_reported_samples = samples.origin == SampleOrigin::kCalibration || samples.evaluation_repeats_calibration};
  const Graph fitted = pruner.prune(kept);
  for (size_t index = 0; index < whole.shapes.size(); ++index) {
    pruned.model.shapes[index].graph =
        index == samples.calibrated_shape() ? fitted : with_context(cat("pruning input shape ", index), [&] {
          return prune_alike(whole.shapes[index].graph, kept, fitted);
        });
  }
  return pruned;
}

/// Bisects the share. If no pruned model passes, it gives the whole one, which the gates then judge as usual.
PrunedModel prune_as_far_as_allowed(Pruner& pruner, const PreparedModel& whole, const OpenedSamples& samples,
                                    const PassesGates& passes_gates, const Host& host) {
  // Each round is a whole conversion. These find the share to within 3% of the compute.
  constexpr int kRounds = 5;
  PrunedModel best{.model = whole};
  double passing = 0;
  double failing = pruner.largest_share();
  for (int round = 0; round < kRounds && failing > 0; ++round) {
    const double share = (passing + failing) / 2;
    PrunedModel candidate = with_channels(pruner.choose(share), pruner, whole, samples);
    const bool passes = passes_gates(candidate);
    host.notice(cat("pruning ", std::lround(100 * share), "% ", passes ? "passes" : "misses", " the gates"));
    (passes ? passing : failing) = share;
    if (passes) best = std::move(candidate);
  }
  best.used_reported_samples = true;
  return best;
}

}  // namespace

PrunedModel prune_model(const ConvertOptions& options, const PreparedModel& model, const OpenedSamples& samples,
                        const std::optional<QuantPlan>& saved, const PassesGates& passes_gates, const Host& host) {
  const bool repeats_pruning = saved && !saved->compression.kept_channels.empty();
  if (!options.prune.is_wanted() && !repeats_pruning) return {.model = model};

  const Graph& graph = model.shapes[samples.calibrated_shape()].graph;
  const SampleSet& calibration = samples.shapes[samples.calibrated_shape()].calibration;
  require(!model.shapes.front().ranged, "a pruned model cannot have a range of lengths; list sizes: --dim NAME=A,B,C");
  require(!is_quantized(graph), "--prune needs a float model, and this one is already quantized");
  require(!calibration.empty(), "the layers of a pruned model are fitted to samples; give --calib");
  Pruner pruner(graph, calibration, host.workers);
  if (repeats_pruning) {
    return with_context(options.quant_params,
                        [&] { return with_channels(saved->compression.kept_channels, pruner, model, samples); });
  }
  if (options.prune.as_far_as_gates_allow) return prune_as_far_as_allowed(pruner, model, samples, passes_gates, host);
  return with_channels(pruner.choose(options.prune.share), pruner, model, samples);
}

std::optional<PruningReport> report_on_pruning(const PreparedModel& whole, const PrunedModel& pruned) {
  if (pruned.kept.empty()) return std::nullopt;
  const Graph& before = whole.shapes.front().graph;
  const Graph& after = pruned.model.shapes.front().graph;
  PruningReport report;
  for (const Node& node : before.nodes) {
    report.multiply_accumulates_before += before.multiply_accumulates(node);
    if (const auto kept = pruned.kept.find(node.name); kept != pruned.kept.end()) {
      report.channels_removed += before.type(node.output()).channels() - std::ssize(kept->second);
    }
  }
  int64_t left = 0;
  for (const Node& node : after.nodes) left += after.multiply_accumulates(node);
  report.share = 1 - static_cast<double>(left) / static_cast<double>(report.multiply_accumulates_before);
  return report;
}

}  // namespace omf
