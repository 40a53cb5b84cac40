#include "cli/job_list.h"

#include <filesystem>
#include <set>

#include "cli/config.h"
#include "cli/context.h"
#include "cli/jobs_file.h"
#include "support/process.h"
#include "support/text.h"

namespace omf {
namespace {

namespace fs = std::filesystem;
constexpr std::array kDestinationFlags{"output", "report", "save-quant-params"};

/// Receives a job's settings, so that a bad one is found before anything starts.
struct Trial {
  ConvertOptions options;
  KeyFlags keys;
  int threads = 0;
  Flags flags = convert_flags(options, keys, threads);
};

JobsFile jobs_in_folder(const std::string& folder, Settings settings) {
  std::set<fs::path> models;
  for (const fs::directory_entry& item : fs::directory_iterator(folder)) {
    const std::string name = lowercase(item.path().filename().string());
    if (name.ends_with(".onnx") && !name.starts_with('.')) models.insert(item.path());
  }
  require(!models.empty(), folder, " holds no .onnx file; subfolders are not searched");
  JobsFile found{folder};
  for (const fs::path& model : models) {
    settings["model"] = {model};
    found.jobs.push_back({model.stem(), settings});
  }
  return found;
}

void add_config(Settings& settings, const Flags& flags) {
  const auto named = settings.extract("config");
  const std::vector<std::string> paths =
      named ? named.mapped() : std::vector{config_beside(settings.at("model").front())};
  for (const std::string& path : paths) {
    if (path.empty()) continue;
    Settings config = read_config(path, names_of(flags));
    // Several jobs may read it, and cannot all write there.
    for (const char* flag : kDestinationFlags) config.erase(flag);
    with_context(path, [&] { apply_settings(config, Trial().flags); });
    settings.merge(config);
  }
}

void name_destinations(Settings& settings, const std::string& name, const fs::path& output_dir) {
  constexpr std::string_view kPlaceholder = "{name}";
  for (const char* flag : kDestinationFlags) {
    if (!settings.contains(flag)) continue;
    for (std::string& path : settings.at(flag)) {
      for (size_t at = 0; (at = path.find(kPlaceholder, at)) != std::string::npos; at += name.size())
        path.replace(at, kPlaceholder.size(), name);
    }
  }
  if (settings["output"].empty()) settings["output"] = {output_dir / (name + ".omf")};
  settings.insert({"report", {output_dir / (name + ".report.json")}});
}

Job job_of(JobsFile::Entry& entry, const std::string& output_dir) {
  Settings& settings = entry.settings;
  Job job{entry.name, settings.at("model").front(), {own_executable(), kJobCommand}};
  name_destinations(settings, job.name, output_dir);
  Trial trial;
  with_context(cat("job '", job.name, "'"), [&] { apply_settings(settings, trial.flags); });
  try {
    add_config(settings, trial.flags);
    trial.keys.for_writing();  // So that a key given in place of its file goes no further.
  } catch (const Error& error) {
    job.problem = error.what();
  }
  for (const auto& [flag, values] : settings) {
    for (const std::string& value : values) job.command.push_back(cat("--", flag, "=", value));
  }
  job.sets_threads = !settings["threads"].empty();
  return job;
}

/// Who reads or writes each file, so that none is written over.
class Claims {
 public:
  void read(const std::string& path, const std::string& role) { owners_.emplace(resolved(path), role); }

  void write(const std::string& path, const std::string& role, const char* remedy) {
    const auto [owner, fresh] = owners_.emplace(resolved(path), role);
    if (!fresh) fail_as(ErrorKind::kUsage, path, " would be both ", owner->second, " and ", role, "; ", remedy);
  }

 private:
  static fs::path resolved(const std::string& path) {
    std::error_code error;
    const fs::path real = fs::weakly_canonical(fs::absolute(path), error);
    return error ? fs::absolute(path) : real;
  }

  std::map<fs::path, std::string> owners_;
};

}  // namespace

std::vector<Job> list_jobs(const std::string& source, Settings typed, BatchOptions& options) {
  const std::vector<std::string> known = names_of(Trial().flags);
  std::erase_if(typed,
                [&](const auto& item) { return item.first != "config" && std::ranges::count(known, item.first) == 0; });
  require(!lowercase(source).ends_with(".onnx") || fs::is_directory(source), source,
          " is one model; give its folder, or use `omforge convert`");
  JobsFile file = fs::is_directory(source) ? jobs_in_folder(source, typed) : read_jobs_file(source, known, typed);
  if (options.output_dir.empty()) options.output_dir = file.output_dir;
  if (options.output_dir.empty())
    options.output_dir = fs::path(source).has_parent_path() ? fs::path(source).parent_path() : ".";

  Claims claims;
  claims.read(source, "the jobs file");
  for (const std::string& path : options.baselines) claims.read(path, "the baseline");
  for (const JobsFile::Entry& entry : file.jobs) claims.read(entry.settings.at("model").front(), "a model");
  for (const std::string& path : options.summaries) claims.write(path, "a summary", "choose another name");
  std::set<std::string> names;
  std::vector<Job> jobs;
  for (JobsFile::Entry& entry : file.jobs) {
    if (!names.insert(entry.name).second)
      fail_as(ErrorKind::kUsage, "two jobs are named '", entry.name, "'; give one a \"name\" in a jobs file");
    jobs.push_back(job_of(entry, options.output_dir));
    for (const char* flag : kDestinationFlags) {
      for (const std::string& path : entry.settings[flag])
        claims.write(path, cat("the ", flag, " of '", entry.name, "'"), "put {name} into the path");
    }
  }
  return jobs;
}

}  // namespace omf
