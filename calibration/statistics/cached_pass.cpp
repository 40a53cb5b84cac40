#include "calibration/statistics/cached_pass.h"

#include "format/serialize.h"
#include "optimizer/lower.h"
#include "support/cache.h"

namespace omf {
namespace {

/// What the graph computes and how its values are numbered, but not where its nodes are placed.
nlohmann::json identity_of(Graph graph) {
  for (Node& node : graph.nodes) node.placement = {};
  Lowered lowered = lower(graph);
  const Segments program = serialize({.programs = {std::move(lowered.program)}});
  return {{"program", crypto::sha256(program.graph.view())},
          {"weights", crypto::sha256(program.weights.view())},
          {"value_count", graph.values.size()},
          {"values", lowered.values}};
}

}  // namespace

CachedPass::CachedPass(const nlohmann::json& question, const Graph& graph, const SampleSet& samples)
    : samples_(samples), cache_(samples.cache()) {
  if (cache_ == nullptr) return;
  sample_digest_ = samples.digest();
  key_ = {{"question", question}, {"graph", identity_of(graph)}, {"samples", sample_digest_}};
}

std::optional<nlohmann::json> CachedPass::load() const {
  if (cache_ == nullptr) return std::nullopt;
  return cache_->load(key_);
}

void CachedPass::save(const std::function<nlohmann::json()>& make_answer) const {
  if (cache_ == nullptr) return;
  // Samples that changed during the pass would leave an answer under the wrong name.
  if (samples_.digest() == sample_digest_) cache_->save(key_, make_answer());
}

}  // namespace omf
