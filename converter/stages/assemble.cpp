#include "converter/stages/assemble.h"

#include "converter/stages/ports.h"
#include "optimizer/lower.h"
#include "optimizer/partition.h"
#include "quantizer/equalize.h"

namespace omf {

AssembledModel assemble_model(const PlacedModel& placed, const QuantScheme& scheme, const QuantPlan& plan,
                              const PortOptions& ports, const Soc& soc) {
  AssembledModel assembled;
  assembled.model.soc = soc.name;
  assembled.model.quantization = scheme.name();
  assembled.model.producer = "omforge " OMFORGE_VERSION;

  const PortRanges ranges{
      .graph = placed.calibrated().graph, .statistics = placed.calibrated().statistics, .plan = plan};
  for (const PlacedShape& shape : placed.shapes) {
    Graph graph = apply_scheme(equalize(shape.graph, plan.gains), scheme, plan);
    change_port_types(graph, ports, soc, ranges);
    std::vector<Partition> partitions = partition(graph, soc);
    if (assembled.model.programs.empty()) assembled.estimate = estimate(graph, partitions, soc);
    assembled.model.programs.push_back(lower(graph, std::move(partitions)).program);
  }
  return assembled;
}

}  // namespace omf
