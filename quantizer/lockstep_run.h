#pragma once

#include <functional>
#include <map>
#include <vector>

#include "calibration/statistics/statistics.h"

namespace omf {

/// Takes several samples through a graph side by side, one node at a time, so that a node can be changed after its
/// inputs have been seen on all of them. It holds the tensors that later nodes still need.
class LockstepRun {
 public:
  /// `graph` and `workers` must outlive this.
  LockstepRun(const Graph& graph, const SampleSet& samples, const Workers& workers);

  /// What one sample takes, at the point where the most tensors are alive.
  static int64_t bytes_per_sample(const Graph& graph);

  size_t sample_count() const { return tensors_.size(); }
  /// A constant, or a value that has been computed and is still needed.
  const Tensor& tensor(size_t sample, ValueId id) const;

  /// The statistics of a node's result, without moving on.
  TensorStats measure(const Node& node);
  /// Computes the next node of the graph.
  void advance(const Node& node);

 private:
  using ResultSink = std::function<void(size_t sample, ValueId id, const uint8_t* data)>;

  void run(const Node& node, const ResultSink& sink);

  const Graph& graph_;
  const Workers& workers_;
  std::vector<int> uses_left_;                      ///< Per value.
  std::vector<std::map<ValueId, Tensor>> tensors_;  ///< Per sample.
};

}  // namespace omf
