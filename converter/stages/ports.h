#pragma once

#include "converter/options.h"
#include "optimizer/soc.h"
#include "quantizer/plan.h"

/// Gives a graph's inputs and outputs the layout and the types that were asked for.
namespace omf {

/// Runs on an imported graph, so that the optimizer can cancel the transposes that it adds.
void change_input_layouts(Graph& graph, const PortOptions& ports, const ImageOptions& image, const Host& host);

/// Where 8-bit ports get their ranges: the float graph that was calibrated, and what was found on it.
struct PortRanges {
  const Graph& graph;
  const Statistics& statistics;
  const QuantPlan& plan;
};

/// Runs on a quantized graph, before it is partitioned.
void change_port_types(Graph& graph, const PortOptions& ports, const Soc& soc, const PortRanges& ranges);

}  // namespace omf
