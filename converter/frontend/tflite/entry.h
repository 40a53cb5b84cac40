#pragma once

#include <string>
#include <vector>

#include "converter/frontend/load_model.h"
#include "converter/frontend/tflite/model_file.h"

namespace omf::tflite {

/// A subgraph that apps may call: that of a signature or, in a file without any, the first.
struct Entry {
  int64_t subgraph = 0;
  const schema::Signature* signature = nullptr;
};

/// What is to be converted. The shapes and fixed inputs are keyed by the names of tensors, even where the user gave a
/// signature's.
struct Selection {
  Entry entry;
  Shape outputs;  ///< Indices of tensors.
  InputShapes shapes;
  FixedInputs fixed_inputs;
  NamedLengths dimensions;
};

/// The first entry that has every name in `options`. An output may also be a signature's key, for all of its outputs.
Selection select_entry(const ModelFile& file, const ImportOptions& options, std::vector<std::string>& notices);

}  // namespace omf::tflite
