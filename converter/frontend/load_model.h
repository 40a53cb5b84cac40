#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "converter/frontend/inputs.h"
#include "optimizer/graph.h"

// The way in for source models. Nothing outside this folder needs to know their format.

namespace omf {

struct ImportOptions {
  InputShapes shapes;                ///< For inputs whose dimensions the model leaves open.
  std::vector<std::string> outputs;  ///< Tensors to cut the graph at, in place of its own outputs.
  FixedInputs fixed_inputs;          ///< Inputs that become constants.
  NamedLengths dimensions;           ///< For open dimensions, wherever they occur.
  bool keeps_folded_nodes = false;   ///< Leaves Graph::folded_nodes, and all dead nodes and constants, in the graph.
  int64_t max_trips = kDefaultMaxTrips;  ///< The bound for a loop that has none of its own.
};

/// (pixel - mean) / deviation, as in Preprocessing.
struct PixelNormalization {
  std::vector<float> mean, deviation;
};

struct ImportedModel {
  Graph graph;  ///< As the file describes it, with constants folded. No pass has run on it.
  std::vector<std::string> notices;
  std::vector<std::string> files;  ///< Those that were read: the model, then its external weights.
  int64_t bytes = 0;               ///< Of those files.

  // What the file itself says about its use.
  std::optional<PixelNormalization> normalization;  ///< For its one input, an NHWC picture.
  std::vector<std::string> class_names;

  std::string format;                          ///< "ONNX" or "TFLite"
  std::string format_version;                  ///< "opset 13"
  std::string producer;                        ///< The tool that wrote the file.
  std::map<std::string, int> operator_counts;  ///< By the format's own operator names.
};

/// Reads a model into the IR. If some nodes cannot be imported, one error lists them all.
ImportedModel load_model(const std::string& path, const ImportOptions& options = {});

/// Does what load_model() does for one file, and is much quicker from its second call on. One thread may call it at a
/// time.
using ModelLoader = std::function<ImportedModel(const ImportOptions&)>;
ModelLoader loader_for_many_shapes(const std::string& path);

// These read the file but do not import it, so they need no input shapes.

/// The inputs that the model's user has to give.
std::vector<DeclaredInput> declared_inputs(const std::string& path);
/// Every file that load_model() could read: `path`, then the external weights in the order of their names.
std::vector<std::string> model_files(const std::string& path);

/// The text that the file holds under a name, beside its graph.
std::optional<std::string> model_attachment(const std::string& path, const std::string& name);

/// Whether a file's name is that of a model which load_model() reads.
bool has_model_extension(const std::filesystem::path& path);

/// The page docs/operators.md, made from the import rules and the built-in SoC profiles.
std::string operator_page();

}  // namespace omf
