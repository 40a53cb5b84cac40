#pragma once

#include "converter/stages/plan.h"
#include "optimizer/cost.h"

/// Stage 5: each shape is quantized, partitioned, and given its head and its memory plan.
namespace omf {

struct AssembledModel {
  Model model;                       ///< Its programs and heads, its SoC and its quantization.
  std::optional<Estimate> estimate;  ///< For the first shape.
};

AssembledModel assemble_model(const PlacedModel& placed, const QuantScheme& scheme, const QuantPlan& plan,
                              const PortOptions& ports, const Soc& soc);

}  // namespace omf
