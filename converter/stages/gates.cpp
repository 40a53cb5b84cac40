#include "converter/stages/gates.h"

#include <fmt/format.h>

namespace omf {
namespace {

GateResult cosine_gate(double least, const AccuracyReport& accuracy) {
  const auto cosine_of = [](const OutputReport& output) { return output.accuracy.cosine_mean(); };
  const OutputReport& worst = *std::ranges::min_element(accuracy.outputs, {}, cosine_of);
  return {
      .flag = "--min-cosine",
      .verdict = fmt::format("output '{}' has mean cosine {:.6f}, and needs {}", worst.name, cosine_of(worst), least),
      .passed = cosine_of(worst) >= least};
}

GateResult npu_share_gate(double least, const ModelFacts& facts) {
  const double share = facts.first_shape().npu_share;
  return {.flag = "--min-npu-share",
          .verdict = fmt::format("{:.4f} of the compute is on the NPU, and {} is needed", share, least),
          .passed = share >= least};
}

GateResult size_gate(const char* flag, const char* subject, int64_t bytes, int64_t most) {
  return {.flag = flag,
          .verdict = fmt::format("{} {} bytes, of {} allowed", subject, bytes, most),
          .passed = bytes <= most};
}

}  // namespace

std::vector<GateResult> judge_gates(const Gates& gates, const Report& report) {
  const ModelFacts& facts = report.facts;
  std::vector<GateResult> results;
  if (gates.min_cosine) results.push_back(cosine_gate(*gates.min_cosine, report.accuracy));
  if (gates.min_npu_share) results.push_back(npu_share_gate(*gates.min_npu_share, facts));
  if (gates.max_size)
    results.push_back(size_gate("--max-size", "the file takes", report.file_bytes(), *gates.max_size));
  if (gates.max_memory) {
    const int64_t bytes = facts.weight_bytes + facts.arena_bytes;
    results.push_back(size_gate("--max-memory", "weights and arena take", bytes, *gates.max_memory));
  }
  return results;
}

}  // namespace omf
