#include "converter/batch/summaries.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <pugixml.hpp>
#include <sstream>

#include "converter/report/forms.h"
#include "format/error.h"
#include "format/file.h"
#include "support/file_guard.h"
#include "support/text.h"

namespace omf {
namespace {

using JobResults = std::vector<JobResult>;
using Row = std::vector<std::string>;
constexpr size_t kTextColumns = 2;  // The others hold figures, and are aligned on the right.

std::string in_words(JobStatus status) {
  std::string words = name_of(status);
  std::ranges::replace(words, '_', ' ');
  return words;
}

Row titles() { return {"Job", "Status", "Task", "Agreement", "Metric", "Cosine", "Size", "In INT8", "On NPU", "Time"}; }

/// "top1 0.875 -> 0.859"
std::string metric_cell(const std::optional<JobTask>& task) {
  if (!task || !task->metric) return "";
  return fmt::format("{} {:.3f} -> {:.3f}", task->metric->name, task->metric->before, task->metric->after);
}

Row cells_of(const JobResult& result, const std::string& name) {
  if (!result.figures) {
    Row row{name, in_words(result.status)};
    row.resize(titles().size());
    return row;
  }
  const JobFigures& figures = *result.figures;
  const char* mark = figures.is_synthetic() ? " unverified" : "";
  return {name,
          in_words(result.status),
          figures.task ? figures.task->kind : "",
          figures.task ? fmt::format("{:.3f}{}", figures.task->agreement, mark) : "",
          metric_cell(figures.task),
          fmt::format("{:.5f}{}", figures.worst_cosine(), mark),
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
    synthetic |= result.figures && result.figures->is_synthetic();
    simulated |= result.figures && result.figures->npu_share > 0;
  }
  return cat("Agreement and cosine are those of the worst output, against the float model",
             synthetic ? "; unverified figures are from synthetic noise" : "",
             simulated ? "; NPUs were simulated on the host" : "", ".\n");
}

std::string markdown_summary(const JobResults& results) {
  std::string table = cat("| ", join(titles(), " | "), " |\n|");
  for (size_t column = 0; column < titles().size(); ++column) table += column < kTextColumns ? " --- |" : " --: |";
  table += "\n";
  std::string causes;
  for (const JobResult& result : results) {
    table += cat("| ", join(cells_of(result, markdown_code(result.name)), " | "), " |\n");
    if (!result.message.empty())
      causes += cat("- ", markdown_code(result.name), ": ", markdown_code(result.message), "\n");
  }
  return cat("### omforge: ", tally(results), "\n\n", table, "\n", caveats(results), causes.empty() ? "" : "\n",
             causes);
}

/// pugixml escapes markup. But XML has no way to write control characters, two of Unicode's non-characters, or bytes
/// that are not UTF-8.
std::string xml_characters(const std::string& text) {
  std::string result = printable(as_valid_utf8(text));
  for (const std::string_view banned : {"\uFFFE", "\uFFFF"}) {
    for (size_t at = result.find(banned); at != std::string::npos; at = result.find(banned, at)) {
      result.replace(at, banned.size(), "\uFFFD");
    }
  }
  return result;
}

/// JUnit's element for a job that did not pass.
const char* junit_verdict(const JobResult& result) {
  if (result.fell_short()) return "failure";
  return result.status == JobStatus::kNotRun ? "skipped" : "error";
}

std::string junit_seconds(double seconds) { return fmt::format("{:.3f}", seconds); }

void add_test_case(pugi::xml_node suite, const JobResult& result) {
  pugi::xml_node test = suite.append_child("testcase");
  test.append_attribute("classname") = "omforge";
  test.append_attribute("name") = xml_characters(result.name).c_str();
  test.append_attribute("time") = junit_seconds(result.seconds).c_str();
  if (result.status != JobStatus::kPassed) {
    pugi::xml_node verdict = test.append_child(junit_verdict(result));
    verdict.append_attribute("message") = in_words(result.status).c_str();
    verdict.text() = xml_characters(result.message).c_str();
  }
  std::vector<std::string> lines = result.warnings;
  const Row cells = cells_of(result, "");
  for (size_t column = kTextColumns; column < cells.size(); ++column) {
    if (!cells[column].empty()) lines.push_back(cat(titles()[column], ": ", cells[column]));
  }
  test.append_child("system-out").text() = xml_characters(join(lines, "\n")).c_str();
}

std::string junit_summary(const JobResults& results) {
  pugi::xml_document document;
  pugi::xml_node declaration = document.append_child(pugi::node_declaration);
  declaration.append_attribute("version") = "1.0";
  declaration.append_attribute("encoding") = "UTF-8";
  pugi::xml_node suite = document.append_child("testsuites").append_child("testsuite");
  std::map<std::string, int> verdicts;
  double seconds = 0;
  for (const JobResult& result : results) {
    add_test_case(suite, result);
    if (result.status != JobStatus::kPassed) ++verdicts[junit_verdict(result)];
    seconds += result.seconds;
  }
  suite.append_attribute("name") = "omforge batch";
  suite.append_attribute("tests") = results.size();
  suite.append_attribute("failures") = verdicts["failure"];
  suite.append_attribute("errors") = verdicts["error"];
  suite.append_attribute("skipped") = verdicts["skipped"];
  suite.append_attribute("time") = junit_seconds(seconds).c_str();
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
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
  for (const JobResult& result : results) rows.push_back(cells_of(result, printable_name(result.name)));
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
    if (!result.message.empty()) text += cat(printable_name(result.name), ": ", result.message, "\n");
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
