#pragma once

#include "quantizer/plan.h"

namespace omf {

/// Tensors that share one range, because they are the same values moved about, pooled or concatenated.
struct Site {
  std::vector<std::string> tensors;
  std::vector<ValueId> sources;  ///< The members whose values do not come from other members.
  Range observed;
  bool finite = true;
  int64_t elements = 0;  ///< Of the sources.

  std::vector<std::string> layers;  ///< Those whose input is a member.
  std::vector<std::string>
      side_layers;  ///< Those that it reaches by another way: as a residual, or by a sum, gate or pool.
  bool has_side_readers = false;
  /// Whether it may be kept quantized for all its readers: none of them needs its full precision.
  bool storable = true;
  bool kept_float = false;  ///< Set where measurement has shown that storing it costs too much.

  /// Whether its range is ever needed.
  bool matters() const { return finite && (!layers.empty() || storable); }
};

std::vector<Site> find_sites(const Graph& graph, const Statistics& statistics);

void set_range(QuantPlan& plan, const Site& site, const Range& range, const std::string& rule);
void set_stored(QuantPlan& plan, const Site& site, bool stored);

/// Stores every site that can be, and whose layers are all INT8.
void decide_storage(QuantPlan& plan, const std::vector<Site>& sites);

}  // namespace omf
