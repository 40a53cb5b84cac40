// The report as a comment on a pull request.

#include <fmt/format.h>

#include "converter/report/phrases.h"
#include "support/text.h"

namespace omf {
namespace {

constexpr size_t kMostRows = 20;
constexpr size_t kNoisiestLayers = 8;

std::string heading(const Report& report) {
  std::string outcome;
  if (!report.gates.empty()) outcome = report.passed() ? "Passed" : "Missed";
  if (report.accuracy.is_unverified()) outcome += outcome.empty() ? "Unverified" : ", unverified";
  if (!outcome.empty()) outcome += ": ";
  return cat("### ", outcome, markdown_code(report.source.file_name), " for ", markdown_code(report.facts.soc), ", ",
             markdown_code(report.facts.quantization), "\n\n");
}

std::string task_table(const Report& report) {
  const TaskResult& task = report.accuracy.task;
  std::string text =
      cat("Task ", markdown_code(describe_task(report)), ", measured against ", report.accuracy.reference, " on ",
          describe_samples(report.accuracy), ". Brackets hold 95% confidence intervals.\n\n");
  if (const std::string source = describe_output_source(report.accuracy); !source.empty()) text += source + "\n\n";
  text += "| Figure | Before | After | Change |\n| --- | --: | --: | --- |\n";
  text += fmt::format("| Agreement: {}{} | | {} | |\n", agreement_meaning(task.kind),
                      task.nothing_found ? ", but neither model found anything" : "", describe_figure(task.agreement));
  for (const LabelledMetric& metric : task.metrics) {
    text += fmt::format("| {}, on the labels | {} | {} | {} |\n", markdown_code(metric.name),
                        describe_figure(metric.before), describe_figure(metric.after), describe_change(metric.change));
  }
  return text + "\n";
}

std::string gates_and_warnings(const Report& report) {
  std::string list;
  for (const GateResult& gate : report.gates) {
    list += cat("- ", gate.passed ? "Passed " : "**Missed** ", markdown_code(gate.flag), ": ",
                markdown_code(gate.verdict), "\n");
  }
  for (const std::string& warning : report.warnings) list += cat("- Warning: ", markdown_code(warning), "\n");
  return list.empty() ? "" : list + "\n";
}

std::string footprint(const Report& report) {
  const ShapeFacts& shape = report.facts.first_shape();
  const bool ran_on_device = !report.backends.empty() && report.backends.front().is_device;
  return cat(readable_bytes(report.file_bytes()), " from ", readable_bytes(report.source.bytes), ", ",
             percent(shape.int8_share), " of compute in INT8, ", percent(shape.npu_share), " on the NPU",
             report.npu_was_simulated() ? " (simulated on the host)" : "",
             ran_on_device
                 ? cat(", and ", percent(report.backends.front().share), " ran on ", report.backends.front().name)
                 : "",
             report.device ? ". " + markdown_code(describe_device(*report.device)) : "", ".\n\n");
}

std::string output_table(const Report& report) {
  std::string table = "| Output | Mean cosine | Min cosine | Fidelity | SQNR | Largest error | Worst sample |\n";
  table += "| --- | --: | --: | --: | --: | --: | --- |\n";
  for (const OutputReport& output : worst_outputs(report.accuracy, kMostRows)) {
    const OutputAccuracy& found = output.accuracy;
    table += fmt::format("| {} | {:.5f} | {:.5f} | {:.5f} | {:.1f} dB | {:.3g} | {} |\n", markdown_code(output.name),
                         found.cosine_mean(), found.cosine_min(), output.fidelity.value, found.sqnr_db(),
                         found.largest_error(), markdown_code(found.worst().front().name));
  }
  return table;
}

std::string folded(const std::string& title, const std::string& body) {
  return body.empty() ? "" : cat("\n<details><summary>", title, "</summary>\n\n", body, "\n</details>\n");
}

std::string noisiest_layers(const Report& report) {
  std::multimap<double, const OperationReport*> by_noise;
  for (const OperationReport& operation : report.facts.first_shape().operations) {
    if (operation.error) by_noise.emplace(operation.error->own_db, &operation);
  }
  while (by_noise.size() > kNoisiestLayers) by_noise.erase(std::prev(by_noise.end()));
  std::string rows;
  for (const auto& [own_db, layer] : by_noise) {
    rows += fmt::format("| {} | {} | {:.1f} dB | {:.1f} dB | {:.3f}% |\n", markdown_code(layer->name),
                        precision_name(layer->precision), own_db, layer->error->accumulated_db,
                        100 * layer->error->clipped_share);
  }
  return rows.empty()
             ? ""
             : "| Layer | Precision | Own SQNR | Accumulated | Clipped |\n| --- | --- | --: | --: | --: |\n" + rows;
}

std::string reason_list(const Report& report, std::string OperationReport::*reason) {
  std::string list;
  size_t count = 0;
  for (const OperationReport& operation : report.facts.first_shape().operations) {
    if (!(operation.*reason).empty() && ++count <= kMostRows)
      list += cat("- ", markdown_code(operation.name), ": ", markdown_code(operation.*reason), "\n");
  }
  return count > kMostRows ? cat(list, "- and ", count - kMostRows, " more\n") : list;
}

/// A look-alike for what could end a code span or its table cell, or start a tag in it.
std::string harmless_in_markdown(char letter) {
  switch (letter) {
    case '`':
      return "'";
    case '|':
      return "¦";
    case '\n':
      return " ";
    case '<':
      return "‹";
    case '>':
      return "›";
    default:
      return {letter};
  }
}

}  // namespace

std::string markdown_code(const std::string& name) {
  constexpr size_t kLongest = 300;
  std::string text;
  for (const char letter : printable(name)) {
    const bool starts_character = (letter & 0xC0) != 0x80;  // Not one of UTF-8's continuation bytes.
    if (text.size() >= kLongest && starts_character) return cat("`", text, "…`");
    text += harmless_in_markdown(letter);
  }
  return cat("`", text.empty() ? " " : text, "`");
}

std::string to_markdown(const Report& report) {
  return heading(report) + task_table(report) + gates_and_warnings(report) + footprint(report) + output_table(report) +
         folded("Noisiest layers", noisiest_layers(report)) +
         folded("Layers in float", reason_list(report, &OperationReport::float_reason)) +
         folded("Nodes on the CPU", reason_list(report, &OperationReport::cpu_reason));
}

}  // namespace omf
