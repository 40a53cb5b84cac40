#pragma once

#include "converter/frontend/load_model.h"
#include "converter/frontend/tflite/entry.h"

namespace omf::tflite {

/// Sets the class names and the normalization of `model` from the file's metadata, where that has them. The model
/// computes the same without, so damaged metadata only gives a notice.
void read_metadata(const ModelFile& file, const Selection& selection, ImportedModel& model);

}  // namespace omf::tflite
