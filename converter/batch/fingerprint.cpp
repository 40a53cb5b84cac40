#include "converter/batch/fingerprint.h"

#include <set>

#include "converter/frontend/load_model.h"
#include "format/container.h"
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
  // Taken apart like this, a new option does not compile until it is accounted for.
  [[maybe_unused]] const auto& [model, output, soc, quant, calib_method, calib, eval, labels, class_names, input_shapes,
                                outputs, cpu_nodes, keep_float, reports, quant_params, save_quant_params, ports,
                                model_version, image, gates, keys, compress] = options;
  const auto& [input_type, output_type, input_layout] = ports;
  const auto& [mean, deviation, color, resize, layout] = image;
  const auto& [min_cosine, max_size, max_memory, min_npu_share] = gates;

  Packer inputs;
  inputs.add("conversion", quant, calib_method, input_shapes, outputs, cpu_nodes, keep_float);
  inputs.add(model_version, compress, reports.empty(), save_quant_params.empty());
  inputs.add(input_type, output_type, input_layout, mean, deviation, color, resize, layout);
  inputs.add(min_cosine, max_size, max_memory, min_npu_share);
  // The cache itself keeps encryption keys apart.
  inputs.add(keys.sign ? key_id(crypto::public_half(*keys.sign)) : "");
  try {
    add_model(inputs, model);
    inputs.add(soc_to_json(soc));
    for (const std::string& path : {calib, eval})
      inputs.add(path.empty() ? crypto::Digest{} : SampleSet::digest_of(path));
    add_labels(inputs, labels);
    add_file(inputs, class_names);
    add_file(inputs, quant_params);
  } catch (const std::runtime_error&) {
    return std::nullopt;  // The conversion will say what is wrong.
  }
  return inputs.bytes();
}

}  // namespace omf
