// The report as one screen for a terminal.

#include <fmt/format.h>

#include "converter/report/phrases.h"
#include "support/text.h"

namespace omf {
namespace {

std::string line(const std::string& text) { return printable_name(text) + "\n"; }
std::string row(const std::string& label, const std::string& text) {
  return line(fmt::format("  {:<9} {}", label, text));
}

std::string some_of(std::vector<std::string> names) {
  constexpr size_t kMostListed = 3;
  const size_t count = names.size();
  if (count <= kMostListed) return join(names);
  names.resize(kMostListed);
  return cat(join(names), " and ", count - kMostListed, " more");
}

std::string task_rows(const Report& report) {
  const TaskResult& task = report.accuracy.task;
  std::string agreement = cat(describe_figure(task.agreement), ": ", agreement_meaning(task.kind));
  if (task.nothing_found) agreement += ", but neither model found anything";
  if (report.accuracy.is_unverified()) agreement += ", unverified";
  std::string text = row("Task", describe_task(report)) + row("Agreement", agreement);
  for (const LabelledMetric& metric : task.metrics) {
    text += row("Labels", fmt::format("{} {:.3f} -> {}, change {}", metric.name, metric.before.value,
                                      describe_figure(metric.after), describe_change(metric.change)));
  }
  return text;
}

std::string target_row(const Report& report) {
  const CalibrationReport& calibration = report.calibration;
  const std::string& quantization = report.facts.quantization;
  std::string text = cat(report.facts.soc, ", ", quantization == "none" ? "not quantized" : quantization);
  if (calibration.samples > 0)
    text += cat(" (", calibration.method, ", ", counted(calibration.samples, "calibration sample"), ")");
  return row("Target", text);
}

std::string file_row(const Report& report) {
  const double share = static_cast<double>(report.file_bytes()) / static_cast<double>(report.source.bytes);
  return row("File", fmt::format("{} from {} ({:.0f}%), {}, {}", readable_bytes(report.file_bytes()),
                                 readable_bytes(report.source.bytes), 100 * share,
                                 report.file.is_signed ? "signed" : "not signed",
                                 report.file.is_encrypted ? "encrypted" : "not encrypted"));
}

std::string placement_rows(const Report& report) {
  const ShapeFacts& shape = report.facts.first_shape();
  std::string compute = describe_compute(shape);
  if (shape.npu_partitions() > 0)
    compute += cat(", ", percent(shape.npu_share), " in ", counted(shape.npu_partitions(), "NPU partition"));
  std::string text = row("Compute", compute);
  if (report.pruning) {
    text += row("Pruned", cat(percent(report.pruning->share), " of the compute, in ",
                              counted(report.pruning->channels_removed, "channel")));
  }
  if (report.estimate) text += row("Estimate", describe_estimate(*report.estimate));
  for (const auto& [reason, names] : shape.cpu_fallbacks()) text += row("On CPU", cat(some_of(names), ": ", reason));
  std::vector<std::string> in_float;
  for (const OperationReport& operation : shape.operations) {
    if (!operation.float_reason.empty()) in_float.push_back(operation.name);
  }
  return in_float.empty() ? text : text + row("In float", some_of(in_float));
}

std::string budget_row(const CalibrationReport& calibration) {
  if (!calibration.budget_ended_search) return "";
  return row("Budget", cat("the search ended with ", percent(calibration.float_shares.chosen),
                           " in float by choice; a higher --max-float-share would be more accurate"));
}

/// What meeting the gate cost, if the recipe had to search for it.
std::string search_row(const std::vector<RecipeStep>& recipe) {
  const auto is_search = [](const RecipeStep& step) { return step.name.starts_with(kGateSearchStep); };
  const RecipeStep* before = nullptr;
  const RecipeStep* after = nullptr;
  for (const RecipeStep& step : recipe) {
    if (!step.kept) continue;
    if (is_search(step)) {
      after = &step;
    } else if (after == nullptr) {
      before = &step;
    }
  }
  if (before == nullptr || after == nullptr) return "";
  const std::string flags = after->name.substr(std::string_view(kGateSearchStep).size());
  return row("Search", cat(flags, " took the share in float from ", percent(before->float_share), " to ",
                           percent(after->float_share)));
}

std::string output_lines(const AccuracyReport& accuracy) {
  constexpr size_t kMostOutputs = 12;
  constexpr size_t kWidestName = 40;
  const std::vector<OutputReport> outputs =
      accuracy.outputs.size() > kMostOutputs ? worst_outputs(accuracy, kMostOutputs) : accuracy.outputs;
  size_t width = std::string_view("output").size();
  for (const OutputReport& output : outputs) width = std::clamp(output.name.size(), width, kWidestName);

  std::string text = fmt::format("  {:<{}}  cosine mean  cosine min  fidelity     SQNR\n", "output", width);
  for (const OutputReport& output : outputs) {
    const OutputAccuracy& found = output.accuracy;
    text += line(fmt::format("  {:<{}}  {:>11.6f}  {:>10.6f}  {:>8.6f}  {:>4.0f} dB", output.name, width,
                             found.cosine_mean(), found.cosine_min(), output.fidelity.value, found.sqnr_db()));
  }
  if (outputs.size() < accuracy.outputs.size())
    text += cat("  and ", accuracy.outputs.size() - outputs.size(), " better outputs\n");
  return text;
}

}  // namespace

std::string to_summary(const Report& report) {
  std::string text = line(cat(report.source.file_name, " -> ", report.container));
  text += task_rows(report) + target_row(report) + file_row(report) + row("Memory", describe_memory(report.facts));
  text += placement_rows(report) + search_row(report.calibration.recipe) + budget_row(report.calibration);

  text += cat("\nAgainst ", report.accuracy.reference, ", on ", describe_samples(report.accuracy), ":\n");
  text += output_lines(report.accuracy);
  if (report.accuracy.source != OutputSource::kContainer)
    text += cat("  ", describe_output_source(report.accuracy), "\n");
  if (report.npu_was_simulated()) {
    text += "  The NPU was simulated on this host, in its number formats.\n";
  } else if (!report.backends.empty() &&
             (report.backends.front().is_device || report.facts.first_shape().npu_partitions() > 0)) {
    text += cat("  ", percent(report.backends.front().share), " of the compute ran on ", report.backends.front().name,
                ".\n");
  }
  if (report.device) text += line(cat("  ", describe_device(*report.device), "."));
  if (!report.gates.empty()) text += "\n";
  for (const GateResult& gate : report.gates)
    text += line(cat(gate.passed ? "Passed " : "MISSED ", gate.flag, ": ", gate.verdict));
  return text;
}

}  // namespace omf
