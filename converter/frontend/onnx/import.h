#pragma once

#include <map>
#include <string>

#include "optimizer/graph.h"

namespace omf {

/// Shapes for a model's inputs, by name.
using InputShapes = std::map<std::string, Shape>;

/// Reads "a:1,3,224,224;b:1,4". Names may contain colons.
InputShapes parse_input_shapes(const std::string& text);

struct ImportOptions {
  InputShapes shapes;
  std::vector<std::string> outputs;  ///< Tensors to cut the graph at, in place of its own outputs.
};

struct ImportedModel {
  Graph graph;
  std::vector<std::string> notices;
  std::map<std::string, int> operator_counts;  ///< By ONNX operator type.
  std::string producer;
  int64_t opset = 0;
  int64_t bytes = 0;  ///< Of the file and the external data that was read.
};

/// Reads an ONNX file into the IR. If some nodes cannot be imported, one error lists them all.
ImportedModel import_onnx(const std::string& path, const ImportOptions& options = {});

struct DeclaredInput {
  std::string name;
  int rank;
  bool is_float;
};

/// A model's inputs, without importing it.
std::vector<DeclaredInput> declared_inputs(const std::string& path);

/// The page docs/operators.md, made from the import rules and the built-in SoC profiles.
std::string operator_page();

}  // namespace omf
