#include "quantizer/packing/packing.h"

#include <algorithm>
#include <set>

#include "format/packed_operands.h"
#include "quantizer/compress.h"
#include "quantizer/fitting/weight_trials.h"
#include "quantizer/packing/compensated_packing.h"
#include "quantizer/packing/group_rounding.h"

namespace omf {
namespace {

/// The weights that the packing names.
std::vector<PackableWeights> planned_weights(const Graph& graph, const Packing& packing) {
  std::vector<PackableWeights> planned =
      packable_weights(graph, [&](const Node& node) { return packing.contains(node.name); });
  std::set<std::string> found;
  for (const PackableWeights& weights : planned) {
    const std::string& first = graph.nodes[weights.readers.front()].name;
    for (const size_t reader : weights.readers) {
      const std::string& name = graph.nodes[reader].name;
      require(packing.at(name).format == packing.at(first).format, "'", name, "' and '", first,
              "' share their weights, so they must be packed alike");
      found.insert(name);
    }
  }
  for (const auto& [name, entry] : packing) {
    require(found.contains(name), "'", name, "' is no dense layer or table with weights that can be packed");
  }
  return planned;
}

}  // namespace

std::vector<PackableWeights> packable_weights(const Graph& graph, const std::function<bool(const Node&)>& is_allowed) {
  std::vector<PackableWeights> found;
  for (size_t position = 0; position < graph.nodes.size(); ++position) {
    const Node& node = graph.nodes[position];
    const std::optional<size_t> operand = packable_operand(node.op);
    if (!operand || !is_allowed(node) || !(node.is_layer() || reads_rows_of_large_table(graph, node))) continue;
    const Tensor* values = graph.constant(node.inputs[*operand]);
    if (values == nullptr || !is_worth_packing(*values)) continue;
    const auto same = std::ranges::find_if(found, [&](const PackableWeights& other) {
      return other.values.shape() == values->shape() && other.values.bytes().view() == values->bytes().view();
    });
    if (same == found.end()) {
      found.push_back({.values = *values, .readers = {position}});
    } else {
      same->readers.push_back(position);
    }
  }
  return found;
}

void set_format(Packing& packing, const Graph& graph, const PackableWeights& weights, PackedFormat format) {
  for (const size_t reader : weights.readers) packing[graph.nodes[reader].name] = {.format = format};
}

void round_packing(const Graph& graph, Packing& packing, const Workers& workers) {
  const std::vector<PackableWeights> planned = planned_weights(graph, packing);
  workers.for_each("packing weights", planned.size(), [&](size_t index, int /*thread*/) {
    const PackedWeights& first = packing.at(graph.nodes[planned[index].readers.front()].name);
    if (first.rounded) return;
    const Tensor rounded = GroupedLevels(planned[index].values, first.format).packed();
    for (const size_t reader : planned[index].readers) packing.at(graph.nodes[reader].name).rounded = rounded;
  });
}

void fit_packing(const Graph& graph, Packing& packing, const FittingSamples& samples, const Workers& workers) {
  // The tensors of all the samples are in memory at once.
  constexpr int64_t kMemoryBytes = 512 << 20;
  // Each is a run of the model, and more would only draw the same number of rows from more places.
  constexpr int64_t kMostSamples = 128;

  // Tied weights serve several readers, and so are not bent to suit one.
  std::set<size_t> fitted_nodes;
  for (const PackableWeights& weights : planned_weights(graph, packing)) {
    const Node& node = graph.nodes[weights.readers.front()];
    PackedWeights& entry = packing.at(node.name);
    if (weights.readers.size() > 1 || !node.is_layer() || entry.format.bits == PackedFormat::int8().bits) continue;
    fitted_nodes.insert(weights.readers.front());
  }
  if (samples.empty() || fitted_nodes.empty()) return round_packing(graph, packing, workers);

  Packing others = packing;
  for (const size_t position : fitted_nodes) others.erase(graph.nodes[position].name);
  round_packing(graph, others, workers);
  Graph packed = graph;
  apply_packing(packed, others);
  for (auto& [name, entry] : others) packing.at(name) = std::move(entry);

  // Each layer is fitted to the inputs that the packed layers before it give.
  const int64_t affordable = kMemoryBytes / LockstepRun::bytes_per_sample(graph);
  LockstepRun run(packed, samples.spread(std::clamp<int64_t>(affordable, 1, kMostSamples)), workers);
  const size_t end = *fitted_nodes.rbegin() + 1;
  for (size_t position = 0; position < end; ++position) {
    Node& node = packed.nodes[position];
    if (fitted_nodes.contains(position)) {
      PackedWeights& entry = packing.at(node.name);
      entry.rounded = pack_with_compensation(packed, node, entry.format, run, workers);
      set_constant(packed, node, Layer::kWeights, entry.rounded);
    }
    run.advance(node);
    if (workers.progress) workers.progress("fitting packed weights", position + 1, end);
  }
}

void apply_packing(Graph& graph, const Packing& packing) {
  for (Node& node : graph.nodes) {
    const auto entry = packing.find(node.name);
    const std::optional<size_t> operand = packable_operand(node.op);
    if (entry == packing.end() || !operand || graph.is_integer_layer(node)) continue;
    // At another input shape, a convolution may have become a fully connected layer with the same rows.
    const Tensor& rounded = entry->second.rounded;
    const Shape shape = graph.shape(node.inputs[*operand]);
    const bool has_same_rows = shape[0] == rounded.shape()[0] && product(shape) == rounded.elements();
    if (has_same_rows) set_constant(graph, node, *operand, rounded.reshaped(shape));
  }
}

}  // namespace omf
