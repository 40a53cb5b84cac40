#include "converter/batch/baseline.h"

#include <fmt/format.h>

#include <algorithm>

#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

/// The ways in which a job is worse than it was, in words.
class Losses {
 public:
  Losses(const JobFigures& old, const JobFigures& now, const Tolerances& tolerances)
      : old_(old), now_(now), tolerances_(tolerances) {
    compare_task();
    compare_outputs();
    compare_costs();
  }

  const std::vector<std::string>& all() const { return losses_; }

 private:
  void compare(const std::string& figure, double before, double after, double tolerance) {
    if (after < before - tolerance)
      losses_.push_back(fmt::format("{} fell from {:.5f} to {:.5f}", figure, before, after));
  }

  void compare_task() {
    if (old_.is_synthetic()) return;  // Answers to noise mean nothing.
    if (now_.is_synthetic()) return losses_.push_back("accuracy is no longer measured on real samples");
    if (!old_.task) return;
    if (!now_.task || now_.task->kind != old_.task->kind) {
      return losses_.push_back(cat("it is no longer measured as --task=", old_.task->kind));
    }
    // Both of these leave the agreement as high as it was, or raise it.
    if (now_.task->nothing_found && !old_.task->nothing_found)
      losses_.emplace_back("it no longer finds anything in the samples");
    for (const std::string& shape : now_.unmeasured_shapes) {
      if (std::ranges::count(old_.unmeasured_shapes, shape) == 0)
        losses_.push_back(cat("no sample fits the shape ", shape));
    }
    if (const std::optional<JobMetric>& before = old_.task->metric) {
      const std::optional<JobMetric>& after = now_.task->metric;
      if (after && after->name == before->name) {
        compare(before->name, before->after, after->after, tolerances_.task_drop);
      } else {
        losses_.push_back(cat(before->name, " is no longer measured; give --labels"));
      }
    }
    compare("the agreement with the float model", old_.task->agreement, now_.task->agreement, tolerances_.task_drop);
  }

  void compare_outputs() {
    for (const auto& [output, before] : old_.cosines) {
      if (!now_.cosines.contains(output)) {
        losses_.push_back(cat("output '", output, "' is gone"));
        continue;
      }
      compare(cat("the cosine of '", output, "'"), before, now_.cosines.at(output), tolerances_.cosine_drop);
      if (old_.fidelities.contains(output) && now_.fidelities.contains(output)) {
        // Whoever allows the cosine to fall further allows this too, since it follows the cosine.
        compare(cat("the fidelity of '", output, "'"), old_.fidelities.at(output), now_.fidelities.at(output),
                tolerances_.task_drop + tolerances_.cosine_drop);
      }
    }
  }

  void compare_costs() {
    const double most_bytes = static_cast<double>(old_.container_bytes) * (1 + tolerances_.size_growth);
    if (static_cast<double>(now_.container_bytes) > most_bytes) {
      losses_.push_back(cat("the container grew from ", old_.container_bytes, " to ", now_.container_bytes, " bytes"));
    }
    if (now_.npu_share < old_.npu_share - tolerances_.npu_share_drop) {
      losses_.push_back(
          fmt::format("the NPU share fell from {:.1f}% to {:.1f}%", 100 * old_.npu_share, 100 * now_.npu_share));
    }
  }

  const JobFigures& old_;
  const JobFigures& now_;
  const Tolerances& tolerances_;
  std::vector<std::string> losses_;
};

}  // namespace

Baseline::Baseline(const std::vector<std::string>& summaries, const std::vector<Job>& jobs,
                   const Tolerances& tolerances)
    : tolerances_(tolerances) {
  std::map<std::string, std::string> models;
  for (const std::string& path : summaries) {
    for (const JobResult& result : read_results(path)) {
      if (!result.figures) continue;
      figures_[result.name] = *result.figures;
      models[result.name] = result.model;
    }
  }
  for (const Job& job : jobs) models.erase(job.name);
  require(summaries.empty() || models.size() < figures_.size(), join(summaries),
          " has figures for none of these jobs; jobs are matched by name");
  if (tolerances.allows_missing_jobs) return;
  for (const auto& [name, model] : models) {
    missing_jobs_.push_back(
        {.status = JobStatus::kRegressed,
         .message = "it is in the baseline, but missing from this batch; if that is meant, give --allow-missing-jobs",
         .name = name,
         .model = model});
  }
}

void Baseline::mark_regression(JobResult& result) const {
  if (figures_.empty() || result.status != JobStatus::kPassed) return;
  if (!figures_.contains(result.name)) return result.warnings.push_back("it is not in the baseline");
  const Losses losses(figures_.at(result.name), result.figures.value(), tolerances_);
  if (losses.all().empty()) return;
  result.status = JobStatus::kRegressed;
  result.message = join(losses.all(), "; ");
}

}  // namespace omf
