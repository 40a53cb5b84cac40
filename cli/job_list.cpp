#include "cli/job_list.h"

#include <filesystem>
#include <set>

#include "cli/config.h"
#include "cli/context.h"
#include "cli/jobs_file.h"
#include "converter/frontend/load_model.h"
#include "support/file_guard.h"
#include "support/process.h"
#include "support/text.h"

namespace omf {
namespace {

namespace fs = std::filesystem;

/// The flags of a conversion with something to parse into, so that a bad setting is found before any job starts.
struct JobFlags {
  ConvertOptions options;
  KeyFlags keys;
  int threads = 0;
  Flags flags = convert_flags(options, keys, threads);
};

/// The names of the flags that say where a job writes.
const std::vector<std::string>& destination_flags() {
  static const std::vector<std::string> names = [] {
    JobFlags job;
    std::vector<std::string> written;
    for (const Flag& flag : job.flags) {
      if (flag.target.path_use == PathUse::kWritten) written.push_back(flag.name());
    }
    return written;
  }();
  return names;
}

JobsFile jobs_in_folder(const std::string& folder, Settings settings) {
  std::set<fs::path> models;
  for (const fs::directory_entry& item : fs::directory_iterator(folder)) {
    const bool is_hidden = item.path().filename().string().starts_with('.');
    if (has_model_extension(item.path()) && !is_hidden) models.insert(item.path());
  }
  require(!models.empty(), folder, " holds no .onnx file; subfolders are not searched");
  JobsFile found{.output_dir = folder};
  for (const fs::path& model : models) {
    settings["model"] = {model};
    found.jobs.push_back({.name = model.stem(), .settings = settings});
  }
  return found;
}

/// Fills in what the job leaves unset from its config file: the one it names, or else the model's own.
void add_config(Settings& settings, const Flags& flags) {
  const auto named = settings.extract("config");
  const std::vector<std::string> paths =
      named ? named.mapped() : std::vector{config_beside(settings.at("model").front())};
  for (const std::string& path : paths) {
    if (path.empty()) continue;
    Settings config = read_config(path, flags);
    // Several jobs may read it, and cannot all write there.
    for (const std::string& flag : destination_flags()) config.erase(flag);
    with_context(path, [&] { apply_settings(config, JobFlags().flags); });
    settings.merge(config);
  }
}

/// Puts the job's name into the paths that it writes, and adds the default ones.
void name_destinations(Settings& settings, const std::string& name, const fs::path& output_dir) {
  constexpr std::string_view kPlaceholder = "{name}";
  for (const std::string& flag : destination_flags()) {
    if (!settings.contains(flag)) continue;
    for (std::string& path : settings.at(flag)) {
      size_t at = path.find(kPlaceholder);
      while (at != std::string::npos) {
        path.replace(at, kPlaceholder.size(), name);
        at = path.find(kPlaceholder, at + name.size());
      }
    }
  }
  if (settings["output"].empty()) settings["output"] = {output_dir / (name + ".omf")};
  settings.insert({"report", {output_dir / (name + ".report.json")}});
}

Job job_of(JobsFile::Entry& entry, const std::string& output_dir) {
  Settings& settings = entry.settings;
  Job job{.name = entry.name, .model = settings.at("model").front(), .command = {own_executable(), kJobCommand}};
  name_destinations(settings, job.name, output_dir);
  JobFlags parsed;
  with_context(cat("job '", job.name, "'"), [&] { apply_settings(settings, parsed.flags); });
  try {
    add_config(settings, parsed.flags);
    parsed.keys.for_writing();  // So that a key given in place of its file goes no further.
  } catch (const Error& error) {
    job.problem = error.what();
  }
  for (const auto& [flag, values] : settings) {
    for (const std::string& value : values) job.command.push_back(cat("--", flag, "=", value));
  }
  job.sets_threads = !settings["threads"].empty();
  return job;
}

}  // namespace

std::vector<Job> list_jobs(const std::string& source, Settings typed, BatchOptions& options) {
  JobFlags job;
  const std::vector<std::string> known = names_of(job.flags);
  // The other typed flags are about the batch itself.
  std::erase_if(typed,
                [&](const auto& item) { return item.first != "config" && std::ranges::count(known, item.first) == 0; });
  require(!has_model_extension(source) || fs::is_directory(source), source,
          " is one model; give its folder, or use `omforge convert`");
  JobsFile file = fs::is_directory(source) ? jobs_in_folder(source, typed) : read_jobs_file(source, job.flags, typed);
  if (options.output_dir.empty()) options.output_dir = file.output_dir;
  if (options.output_dir.empty())
    options.output_dir = fs::path(source).has_parent_path() ? fs::path(source).parent_path() : ".";

  FileGuard guard;
  guard.reads(source, "the jobs file");
  for (const std::string& path : options.baselines) guard.reads(path, "the baseline");
  for (const JobsFile::Entry& entry : file.jobs) guard.reads(entry.settings.at("model").front(), "a model");
  for (const std::string& path : options.summaries) guard.writes(path, "a summary");
  std::set<std::string> names;
  std::vector<Job> jobs;
  for (JobsFile::Entry& entry : file.jobs) {
    if (!names.insert(entry.name).second)
      fail_as(ErrorKind::kUsage, "two jobs are named '", entry.name, "'; give one a \"name\" in a jobs file");
    jobs.push_back(job_of(entry, options.output_dir));
    for (const std::string& flag : destination_flags()) {
      for (const std::string& path : entry.settings[flag])
        guard.writes(path, cat("the ", flag, " of '", entry.name, "'"), "put {name} into the path");
    }
  }
  return jobs;
}

}  // namespace omf
