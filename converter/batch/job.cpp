// Job results as JSON. Keys may be added to, never changed: old summaries serve as baselines.
#include "converter/batch/job.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "converter/choices.h"
#include "format/error.h"
#include "support/json_error.h"
#include "support/text.h"

namespace omf {
namespace {

using Json = nlohmann::ordered_json;
constexpr int kSummaryVersion = 1;
constexpr NameTable<JobStatus, 7> kJobStatuses{{{"not_run", JobStatus::kNotRun},
                                                {"passed", JobStatus::kPassed},
                                                {"gate_missed", JobStatus::kGateMissed},
                                                {"regressed", JobStatus::kRegressed},
                                                {"failed", JobStatus::kFailed},
                                                {"crashed", JobStatus::kCrashed},
                                                {"timed_out", JobStatus::kTimedOut}}};

Json encode_task(const JobTask& task) {
  Json entry{{"kind", task.kind}, {"agreement", task.agreement}, {"nothing_found", task.nothing_found}};
  if (task.metric) {
    entry["metric"] = {{"name", task.metric->name}, {"before", task.metric->before}, {"after", task.metric->after}};
  }
  return entry;
}

/// JSON has no NaN, and writes null for it. That counts as the worst that a figure can be.
double figure_in(const Json& value) { return value.is_null() ? 0 : value.get<double>(); }

/// Reads the "task" of a report too, which has the same keys and more.
JobTask decode_task(const Json& entry) {
  JobTask task{.kind = entry.at("kind"),
               .agreement = figure_in(entry.at("agreement")),
               .nothing_found = entry.value("nothing_found", false)};
  if (entry.contains("metric")) {
    const Json& metric = entry.at("metric");
    task.metric = JobMetric{
        .name = metric.at("name"), .before = figure_in(metric.at("before")), .after = figure_in(metric.at("after"))};
  }
  return task;
}

Json encode_result(const JobResult& result) {
  Json entry{{"name", result.name},       {"status", name_of(result.status)}, {"message", result.message},
             {"model", result.model},     {"container", result.container},    {"cached", result.cached},
             {"seconds", result.seconds}, {"warnings", result.warnings}};
  if (!result.figures) return entry;
  const JobFigures& figures = *result.figures;
  entry["figures"] = {{"soc", figures.soc},
                      {"quantization", figures.quantization},
                      {"sample_source", figures.sample_source},
                      {"cosines", figures.cosines},
                      {"container_bytes", figures.container_bytes},
                      {"int8_share", figures.int8_share},
                      {"npu_share", figures.npu_share},
                      {"fidelities", figures.fidelities},
                      {"unmeasured_shapes", figures.unmeasured_shapes},
                      {"unverified", figures.is_synthetic()}};
  if (figures.task) entry["figures"]["task"] = encode_task(*figures.task);
  return entry;
}

JobStatus parse_status(const std::string& name) {
  for (const NamedValue<JobStatus>& status : kJobStatuses) {
    if (name == status.name) return status.value;
  }
  fail("unknown status '", name, "'");
}

JobFigures decode_figures(const Json& figures) {
  return {.soc = figures.at("soc"),
          .quantization = figures.at("quantization"),
          .sample_source = figures.at("sample_source"),
          .cosines = figures.at("cosines"),
          .container_bytes = figures.at("container_bytes"),
          .int8_share = figures.at("int8_share"),
          .npu_share = figures.at("npu_share"),
          .fidelities = figures.value("fidelities", Json::object()),
          .task = figures.contains("task") ? std::optional(decode_task(figures.at("task"))) : std::nullopt,
          .unmeasured_shapes = figures.value("unmeasured_shapes", std::vector<std::string>())};
}

JobResult decode_result(const Json& entry) {
  JobResult result{.status = parse_status(entry.at("status")),
                   .message = entry.at("message"),
                   .name = entry.at("name"),
                   .model = entry.at("model"),
                   .container = entry.at("container"),
                   .cached = entry.at("cached"),
                   .seconds = entry.at("seconds"),
                   .warnings = entry.at("warnings")};
  if (entry.contains("figures")) result.figures = decode_figures(entry.at("figures"));
  return result;
}

JobFigures figures_of_report(const Json& report) {
  JobFigures figures{.soc = report.at("soc"),
                     .quantization = report.at("quantization"),
                     .sample_source = report.at("accuracy").at("sample_source"),
                     .container_bytes = report.at("size").at("container_bytes"),
                     .int8_share = report.at("compute").at("int8_share"),
                     .npu_share = report.at("compute").at("npu_share")};
  for (const Json& output : report.at("accuracy").at("outputs")) {
    figures.cosines[output.at("name")] = figure_in(output.at("cosine_mean"));
    figures.fidelities[output.at("name")] = figure_in(output.at("fidelity"));
  }
  for (const Json& shape : report.value("shapes", Json::array())) {
    if (shape.at("samples") == 0) figures.unmeasured_shapes.push_back(shape.at("shape").get<std::string>());
  }
  figures.task = decode_task(report.at("task"));
  return figures;
}

}  // namespace

const char* name_of(JobStatus status) { return name_in(kJobStatuses, status); }

double JobFigures::worst_cosine() const {
  double worst = 1;
  for (const auto& [output, cosine] : cosines) worst = std::min(worst, cosine);
  return worst;
}

JobResult JobResult::timed_out(int seconds) {
  return {.status = JobStatus::kTimedOut,
          .message = cat("not done after ", seconds, " s; raise --timeout, or calibrate on fewer samples"),
          .seconds = static_cast<double>(seconds)};
}

JobResult JobResult::crashed(const std::string& how, std::string_view log) {
  log = log.substr(0, log.find_last_not_of('\n') + 1);
  const std::string_view last_line = log.substr(log.rfind('\n') + 1);
  return {.status = JobStatus::kCrashed, .message = log.empty() ? how : cat(how, "; its last line was: ", last_line)};
}

std::string JobResult::to_json() const {
  return encode_result(*this).dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::optional<JobResult> JobResult::from_json(std::string_view text) {
  const Json entry = Json::parse(text, nullptr, false);
  return entry.is_object() ? std::optional(decode_result(entry)) : std::nullopt;
}

std::string results_to_json(const std::vector<JobResult>& results) {
  Json root{{"schema_version", kSummaryVersion},
            {"omforge_version", OMFORGE_VERSION},
            {"passed", std::ranges::count(results, JobStatus::kPassed, &JobResult::status) == std::ssize(results)},
            {"jobs", Json::array()}};
  for (const JobResult& result : results) root["jobs"].push_back(encode_result(result));
  return root.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::vector<JobResult> read_results(const std::string& path) {
  const std::string text = read_text_file(path);
  std::vector<JobResult> results;
  try {
    const Json root = Json::parse(text);
    for (const Json& entry : root.at("jobs"))
      results.push_back(with_context(path, [&] { return decode_result(entry); }));
  } catch (const Json::parse_error& error) {
    fail_for_json(path, error);
  } catch (const Json::exception&) {
    fail(path, " is not a batch summary; write one with --summary FILE.json");
  }
  return results;
}

JobResult result_of_report(std::string_view report) {
  const Json root = Json::parse(report);
  std::vector<std::string> missed;
  for (const Json& gate : root.at("gates")) {
    if (gate.at("passed") == false)
      missed.push_back(cat(gate.at("flag").get<std::string>(), " is not met: ", gate.at("verdict").get<std::string>()));
  }
  return {.status = missed.empty() ? JobStatus::kPassed : JobStatus::kGateMissed,
          .message = join(missed, "; "),
          .warnings = root.at("warnings"),
          .figures = figures_of_report(root)};
}

}  // namespace omf
