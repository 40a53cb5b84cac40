#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "optimizer/soc.h"

namespace omf {

/// What the target and the user have decided before any measurement.
struct Constraints {
  Soc soc;
  std::vector<std::string> keep_float;              ///< Globs, as for --cpu-nodes.
  std::map<std::string, std::string> float_layers;  ///< Further layers, by name, each with its reason.
  bool needs_fixed_scales = false;                  ///< As an export does, which cannot find any at run time.

  /// Whether the user or the target forbids INT8 for a layer, however well it would do.
  bool rule_out_int8(const Node& layer) const;
  /// Why a layer has to stay in float, if it has to.
  std::optional<std::string> float_reason(const Graph& graph, const Node& layer) const;
};

/// Why the target cannot run a layer well in INT8, if it cannot.
std::optional<std::string> target_float_reason(const Graph& graph, const Node& layer, const Soc& soc);

}  // namespace omf
