#pragma once

#include <optional>
#include <string>

#include "optimizer/soc.h"
#include "quantizer/plan.h"

namespace omf {

/// Finds the layers that 8 bits cannot serve. It needs no run of the model, so it holds under every calibration method.
class Guards {
 public:
  /// `statistics` are those of `graph`, and `plan` has its ranges. All the arguments must outlive this.
  Guards(const Graph& graph, const Statistics& statistics, const QuantPlan& plan, const Soc& soc);

  /// Why a layer has to stay in float, if it has to.
  std::optional<std::string> float_reason(const Node& layer) const;

 private:
  std::optional<std::string> check_input(const Node& layer) const;
  std::optional<std::string> check_weights(const Node& layer) const;

  const Graph& graph_;
  const Statistics& statistics_;
  const QuantPlan& plan_;
  const Soc& soc_;
  std::vector<std::string> names_;
};

}  // namespace omf
