#include "quantizer/packing/bit_search.h"

#include <algorithm>
#include <optional>

#include "format/packed_operands.h"
#include "quantizer/fitting/weight_trials.h"
#include "quantizer/packing/group_rounding.h"

namespace omf {
namespace {

/// Per candidate, the loss when it alone is in PackedFormat::int4().
std::vector<double> int4_losses(const Graph& graph, const std::vector<PackableWeights>& candidates,
                                const FittingSamples& samples, const Workers& workers) {
  if (samples.empty()) return std::vector(candidates.size(), 1.0);
  std::vector<WeightTrial> trials;
  trials.reserve(candidates.size());
  for (const PackableWeights& weights : candidates) {
    const auto apply = [&weights](Graph& changed) {
      const Tensor rounded = GroupedLevels(weights.values, PackedFormat::int4()).packed();
      for (const size_t reader : weights.readers) {
        Node& node = changed.nodes[reader];
        set_constant(changed, node, packable_operand(node.op).value(), rounded);
      }
    };
    trials.push_back({.first_node = weights.readers.front(), .apply = apply});
  }
  return weight_trial_losses(graph, trials, samples, workers);
}

/// Taking one tensor to its next coarser format.
struct Repacking {
  const PackableWeights* weights;
  PackedFormat format;
  int64_t bytes_saved;
  double loss_per_byte;
};

std::optional<Repacking> next_repacking(const Graph& graph, const Packing& packing, const PackableWeights& weights,
                                        double int4_loss) {
  // The range of 128 bell-shaped weights is about a quarter wider than that of 32, and the loss grows with its square.
  constexpr double kExtraLossOfCoarseGroups = 0.55;
  const Shape& shape = weights.values.shape();
  const auto present = packing.find(graph.nodes[weights.readers.front()].name);
  const bool is_packed = present != packing.end();
  const bool has_four_bits = is_packed && present->second.format.bits == PackedFormat::int4().bits;
  const PackedFormat format = has_four_bits ? PackedFormat::coarse_int4() : PackedFormat::int4();
  const int64_t present_bytes = is_packed ? packed_type(shape, present->second.format).bytes() : product(shape);
  const int64_t saved = present_bytes - packed_type(shape, format).bytes();
  if (saved <= 0) return std::nullopt;
  const double loss = has_four_bits ? kExtraLossOfCoarseGroups * int4_loss : int4_loss;
  return Repacking{
      .weights = &weights, .format = format, .bytes_saved = saved, .loss_per_byte = loss / static_cast<double>(saved)};
}

/// Saves about `bytes`. False if nothing could be saved at all.
bool coarsen(const Graph& graph, Packing& packing, const std::vector<PackableWeights>& candidates,
             const std::vector<double>& losses, int64_t bytes) {
  int64_t saved = 0;
  while (saved < bytes) {
    std::optional<Repacking> cheapest;
    for (size_t index = 0; index < candidates.size(); ++index) {
      const std::optional<Repacking> next = next_repacking(graph, packing, candidates[index], losses[index]);
      if (next && (!cheapest || next->loss_per_byte < cheapest->loss_per_byte)) cheapest = next;
    }
    if (!cheapest) break;
    set_format(packing, graph, *cheapest->weights, cheapest->format);
    saved += cheapest->bytes_saved;
  }
  return saved > 0;
}

}  // namespace

void pack_to_fit(const Graph& graph, Packing& packing, const std::vector<PackableWeights>& candidates,
                 const ExcessBytes& excess_bytes, const FittingSamples& samples, const Workers& workers) {
  std::vector<double> losses;  // Measured only if the model is too large.
  // How well weights compress is only known once the file is written, so this may take a few rounds.
  const auto shrink = [&] {
    bool has_changed = false;
    while (true) {
      round_packing(graph, packing, workers);
      const int64_t excess = excess_bytes(packing);
      if (excess <= 0) return has_changed;
      if (losses.empty()) losses = int4_losses(graph, candidates, samples, workers);
      if (!coarsen(graph, packing, candidates, losses, excess)) return has_changed;
      has_changed = true;
    }
  };
  // Nearest levels are enough to find the formats. Fitted ones may compress a little worse, so they are checked again.
  shrink();
  do {
    fit_packing(graph, packing, samples, workers);
  } while (shrink());
}

}  // namespace omf
