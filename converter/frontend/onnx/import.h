#pragma once

#include "converter/frontend/load_model.h"

namespace omf {

class ModelFile;
class SharedWeights;

/// Lowers the graph of an ONNX file onto the operator core. It may leave nodes that no output depends on.
/// `shared`, if it is given, serves the imports of this one file.
ImportedModel import_onnx(ModelFile& file, const ImportOptions& options, SharedWeights* shared = nullptr);

}  // namespace omf
