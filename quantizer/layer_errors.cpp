#include "quantizer/layer_errors.h"

#include <array>
#include <numeric>

#include "calibration/metrics/metrics.h"
#include "calibration/runner.h"
#include "calibration/statistics/range_rules.h"

namespace omf {
namespace {

constexpr size_t kHistogramBins = 48;
constexpr size_t kMostValuesCounted = 1 << 14;

enum Role : uint8_t { kSignal, kOwnNoise, kAccumulatedNoise, kInput };

/// The float and the quantized graph interleaved, so that few tensors are alive at once. Each quantized layer is there
/// a second time, fed from the float graph, and both copies are subtracted from the float layer.
class Probe {
 public:
  Probe(const Graph& exact, const Graph& quantized) : graph{exact.values, {}, exact.inputs}, quantized_(quantized) {
    std::map<std::string, size_t> positions;
    for (size_t index = 0; index < exact.nodes.size(); ++index) positions[exact.nodes[index].name] = index;
    for (const Port& port : quantized.inputs) copies_[port.tensor] = port.tensor;
    size_t copied = 0;
    for (Node node : quantized.nodes) {
      for (ValueId& id : node.inputs) id = copy_of(id);
      for (ValueId& id : node.outputs) id = copy_of(id);
      graph.nodes.push_back(node);
      if (!node.is_layer() || !positions.contains(node.name)) continue;
      for (; copied <= positions[node.name]; ++copied) graph.nodes.push_back(exact.nodes[copied]);
      compare(node, exact.nodes[positions[node.name]]);
    }
  }

  Graph graph;
  std::vector<const Node*> layers;  ///< In the float graph.
  std::multimap<ValueId, std::pair<size_t, Role>> roles;

 private:
  ValueId copy_of(ValueId id) {
    if (!copies_.contains(id)) copies_[id] = graph.add_value(quantized_.values[id]);
    return copies_[id];
  }

  ValueId add(const Op& op, std::vector<ValueId> inputs, const TensorType& type) {
    graph.nodes.push_back({op, std::move(inputs), {graph.add_value({type})}});
    return graph.nodes.back().output();
  }

  void compare(const Node& layer, const Node& exact) {
    std::vector<ValueId> inputs = layer.inputs;
    const TensorType& input = graph.type(inputs[Layer::kInput]);
    inputs[Layer::kInput] =
        input.is_quantized() ? add(Convert{}, {exact.inputs[Layer::kInput]}, input) : exact.inputs[Layer::kInput];
    if (inputs.size() > Layer::kResidual) inputs[Layer::kResidual] = exact.input(Layer::kResidual);
    const auto note = [&](Role role, ValueId id) { roles.emplace(id, std::pair{layers.size(), role}); };
    const auto error_of = [&](ValueId id) {
      return add(Binary{BinaryKind::kSub}, {id, exact.output()}, graph.type(exact.output()).decoded());
    };
    note(kOwnNoise, error_of(add(layer.op, inputs, graph.type(layer.output()))));
    note(kAccumulatedNoise, error_of(layer.output()));
    note(kSignal, exact.output());
    note(kInput, exact.inputs[Layer::kInput]);
    layers.push_back(&exact);
  }

  const Graph& quantized_;
  std::map<ValueId, ValueId> copies_{{kAbsent, kAbsent}};
};

struct Tally {
  std::array<double, 3> energy{};
  Histogram histogram{{}, 0};
  int64_t counted = 0, clipped = 0;

  void count(std::span<const float> values, const TensorPlan& plan) {
    // Channel counts are products of small primes, so such a stride does not keep meeting the same channels.
    size_t stride = values.size() / kMostValuesCounted + 1;
    while (std::gcd<size_t>(stride, 210) != 1) ++stride;
    std::vector<float> some;
    for (size_t index = 0; index < values.size(); index += stride) some.push_back(values[index]);
    histogram.add(some);
    const float half_step = encoding_for(plan.range).scale() / 2;
    counted += std::ssize(some);
    clipped += std::ranges::count_if(
        some, [&](float x) { return x < plan.range.low - half_step || x > plan.range.high + half_step; });
  }

  void merge(const Tally& other) {
    for (size_t role = 0; role < energy.size(); ++role) energy[role] += other.energy[role];
    histogram.merge(other.histogram);
    counted += other.counted;
    clipped += other.clipped;
  }
};

}  // namespace

std::map<std::string, LayerError> measure_layer_errors(const Graph& equalized, const Graph& quantized,
                                                       const QuantPlan& plan, const SampleSet& samples,
                                                       const Workers& workers) {
  const Probe probe(equalized, quantized);
  const std::vector<std::string> names = tensor_names(equalized);
  std::vector<std::optional<TensorPlan>> inputs;
  std::vector<Tally> blank(probe.layers.size());
  for (const Node* layer : probe.layers) {
    const auto input = plan.tensors.find(names[layer->inputs[Layer::kInput]]);
    if (input != plan.tensors.end()) blank[inputs.size()].histogram = Histogram(input->second.observed, kHistogramBins);
    inputs.push_back(input == plan.tensors.end() ? std::nullopt : std::optional(input->second));
  }

  GraphRunner runner(probe.graph, workers.threads);
  std::vector<Tally> totals = blank;
  workers.in_order("tracing errors", samples.size(), [&](size_t sample, int thread) {
    std::vector<Tally> tallies = blank;
    runner.run(samples, sample, thread, [&](ValueId id, const uint8_t* data) {
      const TensorType& type = probe.graph.type(id);
      for (auto [entry, end] = probe.roles.equal_range(id); entry != end && !type.is_quantized(); ++entry) {
        const auto [layer, role] = entry->second;
        const std::span values = as_floats(data, type);
        if (role != kInput)
          tallies[layer].energy[role] = simd::preferred().dot(values.data(), values.data(), std::ssize(values));
        if (role == kInput && inputs[layer]) tallies[layer].count(values, *inputs[layer]);
      }
    });
    return [&totals, parts = std::move(tallies)] {
      for (size_t layer = 0; layer < totals.size(); ++layer) totals[layer].merge(parts[layer]);
    };
  });

  std::map<std::string, LayerError> errors;
  for (size_t layer = 0; layer < totals.size(); ++layer) {
    const auto& [energy, histogram, counted, clipped] = totals[layer];
    errors[probe.layers[layer]->name] = {
        decibels(energy[kSignal], energy[kOwnNoise]), decibels(energy[kSignal], energy[kAccumulatedNoise]),
        inputs[layer], histogram, static_cast<double>(clipped) / static_cast<double>(std::max<int64_t>(counted, 1))};
  }
  return errors;
}

}  // namespace omf
