#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "calibration/samples/samples.h"
#include "optimizer/graph.h"

namespace omf {

/// The cache entry for one pass of a graph over some samples. It is named by what the graph computes, so jobs share it
/// whatever their SoC, range rule or gates. If the samples name no cache, nothing is found and nothing is saved.
class CachedPass {
 public:
  /// `question` says what the pass measures. The samples must outlive this.
  CachedPass(const nlohmann::json& question, const Graph& graph, const SampleSet& samples);

  std::optional<nlohmann::json> load() const;
  /// `make_answer` is called only if there is a cache.
  void save(const std::function<nlohmann::json()>& make_answer) const;

 private:
  const SampleSet& samples_;
  const Cache* cache_;
  crypto::Digest sample_digest_{};
  nlohmann::json key_;
};

}  // namespace omf
