#include <filesystem>

#include "cli/context.h"
#include "cli/job_list.h"
#include "converter/batch/batch.h"
#include "converter/batch/sealing.h"
#include "converter/batch/summaries.h"
#include "converter/batch/worker.h"
#include "support/text.h"

namespace omf {
namespace {

struct BatchRequest {
  std::string source, config;
  BatchOptions options;
  bool uses_cache = true;
  ConvertOptions shared;  ///< Typed values go here only to be checked. Jobs get them as text.
  int threads = 0;
};

constexpr NameTable<Executor, 2> kExecutors{{{"local", Executor::kLocal}, {"slurm", Executor::kSlurm}}};

Target shard_target(Shard& shard) {
  return {.take = [&shard](const std::string& text) {
    const size_t slash = text.find('/');
    const int64_t index = parse_integer(std::string_view(text).substr(0, slash)).value_or(-1);
    const int64_t count = parse_integer(std::string_view(text).substr(slash + 1)).value_or(0);
    const bool is_valid = slash != std::string::npos && count > 0 && index >= 0 && index <= count;
    require(is_valid, "'", text, "' is not valid; write 2/4 for the second of four");
    shard = {.index = static_cast<size_t>(index), .count = static_cast<size_t>(count)};
  }};
}

Flags slurm_flags(BatchOptions& o) {
  const auto passed_on = [&o](const std::string& name, const char* value, const char* help) {
    const auto take = [&o, name](const std::string& text) { o.sbatch_flags.push_back(cat(name, "=", text)); };
    return Flag{name, value, {take}, help};
  };
  return {
      {"--executor", "NAME", choice(o.executor, kExecutors), "local (default) or slurm"},
      passed_on("--partition", "NAME", "Slurm: the partition"),
      passed_on("--account", "NAME", "Slurm: the account"),
      passed_on("--cpus-per-task", "N", "Slurm: cores for each job"),
      passed_on("--mem", "SIZE", "Slurm: memory for each job"),
      passed_on("--time", "TIME", "Slurm: the time limit of each job"),
      {"--sbatch", "FLAG", into(o.sbatch_flags), "Slurm: any other flag of sbatch; may be repeated"},
      {"--retries", "N", integer(o.retries, 0, 100), "Slurm: how often a lost task is submitted again. Default: 2"}};
}

Flags batch_flags(BatchRequest& request) {
  BatchOptions& o = request.options;
  return {
      {"jobs-file", "", into(request.source), "A JSON list of jobs, or a folder of .onnx or .tflite files", kRequired},
      {"--output-dir", "DIR", into(o.output_dir), "Default: the folder of the jobs"},
      {"--jobs", "N", integer(o.jobs, 1, 1'000'000), "How many run at once. Default: one for each core"},
      {"--timeout", "SECONDS", integer(o.timeout, 1, INT32_MAX), "For each job"},
      {"--cache", "DIR", into(o.cache), "Default: .omforge-cache in the output folder"},
      {"--no-cache", "", into(request.uses_cache, false), "Neither read nor write a cache"},
      {"--summary", "FILE", into(o.summaries), "Write a .json, .md or JUnit .xml summary; may be repeated"},
      {"--baseline", "FILE", into(o.baselines), "Exit 3 if a job is worse than in this .json summary; may be repeated"},
      {"--max-cosine-drop", "X", real(o.tolerances.cosine_drop, 0, 2), "Against the baseline. Default: 0.0005"},
      {"--max-task-drop", "X", real(o.tolerances.task_drop, 0, 1), "The same, for agreement and metric. Default: 0.01"},
      {"--max-size-growth", "X", real(o.tolerances.size_growth, 0, 1000), "The same, as a share. Default: 0.01"},
      {"--max-npu-share-drop", "X", real(o.tolerances.npu_share_drop, 0, 1), "The same. Default: 0.01"},
      {"--allow-missing-jobs", "", into(o.tolerances.allows_missing_jobs), "Pass though the baseline has further jobs"},
      {"--shard", "I/N", shard_target(o.shard), "Run only every Nth job, from the Ith"},
      {"--config", "FILE", into(request.config), "Flags as JSON. Default: each model's own"}};
}

ExitStatus status_of(const BatchOutcome& outcome) {
  constexpr int kSignalled = 128;  // As a shell reports it.
  if (outcome.stop_signal != 0) return static_cast<ExitStatus>(kSignalled + outcome.stop_signal);
  ExitStatus status = ExitStatus::kDone;
  for (const JobResult& result : outcome.results) {
    if (result.status == JobStatus::kPassed) continue;
    if (!result.fell_short()) return ExitStatus::kFailed;
    status = ExitStatus::kGateMissed;
  }
  return status;
}

Command batch_command(Context& context) {
  const auto request = std::make_shared<BatchRequest>();
  return {"batch", "Convert many models, here or on Slurm, and skip those that have not changed",
          "batch models/ --soc=npu310 --quant=int8 --output-dir out --summary junit.xml",
          batch_flags(*request) + slurm_flags(request->options) +
              convert_flags(request->shared, context.keys, request->threads),
          [request, &context] {
            BatchOptions& options = request->options;
            const std::vector<Job> jobs = list_jobs(request->source, context.typed, options);
            if (options.cache.empty()) options.cache = std::filesystem::path(options.output_dir) / ".omforge-cache";
            if (!request->uses_cache) options.cache.clear();
            const BatchOutcome outcome = run_batch(jobs, options, context.host);
            // The files come first: printing ends the process if standard output is a closed pipe.
            write_summaries(outcome.results, options.summaries);
            context.terminal.print(summarize(outcome.results));
            context.status = status_of(outcome);
          }};
}

/// What each job's process runs.
Command job_command(Context& context) {
  const auto options = std::make_shared<ConvertOptions>();
  const auto cache = std::make_shared<CacheUse>();
  const auto demand = std::make_shared<SealDemand>();
  const Flags flags{{"--model", "FILE", into(options->model), "", kRequired},
                    {"--cache", "DIR", into(cache->folder)},
                    {"--lookup-only", "", into(cache->lookup_only)},
                    {"--must-sign", "", into(demand->is_signed)},
                    {"--must-encrypt", "", into(demand->is_encrypted)}};
  return {kJobCommand, "", "", flags + convert_flags(*options, context.keys, context.host.workers.threads),
          [=, &context] {
            JobResult result;
            try {
              options->keys = context.keys.for_writing();
              check_keys_arrived(*demand, options->keys);
              result = convert_as_job(*options, *cache, context.host);
            } catch (const InternalError& error) {
              result = JobResult::crashed(error.what(), "");
            } catch (const std::exception& error) {
              result = JobResult::failed(explain(error));
            }
            context.terminal.print(result.to_json());
          }};
}

}  // namespace

Commands batch_commands(Context& context) { return {batch_command(context), job_command(context)}; }

}  // namespace omf
