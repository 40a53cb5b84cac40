#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/keys.h"

namespace omf {

/// One conversion of a batch.
struct Job {
  std::string name, model;
  /// A command that converts the model and prints a JobResult; see convert_as_job().
  std::vector<std::string> command;
  bool sets_threads = false;
  SealKeys keys;        ///< What its container has to be signed and encrypted with.
  std::string problem;  ///< Why it cannot start, if it cannot.
};

enum class JobStatus : uint8_t {
  kNotRun,
  kPassed,
  kGateMissed,
  kRegressed,
  kFailed,
  kCrashed,
  kTimedOut,
};

/// As the summary spells it: "gate_missed".
const char* name_of(JobStatus status);

/// A metric against the labels. It runs from 0 to 1, and more is better.
struct JobMetric {
  std::string name;
  double before = 0, after = 0;  ///< Of the float model, and of the container.
};

struct JobTask {
  std::string kind;
  double agreement = 0;
  bool nothing_found = false;       ///< Neither model found anything, so they agree to no purpose.
  std::optional<JobMetric> metric;  ///< Set if there were labels.
};

/// What a summary shows of a job's report.
struct JobFigures {
  std::string soc, quantization, sample_source;
  std::map<std::string, double> cosines;  ///< The mean, by output.
  int64_t container_bytes = 0;
  double int8_share = 0, npu_share = 0;
  // Summaries of the first release lack these.
  std::map<std::string, double> fidelities;  ///< By output.
  std::optional<JobTask> task;
  std::vector<std::string> unmeasured_shapes;  ///< Those that no sample fits.

  double worst_cosine() const;
  /// Whether accuracy was measured on noise, for want of samples.
  bool is_synthetic() const { return sample_source == "synthetic"; }
};

struct JobResult {
  JobStatus status = JobStatus::kNotRun;
  std::string message;  ///< Why it did not pass.
  std::string name, model;
  std::string container;  ///< Empty unless it was written.
  bool cached = false;
  double seconds = 0;
  std::vector<std::string> warnings;
  std::optional<JobFigures> figures;

  /// It was converted, but is not good enough.
  bool fell_short() const { return status == JobStatus::kGateMissed || status == JobStatus::kRegressed; }

  static JobResult failed(const std::string& cause) { return {.status = JobStatus::kFailed, .message = cause}; }
  static JobResult timed_out(int seconds);
  /// For a process that ended without a result. `log` is what it printed.
  static JobResult crashed(const std::string& how, std::string_view log);

  /// One line, which is how a job's process answers.
  std::string to_json() const;
  /// Gives nothing unless the text is a whole result.
  static std::optional<JobResult> from_json(std::string_view text);
};

/// Receives the result of a job, by its index.
using ResultSink = std::function<void(size_t, JobResult)>;

/// The JSON summary; docs/batch.md lists its keys.
std::string results_to_json(const std::vector<JobResult>& results);
std::vector<JobResult> read_results(const std::string& path);

/// The figures and verdict in a JSON report.
JobResult result_of_report(std::string_view report);

}  // namespace omf
