#include "optimizer/cost.h"

#include <numeric>
#include <set>

namespace omf {

double CostModel::work(std::span<const size_t> nodes, double int8_gmac_s, double float_gmac_s,
                       double memory_gb_s) const {
  double nanoseconds = 0;
  for (const size_t index : nodes) {
    const Node& node = graph_.nodes[index];
    if (node.as<Reshape>() != nullptr) continue;
    int64_t bytes = graph_.type(node.output()).bytes();
    for (const ValueId id : node.inputs) bytes += id == kAbsent ? 0 : graph_.type(id).bytes();
    const double arithmetic = static_cast<double>(graph_.multiply_accumulates(node)) /
                              (has_int8_products(node.op, graph_.operands(node.inputs)) ? int8_gmac_s : float_gmac_s);
    nanoseconds += std::max(arithmetic, static_cast<double>(bytes) / memory_gb_s);
  }
  return nanoseconds / 1000;
}

double CostModel::on_cpu(std::span<const size_t> nodes) const {
  return work(nodes, figures_.cpu_int8_gmac_s, figures_.cpu_float_gmac_s, figures_.cpu_memory_gb_s);
}

double CostModel::on_npu(std::span<const size_t> nodes) const {
  std::map<ValueId, int> unread;  // Per result, its readers outside the partition.
  std::set<ValueId> crossing;     // What the partition reads from others.
  for (const size_t index : nodes) {
    for (const ValueId id : graph_.nodes[index].inputs) {
      if (id == kAbsent || graph_.constant(id) != nullptr) continue;
      const bool is_computed_here = unread.contains(id);
      if (is_computed_here) {
        --unread[id];
      } else {
        crossing.insert(id);
      }
    }
    for (const ValueId id : graph_.nodes[index].outputs) unread[id] = uses_[id];
  }
  int64_t bytes = 0;
  for (const ValueId id : crossing) bytes += graph_.type(id).bytes();
  for (const auto& [id, readers] : unread) bytes += readers > 0 ? graph_.type(id).bytes() : 0;

  const double gmac_s_per_tops = 500 * figures_.efficiency;  // A multiply-accumulate counts as two operations.
  return figures_.launch_us + static_cast<double>(bytes) / figures_.transfer_gb_s / 1000 +
         work(nodes, figures_.int8_tops * gmac_s_per_tops, figures_.float_tflops * gmac_s_per_tops,
              figures_.memory_gb_s);
}

std::optional<Estimate> estimate(const Graph& graph, const std::vector<Partition>& partitions, const Soc& soc) {
  if (!soc.cost || std::ranges::count(partitions, Device::kNpu, &Partition::device) == 0) return std::nullopt;
  const CostModel model(graph, *soc.cost);
  Estimate total;
  for (const Partition& partition : partitions) {
    std::vector<size_t> nodes(partition.count);
    std::iota(nodes.begin(), nodes.end(), partition.first);
    total.cpu_only_us += model.on_cpu(nodes);
    total.partitioned_us += partition.device == Device::kNpu ? model.on_npu(nodes) : model.on_cpu(nodes);
  }
  return total;
}

}  // namespace omf
