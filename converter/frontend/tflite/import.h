#pragma once

#include "converter/frontend/load_model.h"
#include "format/bytes.h"

namespace omf {

/// Whether a file carries TFLite's identifier.
bool looks_like_tflite(const Bytes& file);

ImportedModel import_tflite(const Bytes& file, const ImportOptions& options);
/// Those of the first signature.
std::vector<DeclaredInput> tflite_inputs(const Bytes& file);

/// The section of docs/operators.md that lists TFLite's operators.
std::string tflite_operator_section();

}  // namespace omf
