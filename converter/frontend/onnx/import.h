#pragma once

#include "converter/frontend/load_model.h"

namespace omf {

class ModelFile;

/// Lowers the graph of an ONNX file onto the operator core. It may leave nodes that no output depends on.
ImportedModel import_onnx(ModelFile& file, const ImportOptions& options);

}  // namespace omf
