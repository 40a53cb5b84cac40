#pragma once

#include "calibration/samples/samples.h"
#include "optimizer/graph.h"
#include "support/cache.h"

namespace omf {

/// The cache entry for one pass of a graph over some samples. It is named by what the graph computes, so jobs share it
/// whatever their SoC, range rule or gates. Without a cache it holds nothing.
class CachedPass {
 public:
  /// `question` says what the pass measures.
  CachedPass(const Cache* cache, const Packer& question, const Graph& graph, const SampleSet& samples);

  std::optional<std::string> find() const { return cache_ == nullptr ? std::nullopt : cache_->find(inputs_); }
  void store(const Packer& answer) const;

 private:
  const Cache* cache_;
  const SampleSet& samples_;
  crypto::Digest sample_digest_{};
  std::string inputs_;
};

}  // namespace omf
