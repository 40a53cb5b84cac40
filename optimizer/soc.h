#pragma once

#include <map>
#include <string>

#include "optimizer/graph.h"

namespace omf {

/// What an NPU can do with one operator.
struct OperatorSupport {
  bool int8 = false;
  std::map<std::string, int64_t> limits;  ///< Keyed as in the profile: "max_stride".
};

/// A target, as described by a JSON profile; see docs/targets.md.
struct Soc {
  std::string name, description;
  bool has_npu = false;
  bool half_precision = false;  ///< The NPU has no FP32.
  std::map<std::string, OperatorSupport> operators;

  /// Every reason why the NPU cannot run a node. Empty if it can.
  std::vector<std::string> objections(const Graph& graph, const Node& node) const;
  /// Whether a layer may be INT8 on the device that it is placed on.
  bool allows_int8(const Node& layer) const;
};

std::vector<std::string> built_in_socs();
/// A built-in profile, or the one in a .json file.
Soc load_soc(const std::string& name_or_path);

}  // namespace omf
