#include "optimizer/partition.h"

#include <cmath>
#include <map>
#include <queue>

#include "optimizer/cost.h"
#include "optimizer/storage.h"

namespace omf {
namespace {

constexpr const char* kTooLittleWork = "too little work between CPU nodes to be worth a transfer";

/// The indices of the nodes that run together on one device.
struct Run {
  Device device;
  std::vector<size_t> nodes;
};

/// Orders the nodes topologically. It stays on one device for as long as any node is ready for it, and otherwise keeps
/// the graph's order.
class Scheduler {
 public:
  explicit Scheduler(const Graph& graph)
      : graph_(graph), readers_(graph.values.size()), missing_inputs_(graph.nodes.size()) {
    std::vector<bool> is_computed(graph.values.size());
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      for (const ValueId id : graph.nodes[index].inputs) {
        if (id == kAbsent || !is_computed[id]) continue;
        readers_[id].push_back(index);
        ++missing_inputs_[index];
      }
      for (const ValueId id : graph.nodes[index].outputs) is_computed[id] = true;
      if (missing_inputs_[index] == 0) make_ready(index);
    }
  }

  std::vector<Run> starting_on(Device device) && {
    std::vector<Run> runs;
    while (!ready_on_cpu_.empty() || !ready_on_npu_.empty()) {
      Run run = take_all_ready(device);
      if (!run.nodes.empty()) runs.push_back(std::move(run));
      device = device == Device::kCpu ? Device::kNpu : Device::kCpu;
    }
    return runs;
  }

 private:
  using EarliestFirst = std::priority_queue<size_t, std::vector<size_t>, std::greater<>>;

  EarliestFirst& ready_on(Device device) { return device == Device::kCpu ? ready_on_cpu_ : ready_on_npu_; }
  void make_ready(size_t node) { ready_on(graph_.nodes[node].placement.device).push(node); }

  Run take_all_ready(Device device) {
    Run run{.device = device};
    EarliestFirst& ready = ready_on(device);
    while (!ready.empty()) {
      const size_t node = ready.top();
      ready.pop();
      run.nodes.push_back(node);
      for (const ValueId id : graph_.nodes[node].outputs) {
        for (const size_t reader : readers_[id]) {
          if (--missing_inputs_[reader] == 0) make_ready(reader);
        }
      }
    }
    return run;
  }

  const Graph& graph_;
  std::vector<std::vector<size_t>> readers_;  ///< Per value.
  std::vector<int> missing_inputs_;           ///< Per node.
  EarliestFirst ready_on_cpu_, ready_on_npu_;
};

std::vector<Run> schedule(const Graph& graph) {
  std::vector<Run> npu_first = Scheduler(graph).starting_on(Device::kNpu);
  std::vector<Run> cpu_first = Scheduler(graph).starting_on(Device::kCpu);
  return cpu_first.size() < npu_first.size() ? cpu_first : npu_first;
}

/// Light work on the inputs that leads to a CPU node, as that on a mask does, is done on the CPU as a whole. Otherwise
/// the NPU would start on the first layers with it, and then have to stop and wait for that node.
void return_preparations_to_cpu(Graph& graph) {
  std::vector<bool> follows_products(graph.values.size());
  for (const Node& node : graph.nodes) {
    const auto follows = [&](ValueId id) { return id != kAbsent && follows_products[id]; };
    const bool is_late = graph.multiply_accumulates(node) > 0 || std::ranges::any_of(node.inputs, follows);
    for (const ValueId id : node.outputs) follows_products[id] = is_late;
  }
  std::vector<bool> is_awaited(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (follows_products[node->output()]) continue;
    if (node->placement.on_npu() && is_awaited[node->output()])
      node->placement = Placement::cpu_because(kTooLittleWork);
    for (const ValueId id : node->inputs) {
      if (id != kAbsent && !node->placement.on_npu()) is_awaited[id] = true;
    }
  }
}

/// An NPU run without a single layer or product costs more in transfers than it saves.
void return_light_runs_to_cpu(Graph& graph, const std::vector<Run>& runs) {
  if (runs.size() == 1) return;
  for (const Run& run : runs) {
    const auto is_heavy = [&](size_t index) { return graph.multiply_accumulates(graph.nodes[index]) > 0; };
    if (run.device == Device::kCpu || std::ranges::any_of(run.nodes, is_heavy)) continue;
    for (const size_t index : run.nodes) graph.nodes[index].placement = Placement::cpu_because(kTooLittleWork);
  }
}

/// Gives back the NPU runs that are estimated to be slower there. If all are, the best stays, since the user asked for
/// the NPU and the figures are rough; the report then says that the model belongs on the CPU.
void return_unprofitable_runs_to_cpu(Graph& graph, const std::vector<Run>& runs, const CostFigures& figures) {
  const CostModel model(graph, figures);
  const auto gain = [&](const Run& run) {
    return run.device == Device::kCpu ? -HUGE_VAL : model.on_cpu(run.nodes) - model.on_npu(run.nodes);
  };
  const auto best = std::ranges::max_element(runs, {}, gain);
  for (const Run& run : runs) {
    if (run.device == Device::kCpu || &run == &*best || gain(run) > 0) continue;
    const std::string reason = cat("its partition would not pay: an estimated ", std::llround(model.on_npu(run.nodes)),
                                   " us on the NPU, against ", std::llround(model.on_cpu(run.nodes)), " us");
    for (const size_t index : run.nodes) graph.nodes[index].placement = Placement::cpu_because(reason);
  }
}

/// Stores float constants as binary16, and has other float inputs enter through a Convert, whose result is rounded.
class HalfPrecisionInputs {
 public:
  explicit HalfPrecisionInputs(Graph& graph) : graph_(graph) {}

  void start_partition() { rounded_.clear(); }

  void append(Node node, std::deque<Node>& nodes) {
    const bool rounds_by_itself = node.as<Convert>() != nullptr;
    // The constants of an INT8 layer become integers and requantization factors instead.
    const bool integer = graph_.is_integer_layer(node);
    for (ValueId& id : node.inputs) {
      if (rounds_by_itself || id == kAbsent || !graph_.type(id).is_real() || !graph_.type(id).encoding.plain())
        continue;
      if (graph_.constant(id) == nullptr) {
        id = rounded(id, node, nodes);
      } else if (!integer) {
        id = half_constant(id);
      }
    }
    for (const ValueId id : node.outputs) rounded_[id] = id;
    nodes.push_back(std::move(node));
  }

 private:
  ValueId half_constant(ValueId id) {
    if (!constants_.contains(id)) {
      const Tensor half = stored_as_half(*graph_.constant(id));
      constants_[id] = graph_.add_value({half.type(), half});
    }
    return constants_[id];
  }

  ValueId rounded(ValueId id, const Node& reader, std::deque<Node>& nodes) {
    if (!rounded_.contains(id)) {
      rounded_[id] = graph_.add_value(graph_.values[id]);
      nodes.push_back({.op = Convert{},
                       .inputs = {id},
                       .outputs = {rounded_[id]},
                       .name = reader.name + "/to_fp16",
                       .origins = reader.origins,
                       .placement = reader.placement});
    }
    return rounded_[id];
  }

  Graph& graph_;
  std::map<ValueId, ValueId> constants_, rounded_;
};

}  // namespace

std::vector<Partition> partition(Graph& graph, const Soc& soc) {
  if (!soc.has_npu) return {};
  return_preparations_to_cpu(graph);
  return_light_runs_to_cpu(graph, schedule(graph));
  if (soc.cost) return_unprofitable_runs_to_cpu(graph, schedule(graph), *soc.cost);
  std::vector<Partition> partitions;
  std::deque<Node> nodes;
  HalfPrecisionInputs half_inputs(graph);
  for (const Run& run : schedule(graph)) {
    const bool half = run.device == Device::kNpu && soc.half_precision;
    const size_t first = nodes.size();
    half_inputs.start_partition();
    for (const size_t index : run.nodes) {
      if (half) {
        half_inputs.append(std::move(graph.nodes[index]), nodes);
      } else {
        nodes.push_back(std::move(graph.nodes[index]));
      }
    }
    partitions.push_back({.device = run.device,
                          .first = static_cast<uint32_t>(first),
                          .count = static_cast<uint32_t>(nodes.size() - first),
                          .half_precision = half});
  }
  graph.nodes = std::move(nodes);
  return partitions;
}

}  // namespace omf
