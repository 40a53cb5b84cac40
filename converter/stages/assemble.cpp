#include "converter/stages/assemble.h"

#include "converter/export/expressible.h"
#include "converter/stages/ports.h"
#include "converter/stages/ranges.h"
#include "optimizer/lower.h"
#include "optimizer/partition.h"
#include "quantizer/equalize.h"
#include "support/text.h"

namespace omf {
namespace {

/// Placement saw the float graph. What quantization has made of a node may be something that the NPU cannot run.
void return_illegal_nodes_to_cpu(Graph& graph, const Soc& soc) {
  for (Node& node : graph.nodes) {
    if (!node.placement.on_npu()) continue;
    const std::vector<std::string> objections = soc.objections(graph, node);
    if (!objections.empty()) node.placement = Placement::cpu_because(join(objections, "; "));
  }
}

/// Comes after partitioning, which reorders nodes, so that a program ends in its head. LoadedContainer relies on that.
void add_head(Graph& graph, std::vector<Partition>& partitions, const Graph& head, const Soc& soc) {
  const auto first = static_cast<uint32_t>(graph.nodes.size());
  append_head(graph, head, soc.has_npu ? Placement::cpu_because("it is post-processing") : Placement{});
  const auto count = static_cast<uint32_t>(graph.nodes.size() - first);
  if (partitions.empty() || count == 0) return;  // Without partitions, all is on the CPU.
  if (partitions.back().device != Device::kCpu) partitions.push_back({.device = Device::kCpu, .first = first});
  partitions.back().count += count;
}

}  // namespace

AssembledModel assemble_model(const PlacedModel& placed, const QuantScheme& scheme, const QuantPlan& plan,
                              const PortOptions& ports, const Soc& soc) {
  AssembledModel assembled;
  assembled.model.soc = soc.name;
  assembled.model.quantization = scheme.name();
  assembled.model.producer = "omforge " OMFORGE_VERSION;
  assembled.model.sum_levels = plan.sum_levels;

  const PortRanges ranges{
      .graph = placed.calibrated().graph, .statistics = placed.calibrated().statistics, .plan = plan};
  for (const PlacedShape& shape : placed.shapes) {
    const auto quantized = [&](const Graph& in_float) {
      const QuantPlan own = plan_for_shape(plan, placed.calibrated().graph, in_float, soc);
      Graph graph = apply_scheme(equalize(in_float, own.gains), scheme, own);
      close_states(graph, shape.states);
      return_illegal_nodes_to_cpu(graph, soc);
      change_port_types(graph, ports, soc, ranges);
      return graph;
    };
    if (shape.ranged) {
      if (scheme.for_export) unsupported("--for-export needs fixed shapes; give each dimension one length");
      if (scheme.fp16_arithmetic) unsupported("--fp16-arithmetic needs fixed shapes; give each dimension one length");
      assembled.model.programs.push_back(assemble_ranged_program(*shape.ranged, quantized));
      continue;
    }
    Graph graph = quantized(shape.graph);
    std::vector<Partition> partitions = partition(graph, soc);
    if (shape.head) {
      add_head(graph, partitions, shape.head->graph, soc);
      assembled.model.heads.push_back(lower(shape.head->graph).program);
      assembled.model.postprocess = to_string(shape.head->spec);
    }
    if (assembled.model.programs.empty()) assembled.estimate = estimate(graph, partitions, soc);
    assembled.model.programs.push_back(lower(graph, std::move(partitions)).program);
    if (scheme.fp16_arithmetic) {
      for (Partition& partition : assembled.model.programs.back().partitions) partition.half_precision = true;
    }
    if (scheme.for_export) round_as_exported(assembled.model.programs.back(), plan.sum_levels, *scheme.for_export);
  }
  return assembled;
}

}  // namespace omf
