#include <fmt/format.h>

#include "converter/report/phrases.h"
#include "support/text.h"

namespace omf {
namespace {

constexpr size_t kMostOutputs = 12;
constexpr size_t kMostListed = 3;

std::string row(const char* label, const std::string& text) { return fmt::format("  {:<10}{}\n", label, text); }

std::string some_of(std::vector<std::string> names) {
  const size_t count = names.size();
  names.resize(std::min(count, kMostListed));
  return count > kMostListed ? cat(join(names), " and ", count - kMostListed, " more") : join(names);
}

std::string placement(const Report& report) {
  const ShapeFacts& shape = report.facts.first_shape();
  std::string text = describe_compute(shape);
  if (shape.npu_partitions() > 0)
    text += cat(", ", percent(shape.npu_share), " in ", counted(shape.npu_partitions(), "NPU partition"));
  text = row("Compute", text);
  if (report.estimate) text += row("Estimate", describe_estimate(*report.estimate));
  for (const auto& [reason, names] : shape.cpu_fallbacks()) text += row("On CPU", cat(some_of(names), ": ", reason));
  std::vector<std::string> in_float;
  for (const OperationReport& operation : report.facts.first_shape().operations) {
    if (!operation.float_reason.empty()) in_float.push_back(operation.name);
  }
  return in_float.empty() ? text : text + row("In float", some_of(in_float));
}

std::string accuracy(const Report& report) {
  std::vector<OutputReport> outputs = report.accuracy.outputs;
  if (outputs.size() > kMostOutputs) outputs = worst_outputs(report.accuracy, kMostOutputs);
  size_t width = 6;
  for (const OutputReport& output : outputs) width = std::clamp<size_t>(output.name.size(), width, 40);
  std::string text = fmt::format("\nAgainst {}, on {}:\n  {:<{}}  cosine mean  cosine min     SQNR  same top-1\n",
                                 report.accuracy.reference, describe_samples(report.accuracy), "output", width);
  for (const auto& [name, found] : outputs) {
    const auto agreement = found.top1_agreement();
    text +=
        fmt::format("  {:<{}}  {:>11.6f}  {:>10.6f}  {:>4.0f} dB{}\n", name, width, found.cosine_mean(),
                    found.cosine_min(), found.sqnr_db(), agreement ? fmt::format("{:>11.1f}%", 100 * *agreement) : "");
    if (const auto hits = found.hits()) {
      text +=
          fmt::format("  {:<{}}  top-1 {:.1f}% -> {:.1f}%, top-5 {:.1f}% -> {:.1f}%\n", "", width,
                      100 * hits->first.top1, 100 * hits->second.top1, 100 * hits->first.top5, 100 * hits->second.top5);
    }
  }
  if (outputs.size() < report.accuracy.outputs.size())
    text += cat("  and ", report.accuracy.outputs.size() - outputs.size(), " better outputs\n");
  if (report.facts.first_shape().npu_partitions() > 0)
    text += "  The NPU was simulated on this host, in its number formats.\n";
  return text;
}

/// What meeting the gate cost, if the recipe had to search for it.
std::string search_cost(const Report& report) {
  if (report.calibration.recipe.size() < 2 || report.calibration.recipe.back().name != kGateSearchStep) return "";
  const auto before = std::find_if(report.calibration.recipe.rbegin() + 1, report.calibration.recipe.rend(),
                                   [](const RecipeStep& step) { return step.kept; });
  return row("Search", fmt::format("--min-cosine took the share in float from {:.1f}% to {:.1f}%",
                                   100 * before->float_share, 100 * report.calibration.recipe.back().float_share));
}

}  // namespace

std::string to_summary(const Report& report) {
  const auto bytes = report.file_bytes();
  std::string text = cat(report.source.file_name, " -> ", report.container, "\n");
  text +=
      row("Target",
          cat(report.facts.soc, ", ", report.facts.quantization == "none" ? "not quantized" : report.facts.quantization,
              report.calibration.samples == 0
                  ? ""
                  : cat(" (", report.calibration.method, ", ", report.calibration.samples, " calibration samples)")));
  text += row("File",
              fmt::format("{} from {} ({:.0f}%), {}, {}", readable_bytes(bytes), readable_bytes(report.source.bytes),
                          100 * static_cast<double>(bytes) / static_cast<double>(report.source.bytes),
                          report.file.is_signed ? "signed" : "not signed",
                          report.file.is_encrypted ? "encrypted" : "not encrypted"));
  text += row("Memory", describe_memory(report.facts));
  text += placement(report) + search_cost(report) + accuracy(report);
  if (!report.gates.empty()) text += "\n";
  for (const auto& [flag, verdict, passed] : report.gates)
    text += cat(passed ? "Passed " : "MISSED ", flag, ": ", verdict, "\n");
  return printable(text);
}

}  // namespace omf
