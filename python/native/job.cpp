#include "job.h"

#include <sstream>

#include "converter/report/forms.h"
#include "converter/report/inspection_json.h"
#include "converter/report/json_text.h"
#include "support/machine.h"

namespace omf::python {
namespace {

/// It is no Error, which some stages would answer with a fallback.
struct Stopped : std::exception {
  const char* what() const noexcept override { return "the job was stopped"; }
};

std::string json_of(const Exported& exported) {
  std::vector<std::string> paths;
  paths.reserve(exported.files.size());
  for (const Exported::File& file : exported.files) paths.push_back(file.path);
  return compact_json({{"files", paths}, {"atc_command", exported.atc_command}});
}

}  // namespace

Job::Outcome Job::run(const std::string& command, const Settings& settings, std::optional<OwnMetric> metric) {
  std::ostringstream printed;
  std::ostringstream complaints;  // They repeat the report's gates.
  Terminal terminal({printed, complaints});
  Context context{.terminal = terminal, .host = host(), .metric = std::move(metric)};
  perform(command, settings, context);

  Outcome outcome{.json = "{}", .text = as_valid_utf8(printed.str())};
  if (const auto* report = std::get_if<Report>(&context.result)) {
    outcome.json = to_json(*report);
    outcome.html = to_html(*report);
  } else if (const auto* inspection = std::get_if<Inspection>(&context.result)) {
    outcome.json = to_json(*inspection);
  } else if (const auto* exported = std::get_if<Exported>(&context.result)) {
    outcome.json = json_of(*exported);
  }
  return outcome;
}

Job::Progress Job::progress() const {
  const std::lock_guard lock(mutex_);
  return progress_;
}

std::vector<std::string> Job::take_notices() {
  const std::lock_guard lock(mutex_);
  return std::exchange(notices_, {});
}

Host Job::host() {
  const auto note_progress = [this](std::string_view step, size_t done, size_t total) {
    const std::lock_guard lock(mutex_);
    progress_ = {std::string(step), done, total};
  };
  const auto throw_if_stopped = [this] {
    if (is_stopped_) throw Stopped();
  };
  const auto keep_notice = [this](const std::string& text) {
    const std::lock_guard lock(mutex_);
    notices_.push_back(as_valid_utf8(text));
  };
  return {.workers = {.threads = available_cores(), .progress = note_progress, .stop_point = throw_if_stopped},
          .notice = keep_notice};
}

}  // namespace omf::python
