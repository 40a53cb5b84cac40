#pragma once

#include "converter/frontend/load_model.h"

namespace omf {

class ModelFile;

/// Lowers the graph of an ONNX file onto the operator core. It may leave nodes that no output depends on.
ImportedModel import_onnx(ModelFile& file, const ImportOptions& options);

inline ImportedModel import_onnx(const std::string& path, const ImportOptions& options = {}) {
  return load_model(path, options);
}

}  // namespace omf
