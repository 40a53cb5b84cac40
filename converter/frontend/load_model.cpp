#include "converter/frontend/load_model.h"

#include "converter/frontend/onnx/import.h"
#include "converter/frontend/onnx/inputs.h"
#include "converter/frontend/onnx/model_file.h"
#include "support/text.h"

namespace omf {

ImportedModel load_model(const std::string& path, const ImportOptions& options) {
  ModelFile file(path);
  ImportedModel model = with_context(path, [&] { return import_onnx(file, options); });
  model.graph.remove_dead_nodes();
  ensure_passes(cat("the graph imported from ", path), [&] { model.graph.verify(); });
  return model;
}

std::vector<DeclaredInput> declared_inputs(const std::string& path) {
  return inputs_of(ModelFile(path).proto().graph());
}

std::vector<std::string> model_files(const std::string& path) {
  const ModelFile file(path);
  return with_context(path, [&] { return file.all_files(); });
}

bool has_model_extension(const std::filesystem::path& path) { return lowercase(path.extension().string()) == ".onnx"; }

}  // namespace omf
