#pragma once

#include <memory>

#include "quantizer/compression_plan.h"
#include "quantizer/prune/channel_groups.h"
#include "quantizer/sample_uses.h"
#include "support/workers.h"

namespace omf {

/// Removes whole channels from an optimized float graph, without training; see docs/compression.md. What it learns
/// from the samples serves any number of shares.
class Pruner {
 public:
  /// `graph` and `workers` must outlive this.
  Pruner(const Graph& graph, const SampleSet& calibration, const Workers& workers);
  ~Pruner();

  /// The most of the multiply-accumulates that can be removed.
  double largest_share();
  /// The channels to keep for removing at least that share. Throws if it is above the largest.
  KeptChannels choose(double share);

  /// The smaller graph, with its layers refitted. Throws if `kept` does not describe this graph.
  Graph prune(const KeptChannels& kept) const;

 private:
  struct Study;  ///< Keeps Eigen out of this header.

  void rank();

  const Graph& graph_;
  const Workers& workers_;
  SampleSplit samples_;
  ChannelGroups groups_;
  std::unique_ptr<Study> study_;
};

/// Prunes the same model at another input shape, and gives it the weights of `pruned`.
Graph prune_alike(const Graph& graph, const KeptChannels& kept, const Graph& pruned);

}  // namespace omf
