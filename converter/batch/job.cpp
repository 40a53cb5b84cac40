// Job results as JSON. Keys may be added to, never changed: old summaries serve as baselines.
#include "converter/batch/job.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

using Json = nlohmann::ordered_json;
constexpr int kSummaryVersion = 1;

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
                      {"npu_share", figures.npu_share}};
  return entry;
}

JobStatus parse_status(const std::string& name) {
  for (int index = 0; index <= static_cast<int>(JobStatus::kLast); ++index) {
    if (name == name_of(static_cast<JobStatus>(index))) return static_cast<JobStatus>(index);
  }
  fail("unknown status '", name, "'");
}

JobResult decode_result(const Json& entry) {
  JobResult result{parse_status(entry.at("status")),
                   entry.at("message"),
                   entry.at("name"),
                   entry.at("model"),
                   entry.at("container"),
                   entry.at("cached"),
                   entry.at("seconds"),
                   entry.at("warnings")};
  if (!entry.contains("figures")) return result;
  const Json& figures = entry.at("figures");
  result.figures = JobFigures{figures.at("soc"),      figures.at("quantization"),    figures.at("sample_source"),
                              figures.at("cosines"),  figures.at("container_bytes"), figures.at("int8_share"),
                              figures.at("npu_share")};
  return result;
}

}  // namespace

const char* name_of(JobStatus status) {
  constexpr std::array kNames{"not_run", "passed", "gate_missed", "regressed", "failed", "crashed", "timed_out"};
  static_assert(kNames.size() == static_cast<size_t>(JobStatus::kLast) + 1);
  return kNames[static_cast<size_t>(status)];
}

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
  return {JobStatus::kCrashed, log.empty() ? how : cat(how, "; its last line was: ", last_line)};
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
  } catch (const Json::exception&) {
    fail(path, " is not a batch summary; write one with --summary FILE.json");
  }
  return results;
}

JobResult result_of_report(std::string_view report) {
  const Json root = Json::parse(report);
  JobFigures figures{root.at("soc"), root.at("quantization"), root.at("accuracy").at("sample_source")};
  for (const Json& output : root.at("accuracy").at("outputs"))
    figures.cosines[output.at("name")] = output.at("cosine_mean");
  figures.container_bytes = root.at("size").at("container_bytes");
  figures.int8_share = root.at("compute").at("int8_share");
  figures.npu_share = root.at("compute").at("npu_share");
  std::vector<std::string> missed;
  for (const Json& gate : root.at("gates")) {
    if (gate.at("passed") == false)
      missed.push_back(cat(gate.at("flag").get<std::string>(), " is not met: ", gate.at("verdict").get<std::string>()));
  }
  return {.status = missed.empty() ? JobStatus::kPassed : JobStatus::kGateMissed,
          .message = join(missed, "; "),
          .warnings = root.at("warnings"),
          .figures = figures};
}

}  // namespace omf
