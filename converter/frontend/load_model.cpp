#include "converter/frontend/load_model.h"

#include <memory>

#include "converter/frontend/lowering/settings.h"
#include "converter/frontend/lowering/shared_weights.h"
#include "converter/frontend/onnx/import.h"
#include "converter/frontend/onnx/inputs.h"
#include "converter/frontend/onnx/model_file.h"
#include "converter/frontend/tflite/import.h"
#include "converter/frontend/tflite/model_file.h"
#include "format/file.h"
#include "support/text.h"

namespace omf {
namespace {

std::string extension_of(const std::filesystem::path& path) { return lowercase(path.extension().string()); }

/// Its content counts as well as its name, since TFLite files are also called .lite or .bin. A pipe cannot be read
/// twice.
bool is_tflite(const std::string& path) {
  return extension_of(path) == ".tflite" ||
         (std::filesystem::is_regular_file(path) && looks_like_tflite(read_file(path)));
}

ImportedModel import_file(const std::string& path, const ImportOptions& options) {
  if (!is_tflite(path)) {
    ModelFile file(path);
    return with_context(path, [&] { return import_onnx(file, options); });
  }
  const Bytes file = read_file(path);
  ImportedModel model = with_context(path, [&] { return import_tflite(file, options); });
  model.files = {path};
  return model;
}

ImportedModel import_with_forced_settings(const ModelLoader& import_once, ImportOptions options) {
  try {
    return import_once(options);
  } catch (const ForcedSetting& setting) {
    options.fixed_inputs[setting.input] = setting.value;
    ImportedModel model = import_with_forced_settings(import_once, options);
    model.notices.push_back(cat("at these shapes the model runs only with ", printable_name(setting.input), "=",
                                setting.value, ", so that input is fixed as if by --set-input"));
    return model;
  }
}

void note_bodies(ImportedModel& model) {
  std::vector<std::string> owners;
  for (const Node& node : model.graph.nodes) {
    const auto* loop = node.as<Loop>();
    if (loop != nullptr)
      owners.push_back(cat("'", printable_name(node.name), "' (at most ", loop->max_trips, " trips)"));
    if (node.as<If>() != nullptr) owners.push_back(cat("'", printable_name(node.name), "'"));
  }
  if (owners.empty()) return;
  model.notices.push_back(
      cat("these loops and branches run on the CPU, and --quant rounds only their weights: ", join(owners)));
}

ImportedModel load_with(const ModelLoader& import_once, const std::string& path, const ImportOptions& options) {
  ImportedModel model = import_with_forced_settings(import_once, options);
  if (!options.keeps_folded_nodes) model.graph.remove_dead_nodes();
  note_bodies(model);
  ensure_passes(cat("the graph imported from ", path), [&] {
    if (!options.keeps_folded_nodes) return model.graph.verify();
    // Dead nodes need not be valid: those that became a body still read its inputs.
    Graph live = model.graph;
    live.remove_dead_nodes();
    live.verify();
  });
  return model;
}

}  // namespace

ImportedModel load_model(const std::string& path, const ImportOptions& options) {
  return load_with([&](const ImportOptions& chosen) { return import_file(path, chosen); }, path, options);
}

ModelLoader loader_for_many_shapes(const std::string& path) {
  if (is_tflite(path)) return [path](const ImportOptions& options) { return load_model(path, options); };
  const auto file = std::make_shared<ModelFile>(path);
  const auto weights = std::make_shared<SharedWeights>();
  const ModelLoader import_once = [path, file, weights](const ImportOptions& options) {
    return with_context(path, [&] { return import_onnx(*file, options, weights.get()); });
  };
  return [import_once, path](const ImportOptions& options) { return load_with(import_once, path, options); };
}

std::vector<DeclaredInput> declared_inputs(const std::string& path) {
  if (!is_tflite(path)) return inputs_of(ModelFile(path).proto().graph());
  const Bytes file = read_file(path);
  return with_context(path, [&] { return tflite_inputs(file); });
}

std::vector<std::string> model_files(const std::string& path) {
  if (is_tflite(path)) return {path};
  const ModelFile file(path);
  return with_context(path, [&] { return file.all_files(); });
}

std::optional<std::string> model_attachment(const std::string& path, const std::string& name) {
  if (!is_tflite(path)) {
    const ModelFile file(path);
    for (const onnx::StringStringEntryProto& entry : file.proto().metadata_props()) {
      if (entry.key() == name) return entry.value();
    }
    return std::nullopt;
  }
  const tflite::ModelFile file(read_file(path));
  for (const tflite::schema::Attachment* attachment : tflite::items_of(file.model().attachments())) {
    if (tflite::text_of(attachment->name()) == name) return std::string(file.buffer(attachment->buffer()).view());
  }
  return std::nullopt;
}

bool has_model_extension(const std::filesystem::path& path) {
  return extension_of(path) == ".onnx" || extension_of(path) == ".tflite";
}

}  // namespace omf
