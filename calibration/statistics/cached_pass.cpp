#include "calibration/statistics/cached_pass.h"

#include "format/serialize.h"
#include "optimizer/lower.h"

namespace omf {

CachedPass::CachedPass(const Cache* cache, const Packer& question, const Graph& graph, const SampleSet& samples)
    : cache_(samples.is_synthetic() ? nullptr : cache), samples_(samples) {
  if (cache_ == nullptr) return;
  Lowered lowered = lower(graph);
  for (Operation& operation : lowered.program.operations) operation.cpu_reason.clear();
  const Segments program = serialize({{std::move(lowered.program)}});
  sample_digest_ = samples.digest();
  inputs_ = Packer(question)
                .add(crypto::sha256(program.graph.view()), crypto::sha256(program.weights.view()), sample_digest_)
                .add(graph.values.size(), lowered.values)
                .bytes();
}

void CachedPass::store(const Packer& answer) const {
  // Samples that changed during the pass would leave an answer under the wrong name.
  if (cache_ != nullptr && samples_.digest() == sample_digest_) cache_->store(inputs_, answer.bytes());
}

}  // namespace omf
