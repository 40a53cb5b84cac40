#pragma once

#include "converter/options.h"

namespace omf {

struct InspectOptions {
  std::string file;
  std::string dot;  ///< Where to draw the partitioned graph.
  // For an ONNX model.
  std::string soc = "cpu", input_shape;
  std::vector<std::string> outputs, cpu_nodes;
  // For a container.
  OpenKeys keys;
};

/// Describes a container, or what an ONNX model would become without quantization. Like convert(), it throws with the
/// list of nodes that cannot be converted.
std::string inspect(const InspectOptions& options, const Host& host = {});

/// A table of the built-in SoC profiles.
std::string list_socs();

/// Checks a container as far as the keys allow, and says what was checked.
std::string verify(const std::string& path, const OpenKeys& keys);

}  // namespace omf
