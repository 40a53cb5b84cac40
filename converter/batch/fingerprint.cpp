#include "converter/batch/fingerprint.h"

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "calibration/labels/read_labels.h"
#include "converter/frontend/load_model.h"
#include "format/container.h"
#include "optimizer/soc.h"
#include "support/cache.h"

namespace omf {
namespace {

std::string file_content(const std::string& path) {
  return path.empty() ? "" : to_hex(crypto::view(digest_of_file(path)));
}

nlohmann::json model_content(const std::string& path) {
  nlohmann::json files = nlohmann::json::array();
  for (const std::string& file : model_files(path)) files.push_back(file_content(file));
  return {{"name", std::filesystem::path(path).filename().string()}, {"files", files}};  // Reports show the name.
}

nlohmann::json fixed_inputs_content(const FixedInputs& fixed) {
  nlohmann::json files = nlohmann::json::array();
  for (const std::string& file : files_of(fixed)) files.push_back(file_content(file));
  return files;
}

std::string samples_content(const std::string& path) {
  return path.empty() ? "" : to_hex(crypto::view(SampleSet::digest_of(path)));
}

nlohmann::json labels_content(const std::string& path) {
  if (!std::filesystem::is_directory(path)) return file_content(path);
  std::set<std::string> classes;
  for (const auto& item : std::filesystem::directory_iterator(path)) {
    if (item.is_directory()) classes.insert(item.path().filename());
  }
  std::map<std::string, std::string> files;
  for (const std::string& file : label_files(path))
    files[std::filesystem::path(file).lexically_relative(path)] = file_content(file);
  // A class folder counts even if it is empty, since it moves the numbers of the others.
  return {{"classes", classes}, {"files", files}};
}

}  // namespace

std::optional<std::string> fingerprint(const ConvertOptions& options) {
  const bool has_head_file = options.postprocess && !options.postprocess->file.empty();
  try {
    // The encryption key is not here, since the cache itself keeps the entries of different keys apart.
    return digest_of_value({{"settings", settings_of(options)},
                            {"signer", options.keys.sign ? key_id(crypto::public_half(*options.keys.sign)) : ""},
                            {"model", model_content(options.model)},
                            {"head", has_head_file ? model_content(options.postprocess->file) : nlohmann::json()},
                            {"fixed_inputs", fixed_inputs_content(options.fixed_inputs)},
                            {"soc", soc_to_json(options.soc)},
                            {"calib", samples_content(options.calib)},
                            {"eval", samples_content(options.eval)},
                            {"labels", labels_content(options.labels)},
                            {"class_names", file_content(options.class_names)},
                            {"quant_params", file_content(options.quant_params)}});
  } catch (const std::runtime_error&) {
    return std::nullopt;  // An Error, or one of the file system. The conversion will say what is wrong.
  }
}

}  // namespace omf
