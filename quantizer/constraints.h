#pragma once

#include <optional>
#include <string>
#include <vector>

#include "optimizer/soc.h"

namespace omf {

/// What the target and the user have decided before any measurement.
struct Constraints {
  Soc soc;
  std::vector<std::string> keep_float;  ///< Globs, as for --cpu-nodes.

  /// Why a layer has to stay in float, if it has to.
  std::optional<std::string> float_reason(const Node& layer) const;
};

}  // namespace omf
