#include "converter/batch/slurm_client.h"

#include <unistd.h>

#include <set>

#include "format/error.h"
#include "support/process.h"
#include "support/text.h"

namespace omf {
namespace {

/// SQUEUE_PARTITION and its kin filter what those commands see. One that hid our tasks would look like an empty queue.
std::vector<std::string> without_user_filters(const std::vector<std::string>& command) {
  std::vector<std::string> unfiltered{"env"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.starts_with("SQUEUE_") || variable.starts_with("SCANCEL_"))
      unfiltered.insert(unfiltered.end(), {"-u", std::string(variable.substr(0, variable.find('=')))});
  }
  unfiltered.insert(unfiltered.end(), command.begin(), command.end());
  return unfiltered;
}

}  // namespace

bool SlurmTask::has_ended() const {
  static const std::set<std::string> stopped{"BOOT_FAIL",     "CANCELLED", "DEADLINE", "NODE_FAIL",
                                             "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"};
  return ended_by_itself() || stopped.contains(state);
}

SlurmClient::SlurmClient(std::string name, std::vector<std::string> sbatch_flags)
    : name_(std::move(name)), sbatch_flags_(std::move(sbatch_flags)) {}

std::vector<std::string> SlurmClient::about_our_jobs(std::vector<std::string> command) const {
  command.push_back("--name=" + name_);
  if (!cluster_.empty()) command.push_back("--clusters=" + cluster_);
  return command;
}

std::optional<std::string> SlurmClient::output_of(const std::vector<std::string>& command) {
  const Process::Ending ending = Process(without_user_filters(command), Process::Role::kHelper).wait();
  if (ending.succeeded()) return ending.out;
  complaint_ = trimmed(ending.err, "\n");
  return std::nullopt;
}

std::optional<std::string> SlurmClient::submit(const std::string& script, const std::optional<Array>& array) {
  std::vector<std::string> command{"sbatch", "--output=/dev/null", "--no-requeue"};
  command.insert(command.end(), sbatch_flags_.begin(), sbatch_flags_.end());
  command.insert(command.end(), {"--parsable", "--job-name=" + name_});
  if (array) {
    const std::string throttle = array->most_at_once > 0 ? cat("%", array->most_at_once) : "";
    command.push_back(cat("--array=0-", array->tasks - 1, throttle));
  }
  command.push_back(script);
  const std::optional<std::string> answer = output_of(command);
  if (!answer) return std::nullopt;
  const std::string line = answer->substr(0, answer->find('\n'));  // "123", or "123;cluster".
  const size_t semicolon = line.find(';');
  if (semicolon != std::string::npos) cluster_ = line.substr(semicolon + 1);
  return line.substr(0, semicolon);
}

std::optional<std::map<std::string, SlurmTask>> SlurmClient::tasks() {
  // The first field marks our lines among whatever else squeue prints.
  const std::optional<std::string> listing =
      output_of(about_our_jobs({"squeue", "--all", "--array", "--states=all", "--noheader", "--format=task|%i|%T|%r"}));
  if (!listing) return std::nullopt;
  std::map<std::string, SlurmTask> found;
  for (const std::string& line : split_lines(*listing)) {
    const std::vector<std::string> fields = split(line, '|');
    if (fields.size() >= 4 && fields[0] == "task") found[fields[1]] = {.state = fields[2], .reason = fields[3]};
  }
  return found;
}

bool SlurmClient::cancel_all() { return output_of(cancel_command()).has_value(); }

}  // namespace omf
