#include "converter/stages/gates.h"

#include <fmt/format.h>

#include <functional>
#include <optional>

namespace omf {
namespace {

/// How one shape does at one gate.
struct Finding {
  double margin = 0;  ///< By how much it passes. Negative if it does not.
  std::string text;

  bool passes() const {
    // Shares of samples such as 45/50 - 44/50 should meet a limit of 0.02, though their floats differ in the last bit.
    constexpr double kRounding = 1e-12;
    return margin >= -kRounding;
  }
};

/// What a gate on the task goes by.
enum class Evidence : uint8_t { kAgreement, kLabels };

/// For what cannot pass, whatever the limit.
Finding failure(std::string text) { return {.margin = -HUGE_VAL, .text = std::move(text)}; }

/// A figure that is not a number counts as the worst.
Finding worst_of(const std::vector<Finding>& findings) {
  const auto margin = [](const Finding& finding) { return std::isnan(finding.margin) ? -HUGE_VAL : finding.margin; };
  return *std::ranges::min_element(findings, {}, margin);
}

Finding judge_cosine(const ShapeAccuracy& shape, double least) {
  std::vector<Finding> cosines;
  std::vector<Finding> fidelities;
  for (const OutputReport& output : shape.outputs) {
    const double cosine = output.accuracy.cosine_mean();
    const Fidelity& fidelity = output.fidelity;
    cosines.push_back(
        {.margin = cosine - least,
         .text = fmt::format("output '{}' has mean cosine {:.6f}, and needs {}", output.name, cosine, least)});
    fidelities.push_back({.margin = fidelity.value - least,
                          .text = fmt::format("output '{}' has fidelity {:.6f}, and needs {}: it {}", output.name,
                                              fidelity.value, least, fidelity.cause)});
  }
  const Finding by_fidelity = worst_of(fidelities);
  return by_fidelity.passes() ? worst_of(cosines) : worst_of({by_fidelity, worst_of(cosines)});
}

/// Why a task's figure is no evidence about an output. Empty if it is.
std::string why_unjudged(const std::string& output, const TaskResult& task, Evidence evidence) {
  if (std::ranges::count(task.unread_outputs, output) > 0) return "the task does not read it";
  if (evidence == Evidence::kLabels && std::ranges::count(task.unlabelled_outputs, output) > 0)
    return "the labels are not about it";
  return task.blind_spot;
}

/// An output that is broken in a way which the task's figure cannot show.
std::optional<Finding> find_unseen_fault(const ShapeAccuracy& shape, Evidence evidence) {
  for (const OutputReport& output : shape.outputs) {
    const std::string fault = cat("output '", output.name, "' ", output.fidelity.cause);
    // Two models that both give NaN also both pick the first class, and find the same boxes: none.
    if (output.fidelity.is_invalid) return failure(fault);
    const std::string reason = why_unjudged(output.name, shape.task, evidence);
    if (!reason.empty() && output.fidelity.is_clearly_wrong())
      return failure(cat(fault, "; its numbers count, since ", reason));
  }
  return std::nullopt;
}

Finding judge_agreement(const ShapeAccuracy& shape, double least) {
  const TaskResult& task = shape.task;
  if (task.nothing_found)
    return failure("neither model found anything in the samples, so their agreement shows nothing");
  return {
      .margin = task.agreement.value - least,
      .text = fmt::format("output '{}' has agreement {:.4f}, and needs {}", task.output, task.agreement.value, least)};
}

Finding judge_metric(const ShapeAccuracy& shape, double least) {
  const TaskResult& task = shape.task;
  if (task.metrics.empty()) return failure("no sample has a label");
  const LabelledMetric& metric = task.metrics.front();
  return {.margin = metric.after.value - least,
          .text = fmt::format("{} is {:.4f}, and needs {}", metric.name, metric.after.value, least)};
}

Finding judge_metric_drop(const ShapeAccuracy& shape, double most) {
  const TaskResult& task = shape.task;
  if (task.metrics.empty()) return failure("no sample has a label");
  const LabelledMetric& metric = task.metrics.front();
  // No container is worse than guessing. On labels that fit, each changed answer could be a lost one.
  if (shape.reference_is_at_chance || metric.before.value <= 0) {
    Finding by_agreement = judge_agreement(shape, 1 - most);
    by_agreement.text = cat("the float model is at chance on the labels, so no fall can show; ", by_agreement.text);
    if (!by_agreement.passes()) return by_agreement;
  }
  return {.margin = most - (metric.before.value - metric.after.value),
          .text = fmt::format("{} goes from {:.4f} to {:.4f}, and may fall by {}", metric.name, metric.before.value,
                              metric.after.value, most)};
}

/// Takes one finding per shape.
GateResult gate_on_worst_shape(const char* flag, std::vector<Finding> findings, const ModelFacts& facts) {
  if (findings.size() > 1) {
    for (size_t shape = 0; shape < findings.size(); ++shape)
      findings[shape].text = cat("at shape ", facts.shapes[shape].name, ", ", findings[shape].text);
  }
  const Finding worst = worst_of(findings);
  return {.flag = flag, .verdict = worst.text, .passed = worst.passes()};
}

GateResult accuracy_gate(const char* flag, const Report& report,
                         const std::function<Finding(const ShapeAccuracy&)>& judge) {
  std::vector<Finding> findings;
  for (const ShapeAccuracy& shape : report.accuracy.shapes)
    findings.push_back(shape.samples == 0 ? failure("nothing was measured; add samples of that shape") : judge(shape));
  GateResult result = gate_on_worst_shape(flag, std::move(findings), report.facts);
  if (report.accuracy.is_unverified()) result.verdict += " (unverified: on seeded noise)";
  return result;
}

GateResult task_gate(const char* flag, const Report& report, Evidence evidence,
                     Finding (*judge)(const ShapeAccuracy&, double), double limit) {
  return accuracy_gate(flag, report, [&](const ShapeAccuracy& shape) {
    return find_unseen_fault(shape, evidence).value_or(judge(shape, limit));
  });
}

GateResult npu_share_gate(double least, const Report& report) {
  std::vector<Finding> findings;
  for (size_t shape = 0; shape < report.facts.shapes.size(); ++shape) {
    // On a real device, what counts is what it took.
    const bool is_on_device = report.device || (!report.backends.empty() && report.backends[shape].is_device);
    const double share = is_on_device ? report.backends[shape].real_npu_share : report.facts.shapes[shape].npu_share;
    findings.push_back({.margin = share - least,
                        .text = fmt::format("{:.4f} of the compute is on the NPU, and {} is needed", share, least)});
  }
  return gate_on_worst_shape("--min-npu-share", std::move(findings), report.facts);
}

GateResult size_gate(const char* flag, const char* subject, int64_t bytes, int64_t most) {
  return {.flag = flag,
          .verdict = fmt::format("{} {} bytes, of {} allowed", subject, bytes, most),
          .passed = bytes <= most};
}

}  // namespace

std::vector<GateResult> judge_gates(const Gates& gates, const Report& report) {
  std::vector<GateResult> results;
  if (gates.min_agreement)
    results.push_back(
        task_gate("--min-agreement", report, Evidence::kAgreement, judge_agreement, *gates.min_agreement));
  if (gates.min_metric)
    results.push_back(task_gate("--min-metric", report, Evidence::kLabels, judge_metric, *gates.min_metric));
  if (gates.max_metric_drop)
    results.push_back(
        task_gate("--max-metric-drop", report, Evidence::kLabels, judge_metric_drop, *gates.max_metric_drop));
  if (gates.min_cosine) {
    const auto judge = [&](const ShapeAccuracy& shape) { return judge_cosine(shape, *gates.min_cosine); };
    results.push_back(accuracy_gate("--min-cosine", report, judge));
  }
  if (gates.min_npu_share) results.push_back(npu_share_gate(*gates.min_npu_share, report));
  if (gates.max_size)
    results.push_back(size_gate("--max-size", "the file takes", report.file_bytes(), *gates.max_size));
  if (gates.max_memory) {
    results.push_back(size_gate(
        "--max-memory", report.facts.state_bytes > 0 ? "weights, arena and state take" : "weights and arena take",
        report.facts.memory_bytes(), *gates.max_memory));
  }
  return results;
}

}  // namespace omf
