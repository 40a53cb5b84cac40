#include "cli/jobs_file.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/config.h"
#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

using Json = nlohmann::ordered_json;
constexpr size_t kMostJobs = 100'000;

/// Removes a key, and gives its one value or nothing.
std::string take_out(Settings& settings, const std::string& key) {
  const auto node = settings.extract(key);
  if (node.empty() || node.mapped().empty()) return "";
  require(node.mapped().size() == 1, "'", key, "' takes one value; several go into the matrix");
  return node.mapped().front();
}

/// A key that is no flag of a conversion, and whose value is a path relative to the jobs file.
Flag path_key(const std::string& name) { return {.spelling = "--" + name, .target = {.path_use = PathUse::kRead}}; }

/// What a matrix value adds to a job's name.
std::string label_of(const Json& value) {
  if (value.is_null()) return "none";
  std::vector<std::string> parts;
  for (const Json& part : value) {
    std::string text = part.is_string() ? part.get<std::string>() : part.dump();
    text.erase(text.find_last_not_of('/') + 1);
    const std::filesystem::path file = text;
    parts.push_back(file.extension() == ".json" ? file.stem() : file.filename());
  }
  return join(parts, "_");
}

class JobsReader {
 public:
  JobsReader(const std::string& path, Flags known) : path_(path), known_(std::move(known)) {}

  JobsFile read(const Settings& typed) {
    const Json root = read_settings_file(path_);
    require(root.is_structured(), path_, R"( must hold jobs, like {"jobs": ["a.onnx", "b.onnx"]})");
    const Json jobs = root.is_array() ? root : read_sections(root);
    require(jobs.is_array() && !jobs.empty(), path_, ": 'jobs' must be a list of one or more models or objects");
    for (const Json& job : jobs) {
      Settings settings = typed;
      settings.merge(settings_of(job.is_string() ? Json{{"model", job}} : job, known_, path_));
      expand(settings, 0, "");
    }
    return std::move(file_);
  }

 private:
  struct Choice {
    std::string label;
    Settings settings;
  };

  struct Axis {
    std::string flag;  ///< Empty if its values are all objects, and its key only a title.
    std::vector<Choice> choices;
  };

  /// Takes in all but the jobs, and gives those. Without any there is one, which the matrix or the defaults fill in.
  Json read_sections(const Json& root) {
    Json jobs = Json::array({Json::object()});
    for (const auto& item : root.items()) {
      const std::string key = known_key(item.key(), {"defaults", "matrix", "jobs", "output-dir"}, path_);
      if (key == "defaults") {
        defaults_ = settings_of(item.value(), known_, path_);
      } else if (key == "matrix") {
        read_matrix(item.value());
      } else if (key == "jobs") {
        jobs = item.value();
      } else {
        Settings folder = settings_of({{key, item.value()}}, Flags{path_key(key)}, path_);
        file_.output_dir = take_out(folder, key);
      }
    }
    return jobs;
  }

  void read_matrix(const Json& matrix) {
    constexpr size_t kMostAxes = 64;
    require(matrix.is_object() && matrix.size() <= kMostAxes, path_,
            R"(: write the matrix like {"soc": ["cpu", "npu310"]})");
    for (const auto& item : matrix.items()) {
      require(item.value().is_array() && !item.value().empty(), path_, ": '", item.key(),
              "' of the matrix must be a list of values");
      Axis& axis = axes_.emplace_back();
      for (const Json& value : item.value()) {
        if (!value.is_object()) axis.flag = known_key(item.key(), names_of(known_), path_);
        const Json keys = value.is_object() ? value : Json::object({{axis.flag, value}});
        Choice choice{.settings = settings_of(keys, known_, path_)};
        // A model needs no label, since the job is named after it.
        if (!choice.settings.contains("model")) {
          choice.label = value.is_object() ? take_out(choice.settings, "name") : label_of(value);
          require(!choice.label.empty(), path_, ": give each value of '", item.key(), "' in the matrix a \"name\"");
        }
        axis.choices.push_back(std::move(choice));
      }
    }
  }

  /// Adds a job for each combination of the values of this axis and all later ones.
  void expand(const Settings& settings, size_t axis, const std::string& suffix) {
    if (axis == axes_.size()) return add_job(settings, suffix);
    if (settings.contains(axes_[axis].flag)) return expand(settings, axis + 1, suffix);
    for (const Choice& choice : axes_[axis].choices) {
      Settings chosen = settings;
      chosen.insert(choice.settings.begin(), choice.settings.end());
      expand(chosen, axis + 1, choice.label.empty() ? suffix : cat(suffix, "-", choice.label));
    }
  }

  void add_job(Settings settings, const std::string& suffix) {
    require(file_.jobs.size() < kMostJobs, path_, " makes more than ", kMostJobs, " jobs; split it");
    settings.insert(defaults_.begin(), defaults_.end());
    const std::string model = take_out(settings, "model");
    require(!model.empty(), path_, ": job ", file_.jobs.size() + 1, " has no \"model\"");
    settings["model"] = {model};
    std::string name = take_out(settings, "name");
    if (name.empty()) name = std::filesystem::path(model).stem();
    name += suffix;
    require(name.find('/') == std::string::npos, path_, ": the name '", name,
            "' becomes a file name, so it cannot hold a slash");
    file_.jobs.push_back({.name = name, .settings = std::move(settings)});
  }

  const std::string& path_;
  Flags known_;
  Settings defaults_;
  std::vector<Axis> axes_;
  JobsFile file_;
};

}  // namespace

JobsFile read_jobs_file(const std::string& path, const Flags& known, const Settings& typed) {
  const Flags job_keys{path_key("model"), path_key("config"), {.spelling = "--name"}};
  return JobsReader(path, known + job_keys).read(typed);
}

}  // namespace omf
