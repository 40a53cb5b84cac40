#include <fmt/format.h>

#include "converter/report/phrases.h"
#include "support/text.h"

namespace omf {
namespace {

constexpr size_t kMostRows = 20;
constexpr size_t kNoisiestLayers = 8;

std::string output_table(const Report& report) {
  std::string table =
      "| Output | Mean cosine | Min cosine | SQNR | Largest error | Same top-1 | Worst sample |\n| --- | --: | --: | "
      "--: | --: | --: | --- |\n";
  std::string labelled;
  for (const auto& [name, found] : worst_outputs(report.accuracy, kMostRows)) {
    table += fmt::format("| {} | {:.5f} | {:.5f} | {:.1f} dB | {:.3g} | {} | {} |\n", markdown_code(name),
                         found.cosine_mean(), found.cosine_min(), found.sqnr_db(), found.largest_error(),
                         found.top1_agreement() ? percent(*found.top1_agreement()) : "",
                         markdown_code(found.worst().front().name));
    if (const auto hits = found.hits()) {
      labelled += cat("\nOn the labels, ", markdown_code(name), " goes from ", percent(hits->first.top1), " to ",
                      percent(hits->second.top1), " top-1, and from ", percent(hits->first.top5), " to ",
                      percent(hits->second.top5), " top-5.\n");
    }
  }
  return table + labelled;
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
  std::string text = cat("### ",
                         report.gates.empty() ? ""
                         : report.passed()    ? "Passed: "
                                              : "Missed: ",
                         markdown_code(report.source.file_name), " for ", markdown_code(report.facts.soc), ", ",
                         markdown_code(report.facts.quantization), "\n\n");
  for (const auto& [flag, verdict, passed] : report.gates)
    text += cat("- ", passed ? "Passed " : "**Missed** ", markdown_code(flag), ": ", markdown_code(verdict), "\n");
  for (const std::string& warning : report.warnings) text += cat("- Warning: ", markdown_code(warning), "\n");
  text += cat(text.ends_with("\n\n") ? "" : "\n", readable_bytes(report.file_bytes()), " from ",
              readable_bytes(report.source.bytes), ", ", percent(report.facts.first_shape().int8_share),
              " of compute in INT8, ", percent(report.facts.first_shape().npu_share), " on the NPU",
              report.facts.first_shape().npu_partitions() > 0 ? " (simulated on the host)" : "", ". Measured against ",
              report.accuracy.reference, " on ", describe_samples(report.accuracy), ".\n\n");
  return text + output_table(report) + folded("Noisiest layers", noisiest_layers(report)) +
         folded("Layers in float", reason_list(report, &OperationReport::float_reason)) +
         folded("Nodes on the CPU", reason_list(report, &OperationReport::cpu_reason));
}

}  // namespace omf
