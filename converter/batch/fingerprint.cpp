#include "converter/batch/fingerprint.h"

#include <nlohmann/json.hpp>
#include <set>

#include "converter/frontend/load_model.h"
#include "format/container.h"
#include "optimizer/soc.h"
#include "support/cache.h"

namespace omf {
namespace {

void add_file(Packer& inputs, const std::string& path) {
  inputs.add(path.empty() ? crypto::Digest{} : digest_of_file(path));
}

void add_model(Packer& inputs, const std::string& path) {
  inputs.add(std::filesystem::path(path).filename().string());  // Reports name it.
  for (const std::string& file : model_files(path)) add_file(inputs, file);
}

void add_labels(Packer& inputs, const std::string& path) {
  if (!std::filesystem::is_directory(path)) return add_file(inputs, path);
  std::set<std::string> classes;
  for (const auto& item : std::filesystem::directory_iterator(path)) {
    if (item.is_directory()) classes.insert(item.path().filename());
  }
  inputs.add(crypto::sha256(Packer().add(classes).bytes()));
}

}  // namespace

std::optional<std::string> fingerprint(const ConvertOptions& options) {
  Packer inputs;
  inputs.add("conversion", digest_of_value(settings_of(options)));
  // The cache itself keeps encryption keys apart.
  inputs.add(options.keys.sign ? key_id(crypto::public_half(*options.keys.sign)) : "");
  try {
    add_model(inputs, options.model);
    inputs.add(soc_to_json(options.soc));
    for (const std::string& path : {options.calib, options.eval})
      inputs.add(path.empty() ? crypto::Digest{} : SampleSet::digest_of(path));
    add_labels(inputs, options.labels);
    add_file(inputs, options.class_names);
    add_file(inputs, options.quant_params);
  } catch (const std::runtime_error&) {
    return std::nullopt;  // The conversion will say what is wrong.
  }
  return inputs.bytes();
}

}  // namespace omf
