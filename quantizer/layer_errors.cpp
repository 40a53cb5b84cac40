#include "quantizer/layer_errors.h"

#include <algorithm>
#include <span>

#include "calibration/metrics/metrics.h"
#include "calibration/runner.h"
#include "calibration/statistics/range_rules.h"

namespace omf {
namespace {

/// As many as a small chart can show.
constexpr size_t kChartBins = 48;
/// Of one tensor on one sample, which is plenty for so few bins.
constexpr size_t kValuesCharted = 1 << 14;

/// What a value of a SideBySideGraph says about a layer.
enum class Probe : uint8_t {
  kInput,             ///< The layer's input in the float graph.
  kSignal,            ///< Its result in the float graph.
  kOwnNoise,          ///< The error of the quantized layer, when it is fed from the float graph.
  kAccumulatedNoise,  ///< Its error within the quantized graph.
};

/// The float and the quantized graph as one, with their nodes interleaved so that few tensors are alive at once. Each
/// quantized layer is there a second time, fed from the float graph. Both copies are subtracted from the float layer.
class SideBySideGraph {
 public:
  struct Meaning {
    size_t layer;  ///< An index into layers().
    Probe probe;
  };

  SideBySideGraph(const Graph& exact, const Graph& quantized)
      : quantized_(quantized), graph_{.values = exact.values, .inputs = exact.inputs} {
    std::map<std::string, size_t> exact_positions;
    for (size_t index = 0; index < exact.nodes.size(); ++index) exact_positions[exact.nodes[index].name] = index;
    for (const Port& port : quantized.inputs) copies_[port.tensor] = port.tensor;
    for (State state : exact.states) {
      copies_[state.input] = state.output = state.input;  // Each sample stands alone, so nothing needs carrying.
      graph_.states.push_back(state);
    }

    size_t exact_nodes_added = 0;
    for (Node node : quantized.nodes) {
      for (ValueId& id : node.inputs) id = copy_of(id);
      for (ValueId& id : node.outputs) id = copy_of(id);
      graph_.nodes.push_back(node);
      if (!node.is_layer() || !exact_positions.contains(node.name)) continue;
      const size_t position = exact_positions.at(node.name);
      for (; exact_nodes_added <= position; ++exact_nodes_added) graph_.nodes.push_back(exact.nodes[exact_nodes_added]);
      add_probes(node, exact.nodes[position]);
    }
  }

  const Graph& graph() const { return graph_; }
  /// In the float graph.
  const std::vector<const Node*>& layers() const { return layers_; }
  std::span<const Meaning> meanings_of(ValueId id) const {
    const auto found = meanings_.find(id);
    if (found == meanings_.end()) return {};
    return found->second;
  }

 private:
  /// The value that stands for one of the quantized graph.
  ValueId copy_of(ValueId id) {
    if (id == kAbsent) return kAbsent;
    if (!copies_.contains(id)) copies_[id] = graph_.add_value(quantized_.values[id]);
    return copies_[id];
  }

  ValueId add_node(const Op& op, std::vector<ValueId> inputs, const TensorType& type) {
    const ValueId result = graph_.add_value({.type = type});
    graph_.nodes.push_back({.op = op, .inputs = std::move(inputs), .outputs = {result}});
    return result;
  }

  ValueId add_copy_with_exact_inputs(const Node& layer, const Node& exact) {
    std::vector<ValueId> inputs = layer.inputs;
    const TensorType& input_type = graph_.type(inputs[Layer::kInput]);
    inputs[Layer::kInput] = exact.inputs[Layer::kInput];
    if (input_type.is_quantized()) inputs[Layer::kInput] = add_node(Convert{}, {inputs[Layer::kInput]}, input_type);
    if (inputs.size() > Layer::kResidual) inputs[Layer::kResidual] = exact.input(Layer::kResidual);
    return add_node(layer.op, inputs, graph_.type(layer.output()));
  }

  void add_probes(const Node& layer, const Node& exact) {
    const auto note = [&](Probe probe, ValueId id) {
      meanings_[id].push_back({.layer = layers_.size(), .probe = probe});
    };
    const auto error_of = [&](ValueId id) {
      return add_node(Binary{.kind = BinaryKind::kSub}, {id, exact.output()}, graph_.type(exact.output()).decoded());
    };
    note(Probe::kOwnNoise, error_of(add_copy_with_exact_inputs(layer, exact)));
    note(Probe::kAccumulatedNoise, error_of(layer.output()));
    note(Probe::kSignal, exact.output());
    note(Probe::kInput, exact.inputs[Layer::kInput]);
    layers_.push_back(&exact);
  }

  const Graph& quantized_;
  Graph graph_;
  std::vector<const Node*> layers_;
  std::map<ValueId, ValueId> copies_;
  std::map<ValueId, std::vector<Meaning>> meanings_;
};

/// The sums behind one LayerError.
class ErrorSums {
 public:
  /// `input` is null if the layer's input has no range.
  explicit ErrorSums(const TensorPlan* input)
      : input_(input), histogram_(input != nullptr ? Histogram(input->observed, kChartBins) : Histogram({}, 0)) {}

  void add(Probe probe, std::span<const float> values) {
    const auto energy = [&] { return simd::preferred().dot(values.data(), values.data(), std::ssize(values)); };
    switch (probe) {
      case Probe::kInput:
        if (input_ != nullptr) count_inputs(thinned_out(values, kValuesCharted));
        break;
      case Probe::kSignal:
        signal_ += energy();
        break;
      case Probe::kOwnNoise:
        own_noise_ += energy();
        break;
      case Probe::kAccumulatedNoise:
        accumulated_noise_ += energy();
        break;
    }
  }

  void merge(const ErrorSums& other) {
    signal_ += other.signal_;
    own_noise_ += other.own_noise_;
    accumulated_noise_ += other.accumulated_noise_;
    histogram_.merge(other.histogram_);
    inputs_counted_ += other.inputs_counted_;
    inputs_clipped_ += other.inputs_clipped_;
  }

  LayerError result() const {
    LayerError error{.own_db = decibels(signal_, own_noise_),
                     .accumulated_db = decibels(signal_, accumulated_noise_),
                     .histogram = histogram_};
    if (input_ != nullptr) error.input = *input_;
    if (inputs_counted_ > 0) {
      error.clipped_share = static_cast<double>(inputs_clipped_) / static_cast<double>(inputs_counted_);
    }
    return error;
  }

 private:
  void count_inputs(const std::vector<float>& values) {
    const Range& range = input_->range;
    const float half_step = step_for(range) / 2;
    const auto is_clipped = [&](float x) { return x < range.low - half_step || x > range.high + half_step; };
    histogram_.add(values);
    inputs_counted_ += std::ssize(values);
    inputs_clipped_ += std::ranges::count_if(values, is_clipped);
  }

  const TensorPlan* input_;
  Histogram histogram_;
  double signal_ = 0, own_noise_ = 0, accumulated_noise_ = 0;  ///< Sums of squares.
  int64_t inputs_counted_ = 0, inputs_clipped_ = 0;
};

}  // namespace

std::map<std::string, LayerError> measure_layer_errors(const Graph& equalized, const Graph& quantized,
                                                       const QuantPlan& plan, const SampleSet& samples,
                                                       const Workers& workers) {
  const SideBySideGraph both(equalized, quantized);
  const std::vector<std::string> names = tensor_names(equalized);
  std::vector<ErrorSums> empty_sums;
  empty_sums.reserve(both.layers().size());
  for (const Node* layer : both.layers())
    empty_sums.emplace_back(plan.find_tensor(names[layer->inputs[Layer::kInput]]));

  GraphRunner runner(both.graph(), workers.threads);
  std::vector<ErrorSums> totals = empty_sums;
  workers.in_order("tracing errors", samples.size(), [&](size_t sample, int thread) {
    std::vector<ErrorSums> sums = empty_sums;
    runner.run(samples, sample, thread, [&](ValueId id, const uint8_t* data) {
      const TensorType& type = both.graph().type(id);
      if (type.is_quantized()) return;
      for (const auto& [layer, probe] : both.meanings_of(id)) sums[layer].add(probe, as_floats(data, type));
    });
    return [&totals, parts = std::move(sums)] {
      for (size_t layer = 0; layer < totals.size(); ++layer) totals[layer].merge(parts[layer]);
    };
  });

  std::map<std::string, LayerError> errors;
  for (size_t layer = 0; layer < totals.size(); ++layer) errors[both.layers()[layer]->name] = totals[layer].result();
  return errors;
}

}  // namespace omf
