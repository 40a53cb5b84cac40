#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace omf {

/// Where a task stands, as squeue tells it.
struct SlurmTask {
  std::string state;   ///< "PENDING", "TIMEOUT"
  std::string reason;  ///< Why it is pending.

  bool has_ended() const;
  /// Whether its script ran to the end, as opposed to Slurm or a failing node stopping it.
  bool ended_by_itself() const { return state == "COMPLETED" || state == "FAILED"; }
};

/// Slurm's commands, for the jobs of one batch. They are all found by one name, so cancelling needs no job id, and
/// cannot hit anyone else's work.
class SlurmClient {
 public:
  struct Array {
    size_t tasks = 1;
    int most_at_once = 0;  ///< Or 0 for no limit.
  };

  SlurmClient(std::string name, std::vector<std::string> sbatch_flags);

  /// Submits a script as an array, or as a plain job. Gives the job's id, or nothing if Slurm refuses.
  std::optional<std::string> submit(const std::string& script, const std::optional<Array>& array);
  /// Every task that Slurm remembers, by its id: "123_4" in an array. Nothing if Slurm does not answer.
  std::optional<std::map<std::string, SlurmTask>> tasks();
  /// Gives whether that worked.
  bool cancel_all();

  /// What the last command that failed had to say.
  const std::string& complaint() const { return complaint_; }
  std::vector<std::string> cancel_command() const { return about_our_jobs({"scancel"}); }

 private:
  std::vector<std::string> about_our_jobs(std::vector<std::string> command) const;
  std::optional<std::string> output_of(const std::vector<std::string>& command);

  std::string name_, cluster_, complaint_;
  std::vector<std::string> sbatch_flags_;
};

}  // namespace omf
