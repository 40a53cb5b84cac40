#include "converter/batch/summaries.h"

#include <fmt/format.h>

#include <filesystem>

#include "converter/report/report.h"
#include "format/file.h"
#include "support/text.h"

namespace omf {
namespace {

using JobResults = std::vector<JobResult>;
using Row = std::vector<std::string>;
constexpr size_t kTextColumns = 2;

std::string in_words(JobStatus status) {
  std::string words = name_of(status);
  std::ranges::replace(words, '_', ' ');
  return words;
}

Row titles() { return {"Job", "Status", "Cosine", "Size", "In INT8", "On NPU", "Time"}; }

Row cells_of(const JobResult& result, const std::string& name) {
  if (!result.figures) return {name, in_words(result.status), "", "", "", "", ""};
  const JobFigures& figures = *result.figures;
  return {name,
          in_words(result.status),
          fmt::format("{:.5f}{}", figures.worst_cosine(), figures.sample_source == "synthetic" ? "*" : ""),
          readable_bytes(figures.container_bytes),
          fmt::format("{:.0f}%", 100 * figures.int8_share),
          fmt::format("{:.0f}%", 100 * figures.npu_share),
          result.cached ? "cached" : fmt::format("{:.1f} s", result.seconds)};
}

/// "3 passed, 1 failed"
std::string tally(const JobResults& results) {
  std::map<JobStatus, int> counts;
  for (const JobResult& result : results) ++counts[result.status];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [status, count] : counts) parts.push_back(cat(count, " ", in_words(status)));
  return results.empty() ? "no jobs" : join(parts);
}

std::string caveats(const JobResults& results) {
  bool synthetic = false;
  bool simulated = false;
  for (const JobResult& result : results) {
    synthetic |= result.figures && result.figures->sample_source == "synthetic";
    simulated |= result.figures && result.figures->npu_share > 0;
  }
  return cat("Cosine is the worst output's mean", synthetic ? "; * is on synthetic input" : "",
             simulated ? "; NPUs were simulated on the host" : "", ".\n");
}

std::string markdown_summary(const JobResults& results) {
  std::string table = cat("| ", join(titles(), " | "), " |\n| --- | --- | --: | --: | --: | --: | --: |\n");
  std::string causes;
  for (const JobResult& result : results) {
    table += cat("| ", join(cells_of(result, markdown_code(result.name)), " | "), " |\n");
    if (!result.message.empty())
      causes += cat("- ", markdown_code(result.name), ": ", markdown_code(result.message), "\n");
  }
  return cat("### omforge: ", tally(results), "\n\n", table, "\n", caveats(results), causes.empty() ? "" : "\n",
             causes);
}

/// XML has no way to write control characters, two of Unicode's non-characters, or bytes that are not UTF-8.
std::string xml_text(const std::string& text) {
  std::string escaped;
  for (const char letter : printable(as_valid_utf8(text))) {
    const bool special = std::string_view("<>&\"'\n").find(letter) != std::string_view::npos;
    escaped += special ? cat("&#", int{letter}, ";") : std::string(1, letter);
    if (escaped.ends_with("\uFFFE") || escaped.ends_with("\uFFFF")) escaped.replace(escaped.size() - 3, 3, "\uFFFD");
  }
  return escaped;
}

std::string junit_summary(const JobResults& results) {
  std::map<std::string, int> counts;
  std::string cases;
  double seconds = 0;
  for (const JobResult& result : results) {
    const char* verdict = result.fell_short() ? "failure" : result.status == JobStatus::kNotRun ? "skipped" : "error";
    seconds += result.seconds;
    cases += fmt::format("    <testcase classname=\"omforge\" name=\"{}\" time=\"{:.3f}\">\n", xml_text(result.name),
                         result.seconds);
    if (result.status != JobStatus::kPassed) {
      ++counts[verdict];
      cases += fmt::format("      <{0} message=\"{1}\">{2}</{0}>\n", verdict, in_words(result.status),
                           xml_text(result.message));
    }
    std::vector<std::string> lines = result.warnings;
    const Row cells = cells_of(result, "");
    for (size_t column = kTextColumns; result.figures && column < cells.size(); ++column)
      lines.push_back(cat(titles()[column], ": ", cells[column]));
    cases += cat("      <system-out>", xml_text(join(lines, "\n")), "</system-out>\n    </testcase>\n");
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="omforge batch" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3f}">
{}  </testsuite>
</testsuites>
)",
                     results.size(), counts["failure"], counts["error"], counts["skipped"], seconds, cases);
}

auto summary_writer_for(const std::string& path) {
  const std::string extension = lowercase(std::filesystem::path(path).extension().string());
  if (extension == ".json") return &results_to_json;
  if (extension == ".md") return &markdown_summary;
  if (extension == ".xml") return &junit_summary;
  fail_as(ErrorKind::kUsage, "--summary ", path, " must end in .json, .md or .xml");
}

}  // namespace

std::string summarize(const JobResults& results) {
  std::vector<Row> rows{titles()};
  for (const JobResult& result : results) rows.push_back(cells_of(result, result.name));
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = column < kTextColumns ? fmt::format("{:<{}}", as_valid_utf8(row[column]), widths[column])
                                          : fmt::format("{:>{}}", row[column], widths[column]);
    }
    const std::string line = join(row, "  ");
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  text += "\n";
  for (const JobResult& result : results) {
    if (!result.message.empty()) text += cat(result.name, ": ", result.message, "\n");
  }
  return printable(cat(text, tally(results), ". ", caveats(results)));
}

void check_summary_paths(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    summary_writer_for(path);
    check_writable(path);
  }
}

void write_summaries(const JobResults& results, const std::vector<std::string>& paths) {
  for (const std::string& path : paths) write_file(path, summary_writer_for(path)(results));
}

}  // namespace omf
