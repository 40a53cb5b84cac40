#include "quantizer/unseen_state.h"

#include <algorithm>
#include <random>
#include <set>

#include "calibration/metrics/metrics.h"
#include "calibration/runner.h"

namespace omf {
namespace {

struct StateInput {
  size_t input;
  std::optional<size_t> next_state;  ///< The output that presumably feeds it.
};

/// Values for some of a sample's inputs, by their position.
using StateValues = std::map<size_t, Tensor>;

/// Samples with some of their inputs replaced. They take the states in turn.
class SamplesWithStates final : public SampleSource {
 public:
  SamplesWithStates(SampleSet samples, std::vector<StateValues> states)
      : samples_(std::move(samples)), states_(std::move(states)) {}

  size_t size() const override { return samples_.size(); }
  std::string name(size_t index) const override { return samples_.name(index); }
  std::string stem(size_t index) const override { return samples_.stem(index); }
  std::vector<Tensor> load(size_t index) const override {
    std::vector<Tensor> inputs = samples_.load(index);
    for (const auto& [position, value] : states_[index % states_.size()]) inputs[position] = value;
    return inputs;
  }

 private:
  SampleSet samples_;
  std::vector<StateValues> states_;
};

/// The float inputs that are zero in every sample. None if all inputs are.
std::vector<size_t> always_zero_inputs(const Graph& graph, const SampleSet& samples) {
  if (graph.inputs.size() < 2 || samples.empty()) return {};
  std::vector<size_t> zero;
  for (size_t input = 0; input < graph.inputs.size(); ++input) {
    const TensorType& type = graph.type(graph.inputs[input].tensor);
    if (holds_floats(type) && type.elements() > 0) zero.push_back(input);
  }
  for (size_t sample = 0; sample < samples.size() && !zero.empty(); ++sample) {
    const std::vector<Tensor> inputs = samples.load(sample);
    std::erase_if(zero, [&](size_t input) {
      return std::ranges::any_of(inputs[input].to_floats(), [](float value) { return value != 0; });
    });
  }
  if (zero.size() == graph.inputs.size()) return {};
  return zero;
}

/// The layers whose input grows with a value: it reaches them through nothing but moves, sums, products and the like.
std::vector<const Node*> layers_that_read(const Graph& graph, ValueId value) {
  std::set<ValueId> carriers{value};
  std::vector<const Node*> layers;
  for (const Node& node : graph.nodes) {
    if (node.is_layer()) {
      if (carriers.contains(node.inputs[Layer::kInput])) layers.push_back(&node);
      continue;
    }
    const bool keeps_values = graph.value_rule(node) != ValueRule::kComputed || node.as<Cast>() != nullptr;
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      const bool is_about_linear = keeps_values || node.precision_need(operand) == PrecisionNeed::kEightBits;
      if (is_about_linear && carriers.contains(node.inputs[operand])) carriers.insert(node.output());
    }
  }
  return layers;
}

/// The last output of the input's type that no other state has taken. Models list their states last, and in one order.
std::optional<size_t> find_next_state(const Graph& graph, size_t input, const std::vector<StateInput>& taken) {
  for (size_t output = graph.outputs.size(); output-- > 0;) {
    const bool has_its_type = graph.type(graph.outputs[output].tensor) == graph.type(graph.inputs[input].tensor);
    if (has_its_type && std::ranges::count(taken, output, &StateInput::next_state) == 0) return output;
  }
  return std::nullopt;
}

Tensor unit_noise(const TensorType& type, std::minstd_rand& random) {
  std::vector<float> values(type.elements());
  for (float& value : values)
    value = 2 * static_cast<float>(random()) / static_cast<float>(std::minstd_rand::max()) - 1;
  return encode_for_port(Tensor::of_floats(type.shape, values), {}, type.dtype);
}

/// Runs a few short streams over the samples, and gives the state before each step.
std::vector<StateValues> simulate_streams(const Graph& graph, const SampleSet& samples,
                                          const std::vector<StateInput>& states) {
  // Gated cells settle within a few steps. The samples do not follow each other, so a long stream could drift.
  constexpr size_t kStepsPerStream = 8;
  constexpr size_t kStreams = 2;
  const SampleSet frames = samples.spread(kStreams * kStepsPerStream);
  GraphRunner runner(graph, /*threads=*/1);
  std::minstd_rand random(frames.size());
  std::vector<StateValues> before_step;
  StateValues values;
  for (size_t step = 0; step < frames.size(); ++step) {
    if (step % kStepsPerStream == 0) values.clear();
    before_step.push_back(values);
    std::vector<Tensor> inputs = frames.load(step);
    for (const auto& [position, value] : values) inputs[position] = value;
    const std::vector<Tensor> outputs = runner.run(inputs, /*thread=*/0);
    for (const auto& [input, next_state] : states) {
      values[input] = next_state ? outputs[*next_state] : unit_noise(inputs[input].type(), random);
    }
  }
  return before_step;
}

}  // namespace

std::optional<UnseenState> find_unseen_state(const Graph& graph, const SampleSet& samples) {
  const std::vector<size_t> zero_inputs = always_zero_inputs(graph, samples);
  UnseenState unseen;
  std::vector<StateInput> states;
  for (auto input = zero_inputs.rbegin(); input != zero_inputs.rend(); ++input) {
    const Port& port = graph.inputs[*input];
    const std::optional<size_t> next_state = find_next_state(graph, *input, states);
    const std::vector<const Node*> layers = layers_that_read(graph, port.tensor);
    // Something like an attention mask that hides nothing. It sets no range.
    if (!next_state && layers.empty()) continue;
    states.push_back({.input = *input, .next_state = next_state});
    for (const Node* layer : layers) {
      unseen.float_layers[layer->name] =
          cat("it reads '", port.name, "', which is zero in every calibration sample, so its real range is not known");
    }
  }
  if (states.empty()) return std::nullopt;
  unseen.samples = SampleSet(std::make_shared<SamplesWithStates>(samples, simulate_streams(graph, samples, states)));
  return unseen;
}

}  // namespace omf
