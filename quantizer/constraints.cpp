#include "quantizer/constraints.h"

#include "optimizer/placement.h"

namespace omf {

std::optional<std::string> Constraints::float_reason(const Node& layer) const {
  for (const std::string& pattern : keep_float) {
    if (matches_node(pattern, layer)) return "--keep-float " + pattern;
  }
  if (!soc.allows_int8(layer)) return cat(soc.name, " has no INT8 ", name_of(layer.op));
  return std::nullopt;
}

}  // namespace omf
