#include "quantizer/prune/pruner.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "quantizer/fitting/weight_trials.h"
#include "quantizer/prune/allocation.h"
#include "quantizer/prune/refit.h"
#include "quantizer/prune/remove_channels.h"
#include "quantizer/prune/substitution.h"

namespace omf {
namespace {

ChannelSelection selection_of(const ChannelGroups& groups, const KeptChannels& kept) {
  ChannelSelection selection = groups.all_channels();
  for (const auto& [name, channels] : kept) {
    const auto group = std::ranges::find(groups.groups, name, &ChannelGroup::name);
    require(group != groups.groups.end(), "the channels of '", name, "' cannot be pruned");
    const bool ascends = std::ranges::adjacent_find(channels, std::greater_equal()) == channels.end();
    require(!channels.empty() && ascends && channels.front() >= 0 && channels.back() < group->channels,
            "the kept channels of '", name, "' must be one or more ascending numbers below ", group->channels);
    selection[group - groups.groups.begin()] = channels;
  }
  return selection;
}

}  // namespace

struct Pruner::Study {
  ChannelSubstitution substitution;
  // Only choosing needs these.
  std::optional<std::vector<ChannelRanking>> rankings;
  std::vector<ChannelCut> cuts;
};

Pruner::Pruner(const Graph& graph, const SampleSet& calibration, const Workers& workers)
    : graph_(graph), workers_(workers), samples_(split_samples(calibration)), groups_(ChannelGroups::of(graph)) {
  // Each is a run of the model, and even the last layers of a classifier get enough rows from this many.
  constexpr size_t kMostSamples = 512;
  samples_.fitting = samples_.fitting.spread(kMostSamples);
  study_ = std::make_unique<Study>(Study{.substitution = {graph, groups_, samples_.fitting, workers}});
}

Pruner::~Pruner() = default;

void Pruner::rank() {
  if (study_->rankings) return;
  // A trial on the samples that the statistics come from would flatter the widest groups.
  const SampleSet trial_samples = samples_.held_back.empty() ? SampleSet(samples_.fitting) : samples_.held_back;
  study_->rankings = rank_channels(graph_, groups_, study_->substitution, trial_samples, workers_);
  study_->cuts = order_cuts(graph_, groups_, *study_->rankings);
}

double Pruner::largest_share() {
  rank();
  return study_->cuts.empty() ? 0 : study_->cuts.back().removed_share;
}

KeptChannels Pruner::choose(double share) {
  const double largest = largest_share();
  require(share <= largest, "pruning can remove at most ", static_cast<int>(std::floor(100 * largest)),
          "% of this model's multiply-accumulates; lower --prune. Only channels that go from one dense layer to "
          "another can be removed, and a quarter of those stay");
  std::vector<size_t> steps(groups_.groups.size());
  double removed = 0;
  for (const ChannelCut& cut : study_->cuts) {
    if (removed >= share) break;
    ++steps[cut.group];
    removed = cut.removed_share;
  }
  KeptChannels kept;
  for (size_t index = 0; index < steps.size(); ++index) {
    const ChannelGroup& group = groups_.groups[index];
    if (steps[index] > 0) kept[group.name] = channels_after(group, (*study_->rankings)[index], steps[index]);
  }
  return kept;
}

Graph Pruner::prune(const KeptChannels& kept) const {
  const ChannelSelection selection = selection_of(groups_, kept);
  Graph substituted = graph_;
  for (size_t index = 0; index < selection.size(); ++index) {
    const ChannelGroup& group = groups_.groups[index];
    if (study_->substitution.knows(group)) study_->substitution.substitute(substituted, group, selection[index]);
  }
  Graph pruned = remove_channels(substituted, groups_, selection);
  refit_layers(pruned, graph_, groups_, selection, samples_.fitting, workers_);
  pruned.remove_dead_nodes();
  return pruned;
}

Graph prune_alike(const Graph& graph, const KeptChannels& kept, const Graph& pruned) {
  const ChannelGroups groups = ChannelGroups::of(graph);
  Graph smaller = remove_channels(graph, groups, selection_of(groups, kept));
  for (Node& node : smaller.nodes) {
    if (!is_dense_layer(smaller, node)) continue;
    const auto twin = std::ranges::find(pruned.nodes, node.name, &Node::name);
    require(twin != pruned.nodes.end() && twin->is_layer(), "layer '", node.name, "' exists only at this shape");
    for (const size_t operand : {Layer::kWeights, Layer::kBias}) {
      const Tensor& fitted = *pruned.constant(twin->inputs[operand]);
      const Shape shape = smaller.shape(node.inputs[operand]);
      require(product(shape) == fitted.elements(), "layer '", node.name, "' has other weights at this shape");
      set_constant(smaller, node, operand, fitted.reshaped(shape));
    }
  }
  smaller.remove_dead_nodes();
  return smaller;
}

}  // namespace omf
