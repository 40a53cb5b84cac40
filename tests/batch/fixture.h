#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"

namespace omf::test {

/// A folder with two small models, a.onnx and b.onnx, and their samples. Batches run in it.
class BatchFixture {
 protected:
  BatchFixture() {
    for (const char* name : {"a.onnx", "b.onnx"})
      folder.write(name, content_of(source_path("tests/data/v1/model.onnx")));
    folder.write("calib/0.bin", content_of(source_path("tests/data/v1/input.bin")));
  }

  Outcome batch(const Words& arguments, const std::string& prelude = "") const {
    return spawn(Words{OMFORGE_COMMAND, "batch", "--summary=summary.json"} + arguments,
                 cat("cd '", folder.path(), "'; ", prelude));
  }

  Outcome batch_of(const std::string& jobs, const Words& arguments = {}) const {
    folder.write("jobs.json", jobs);
    return batch(Words{"jobs.json"} + arguments);
  }

  /// One key of every job in the last summary, by job name.
  nlohmann::json column(const std::string& key) const {
    nlohmann::json values = nlohmann::json::object();
    const nlohmann::json summary = read_json(folder / "summary.json");
    for (const nlohmann::json& job : summary["jobs"])
      values[job["name"].get<std::string>()] = job.at(nlohmann::json::json_pointer("/" + key));
    return values;
  }

  std::vector<std::filesystem::path> files_under(const std::string& name) const {
    std::vector<std::filesystem::path> files;
    if (!std::filesystem::exists(folder / name)) return files;
    for (const auto& item : std::filesystem::recursive_directory_iterator(folder / name)) {
      if (item.is_regular_file()) files.push_back(item.path());
    }
    return files;
  }

  TempFolder folder;
  Words int8{"--quant=int8", "--calib=calib", "--calib-method=kl"};
};

}  // namespace omf::test
