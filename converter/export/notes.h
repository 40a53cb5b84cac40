#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "calibration/samples/sample_source.h"
#include "converter/frontend/inputs.h"
#include "format/program.h"

namespace omf {

/// What a container knows about its model and an exported graph does not. ONNX and TFLite files carry it as JSON, so
/// that `compare` can use them as it would the container.
struct ExportNotes {
  struct ShapeNotes {
    InputShapes inputs;
    Signature raw_outputs;  ///< With a head: the outputs of the source model that it reads.
  };

  struct OutputNotes {
    std::string name;
    std::string whole, count;  ///< If its length varies: the tensors of a TFLite file that it is cut from.
  };

  std::vector<OutputNotes> outputs;
  std::vector<ShapeNotes> shapes;  ///< Those that the file serves.
  std::optional<Preprocessing> preprocessing;
  std::vector<std::string> class_names;
  std::string task, postprocess;          ///< As in Model.
  std::vector<std::string> moved_inputs;  ///< Those that --input-layout has moved to `input_layout`.
  std::optional<Layout> input_layout;

  /// `programs` are those that are exported, and `first` is the number of the first among the model's.
  static ExportNotes of(const Model& model, std::span<const Program> programs, size_t first);
  static ExportNotes parse(const std::string& text);
  std::string text() const;
};

}  // namespace omf
