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
  require(!models.empty(), folder, " holds no .onnx file, nor a .tflite one; subfolders are not searched");
  JobsFile found{.output_dir = folder};
  for (const fs::path& model : models) {
    settings["model"] = {model};
    found.jobs.push_back({.name = model.stem(), .settings = settings});
  }
  return found;
}

/// Removes the key "config", and gives the files that it names, or else the model's own config if there is one.
std::vector<std::string> take_configs(Settings& settings) {
  const auto named = settings.extract("config");
  std::vector<std::string> paths = named ? named.mapped() : std::vector{config_beside(settings.at("model").front())};
  std::erase(paths, "");
  return paths;
}

/// Fills in what the job leaves unset.
void add_config(Settings& settings, const std::string& path, const Flags& flags) {
  Settings config = read_config(path, flags);
  // Several jobs may read it, and cannot all write there.
  for (const std::string& flag : destination_flags()) config.erase(flag);
  with_context(path, [&] { apply_settings(config, JobFlags().flags); });
  settings.merge(config);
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

SealKeys keys_of(const Settings& settings) {
  JobFlags parsed;
  apply_settings(settings, parsed.flags);
  return parsed.keys.for_writing();
}

/// A bad setting stops the batch before it starts. A bad choice of how to convert fails only its own job.
Settings checked_up_front(Settings settings) {
  for (const char* flag : {"quant", "calib-method", "input-shape", "input-type", "output-type", "input-layout", "color",
                           "layout", "resize"}) {
    settings.erase(flag);
  }
  return settings;
}

Job job_of(JobsFile::Entry& entry, const std::string& output_dir, std::set<std::string>& configs) {
  Settings& settings = entry.settings;
  Job job{.name = entry.name, .model = settings.at("model").front(), .command = {own_executable(), kJobCommand}};
  name_destinations(settings, job.name, output_dir);
  JobFlags parsed;
  with_context(cat("job '", job.name, "'"), [&] { apply_settings(checked_up_front(settings), JobFlags().flags); });
  try {
    apply_settings(settings, parsed.flags);
    for (const std::string& path : take_configs(settings)) {
      configs.insert(path);
      add_config(settings, path, parsed.flags);
    }
    job.keys = keys_of(settings);  // So a key that was given in place of its file goes no further.
  } catch (const Error& error) {
    job.problem = error.what();
  }
  for (const auto& [flag, values] : settings) {
    for (const std::string& value : values) job.command.push_back(cat("--", flag, "=", value));
  }
  job.sets_threads = !settings["threads"].empty();
  return job;
}

/// Each job guards its own files, but only the batch can keep one job from writing over what another reads.
void guard_job_files(FileGuard& guard, const JobsFile::Entry& entry, const Flags& flags) {
  for (const Flag& flag : flags) {
    const auto setting = entry.settings.find(flag.name());
    if (setting == entry.settings.end()) continue;
    const std::string role = cat("the ", flag.name(), " of '", entry.name, "'");
    for (const std::string& value : setting->second) {
      if (flag.target.path_use == PathUse::kWritten) {
        guard.writes(value, role, "put {name} into the path");
      } else if (const auto path = flag.target.path_in(value)) {
        guard.reads(*path, role);
      }
    }
  }
}

void guard_model(FileGuard& guard, const std::string& model) {
  std::vector<std::string> files{model};
  try {
    if (fs::is_regular_file(model)) files = model_files(model);
  } catch (const std::runtime_error&) {
    // An Error, or one of the file system. Its job will say what is wrong, and the others go on.
  }
  for (const std::string& file : files) guard.reads(file, "a model");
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

  std::set<std::string> names, models, configs;
  std::vector<Job> jobs;
  for (JobsFile::Entry& entry : file.jobs) {
    if (!names.insert(entry.name).second) {
      fail_as(ErrorKind::kUsage, "two jobs are named '", entry.name, "'; give one a \"name\" in a jobs file");
    }
    jobs.push_back(job_of(entry, options.output_dir, configs));
    models.insert(jobs.back().model);
  }

  FileGuard guard(ErrorKind::kUsage);  // A clash is a mistake in the list of jobs, as two equal names are.
  guard.reads(source, "the jobs file");
  for (const std::string& path : options.baselines) guard.reads(path, "the baseline");
  for (const std::string& path : configs) guard.reads(path, "a config");
  for (const std::string& path : models) guard_model(guard, path);
  for (const std::string& path : options.summaries) guard.writes(path, "a summary");
  for (const JobsFile::Entry& entry : file.jobs) guard_job_files(guard, entry, job.flags);
  return jobs;
}

}  // namespace omf
