#include "converter/batch/baseline.h"

#include <fmt/format.h>

#include <algorithm>

#include "format/error.h"
#include "support/text.h"

namespace omf {

Baseline::Baseline(const std::vector<std::string>& summaries, const std::vector<Job>& jobs,
                   const Tolerances& tolerances)
    : tolerances_(tolerances) {
  for (const std::string& path : summaries) {
    for (const JobResult& result : read_results(path)) {
      if (result.figures) figures_[result.name] = *result.figures;
    }
  }
  const auto known = [&](const Job& job) { return figures_.contains(job.name); };
  require(summaries.empty() || std::ranges::any_of(jobs, known), join(summaries),
          " has figures for none of these jobs; jobs are matched by name");
}

void Baseline::mark_regression(JobResult& result) const {
  if (figures_.empty() || result.status != JobStatus::kPassed) return;
  if (!figures_.contains(result.name)) return result.warnings.push_back("it is not in the baseline");
  const JobFigures& old = figures_.at(result.name);
  const JobFigures& now = result.figures.value();
  std::vector<std::string> losses;
  for (const auto& [output, before] : old.cosines) {
    if (!now.cosines.contains(output)) {
      losses.push_back(cat("output '", output, "' is gone"));
    } else if (now.cosines.at(output) < before - tolerances_.cosine_drop) {
      losses.push_back(
          fmt::format("the cosine of '{}' fell from {:.5f} to {:.5f}", output, before, now.cosines.at(output)));
    }
  }
  if (!old.is_synthetic() && now.is_synthetic()) losses.emplace_back("accuracy is no longer measured on real samples");
  if (static_cast<double>(now.container_bytes) >
      static_cast<double>(old.container_bytes) * (1 + tolerances_.size_growth))
    losses.push_back(cat("the container grew from ", old.container_bytes, " to ", now.container_bytes, " bytes"));
  if (now.npu_share < old.npu_share - tolerances_.npu_share_drop)
    losses.push_back(
        fmt::format("the NPU share fell from {:.1f}% to {:.1f}%", 100 * old.npu_share, 100 * now.npu_share));
  if (losses.empty()) return;
  result.status = JobStatus::kRegressed;
  result.message = join(losses, "; ");
}

}  // namespace omf
