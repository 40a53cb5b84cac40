// Operators that keep a state in a variable tensor.
//
// They are unrolled. The core's Recurrent has no clipping, which every LSTM from Keras asks for, and it cannot round
// its hidden state as an integer LSTM does. As layers, the products of each step also stay on the integer kernels.

#include <algorithm>

#include "converter/frontend/lowering/loops.h"
#include "converter/frontend/lowering/reductions.h"
#include "converter/frontend/tflite/rules.h"

namespace omf::tflite {
namespace {

/// The time axis of an operator that takes one step, and so has none.
constexpr int64_t kOneStep = -1;

/// Calls `step` for each time of `inputs`, and gives its results in the same layout.
ValueId unroll(Builder& b, ValueId inputs, int64_t time_axis, bool reverse,
               const std::function<ValueId(ValueId)>& step) {
  check_rank(b.type(inputs), time_axis == kOneStep ? 2 : 3);
  if (time_axis == kOneStep) return step(inputs);
  Shape times = iota(std::min(b.shape(inputs)[time_axis], kMostUnrolledSteps + 1));
  require(std::ssize(times) <= kMostUnrolledSteps, "the sequence is longer than the limit of ", kMostUnrolledSteps,
          " steps; feed it in parts, since the session carries the state");
  if (reverse) std::ranges::reverse(times);
  std::vector<ValueId> results(times.size());
  for (const int64_t time : times) {
    const ValueId result = step(erase_axes(b, b.slice(inputs, time_axis, time, 1), {time_axis}));
    results[time] = insert_axis(b, result, 2 - time_axis);
  }
  return b.concat(results, time_axis);
}

/// A variable input as [batch, features]. Files also give it one axis.
ValueId state_matrix(Builder& b, const SourceOperator& op, size_t input, int64_t features) {
  require(features > 0, "the weights are empty");
  const ValueId state = op[input];
  return b.reshape(state, {b.type(state).elements() / features, features});
}

/// Matrices on top of each other. If all are INT8, so is the result.
ValueId stacked_rows(Builder& b, const std::vector<ValueId>& parts) {
  const auto is_int8 = [&](ValueId part) {
    return b.type(part).encoding.is_int8() && b.type(part).channels() == b.type(parts.front()).channels();
  };
  if (!std::ranges::all_of(parts, is_int8)) return b.concat(parts, 0);
  std::string levels;
  std::vector<float> scales;
  for (const ValueId part : parts) {
    levels += b.graph().constant(part)->bytes().view();
    for (int64_t row = 0; row < b.shape(part)[0]; ++row) scales.push_back(b.type(part).encoding.scale(row));
  }
  const Shape shape{std::ssize(scales), b.type(parts.front()).channels()};
  return b.constant(Tensor::copy_of({.shape = shape, .encoding = Encoding::int8(scales)}, levels.data()));
}

/// One direction of an LSTM.
class LstmCell {
 public:
  /// Where its operands begin among the operator's inputs.
  struct Inputs {
    size_t weights = 1;
    size_t states = 18;                     ///< The hidden state, then the cell state.
    std::optional<size_t> norm_gains = 20;  ///< Of layer normalization, per gate.
  };
  struct Settings {
    schema::Activation activation;
    float cell_clip, projection_clip;  ///< 0 for none.

    template <class Options>
    static Settings of(const Options& options) {
      return {options.activation(), options.cell_clip(), options.projection_clip()};
    }
  };

  LstmCell(ImportBuilder& b, SourceOperator& op, const Inputs& inputs, const Settings& settings)
      : b_(b), op_(op), inputs_(inputs), settings_(settings) {
    // Without an input gate, what is not forgotten is admitted.
    if (op.has(inputs.weights + kInputWeights + kInputGate)) gates_.insert(gates_.begin(), kInputGate);
    hidden_weights_ = weights_of_gates(kHiddenWeights);
    width_ = b.shape(hidden_weights_)[0] / std::ssize(gates_);
    if (op.has(inputs.weights + kProjectionWeights))
      projection_ = op.weights(inputs.weights + kProjectionWeights, {0, 1});
    hidden_ = state_matrix(b, op, inputs.states, b.type(hidden_weights_).channels());
    cell_ = state_matrix(b, op, inputs.states + 1, width_);
  }

  /// Gives every hidden state, and updates the operator's variables.
  ValueId run(int64_t time_axis, bool reverse = false) {
    std::vector<ValueId> biases;
    biases.reserve(gates_.size());
    for (const Gate gate : gates_) biases.push_back(bias_of(gate));
    // With layer normalization, the bias comes after that.
    const ValueId bias = is_normalized() ? kAbsent : b_.concat(biases, 0);
    const ValueId x = op_[0];
    const ValueId projected = project(b_, x, weights_of_gates(kInputWeights), bias);
    const ValueId results = unroll(b_, projected, time_axis, reverse, [&](ValueId sums) { return step(sums); });
    op_.updates[inputs_.states] = hidden_;
    op_.updates[inputs_.states + 1] = cell_;
    return results;
  }

 private:
  enum Gate : uint8_t { kInputGate, kForgetGate, kCandidate, kOutputGate };
  // Offsets from Inputs::weights. All but the last two begin one operand per gate, though the candidate has no
  // peephole.
  static constexpr size_t kInputWeights = 0, kHiddenWeights = 4, kPeepholes = 8, kBiases = 11;
  static constexpr size_t kProjectionWeights = 15, kProjectionBias = 16;

  bool is_normalized() const { return inputs_.norm_gains && op_.has(*inputs_.norm_gains + kForgetGate); }

  ValueId weights_of_gates(size_t first) const {
    std::vector<ValueId> parts;
    parts.reserve(gates_.size());
    for (const Gate gate : gates_) parts.push_back(op_.weights(inputs_.weights + first + gate, {0, 1}));
    return stacked_rows(b_, parts);
  }

  ValueId bias_of(Gate gate) const {
    const ValueId bias = op_.bias(inputs_.weights + kBiases + gate);
    require(bias != kAbsent, "a gate has no bias");
    return bias;
  }

  ValueId within(ValueId x, float bound) const { return bound > 0 ? b_.unary(UnaryKind::kClip, x, -bound, bound) : x; }

  /// What goes into a gate's function, from the sums of all gates.
  ValueId argument_of(Gate gate, ValueId sums) const {
    using enum BinaryKind;
    ValueId x = b_.slice(sums, 1, (gate - gates_.front()) * width_, width_);
    const size_t peephole = inputs_.weights + kPeepholes + std::min(gate, kCandidate);
    if (gate != kCandidate && op_.has(peephole)) x = b_.binary(kAdd, x, b_.binary(kMul, cell_, op_[peephole]));
    if (!is_normalized()) return x;
    constexpr float kEpsilon = 1e-8F;  // TFLite's.
    x = b_.add(Normalize{.axes = {.first = 1}, .epsilon = kEpsilon}, {x});
    x = b_.binary(kMul, x, op_[*inputs_.norm_gains + gate]);
    return b_.binary(kAdd, x, bias_of(gate));
  }

  ValueId step(ValueId input_sums) {
    const ValueId sums = b_.binary(BinaryKind::kAdd, project(b_, hidden_, hidden_weights_, kAbsent), input_sums);
    const auto opening = [&](Gate gate) { return Term(b_, argument_of(gate, sums)).apply(UnaryKind::kSigmoid); };
    const auto squashed = [&](ValueId x) { return Term(b_, activated(b_, x, settings_.activation)); };
    const Term kept = opening(kForgetGate);
    const Term admitted = gates_.front() == kInputGate ? opening(kInputGate) : 1.0 - kept;
    const Term news = admitted * squashed(argument_of(kCandidate, sums));
    cell_ = within((kept * Term(b_, cell_) + news).id(), settings_.cell_clip);
    cell_ = held_as(b_, cell_, op_.tensor(inputs_.states + 1));

    const Term shown = opening(kOutputGate);
    hidden_ = (shown * squashed(cell_)).id();
    if (projection_ != kAbsent) {
      hidden_ = project(b_, hidden_, projection_, op_.bias(inputs_.weights + kProjectionBias));
      hidden_ = within(hidden_, settings_.projection_clip);
    }
    return hidden_ = held_as(b_, hidden_, op_.tensor(inputs_.states));
  }

  ImportBuilder& b_;
  SourceOperator& op_;
  Inputs inputs_;
  Settings settings_;
  std::vector<Gate> gates_{kForgetGate, kCandidate, kOutputGate};
  int64_t width_ = 0;
  ValueId hidden_weights_ = kAbsent, projection_ = kAbsent, hidden_ = kAbsent, cell_ = kAbsent;
};

ValueId lstm_step(ImportBuilder& b, SourceOperator& op) {
  const auto& options = op.options(&schema::Operator::options_as_Lstm);
  if (options.is_basic()) unsupported("the basic kernel of TensorFlow 1 is not supported; export the model again");
  return LstmCell(b, op, {}, LstmCell::Settings::of(options)).run(kOneStep);
}

ValueId sequence_lstm(ImportBuilder& b, SourceOperator& op) {
  const auto& options = op.options(&schema::Operator::options_as_SequenceLstm);
  if (options.has_diagonal_weights()) unsupported("diagonal recurrent weights are not supported");
  return LstmCell(b, op, {}, LstmCell::Settings::of(options)).run(options.time_major() ? 0 : 1);
}

Results bidirectional_lstm(ImportBuilder& b, SourceOperator& op) {
  constexpr size_t kAuxiliaryInput = 39;
  const auto& options = op.options(&schema::Operator::options_as_BidirectionalLstm);
  if (op.has(kAuxiliaryInput) && product(op.shape(kAuxiliaryInput)) > 0) {
    unsupported("an auxiliary input is not supported");
  }
  const auto settings = LstmCell::Settings::of(options);
  const int64_t time_axis = options.time_major() ? 0 : 1;
  const std::vector<ValueId> results{
      LstmCell(b, op, {.weights = 1, .states = 35, .norm_gains = std::nullopt}, settings).run(time_axis),
      LstmCell(b, op, {.weights = 18, .states = 37, .norm_gains = std::nullopt}, settings).run(time_axis, true)};
  return options.merges_outputs() ? Results(b.concat(results, 2)) : Results(results);
}

ValueId simple_rnn(ImportBuilder& b, SourceOperator& op, schema::Activation activation, int64_t time_axis) {
  enum Input : uint8_t { kData, kInputWeights, kHiddenWeights, kBias, kHidden };
  const ValueId x = op[kData];
  const ValueId input_weights = op.weights(kInputWeights, {0, 1});
  const ValueId projected = project(b, x, input_weights, op.bias(kBias));
  const ValueId weights = op.weights(kHiddenWeights, {0, 1});
  ValueId& hidden = op.updates[kHidden] = state_matrix(b, op, kHidden, b.type(weights).channels());
  return unroll(b, projected, time_axis, false, [&](ValueId sums) {
    return hidden = activated(b, b.binary(BinaryKind::kAdd, project(b, hidden, weights, kAbsent), sums), activation);
  });
}

ValueId rnn_step(ImportBuilder& b, SourceOperator& op) {
  return simple_rnn(b, op, op.options(&schema::Operator::options_as_Rnn).activation(), kOneStep);
}

ValueId sequence_rnn(ImportBuilder& b, SourceOperator& op) {
  const auto& options = op.options(&schema::Operator::options_as_SequenceRnn);
  return simple_rnn(b, op, options.activation(), options.time_major() ? 0 : 1);
}

/// A convolution over time of low rank. Each filter takes one feature from the input, and weighs the last few of those,
/// which the state holds. An output is the sum of `rank` filters.
ValueId svdf(ImportBuilder& b, SourceOperator& op) {
  enum Input : uint8_t { kData, kFeatureWeights, kTimeWeights, kBias, kMemory };
  const auto& options = op.options(&schema::Operator::options_as_Svdf);
  const ValueId x = op[kData];
  const ValueId time_weights = op[kTimeWeights];
  check_rank(b.type(x), 2);
  check_rank(b.type(time_weights), 2);
  const int64_t batch = b.shape(x)[0];
  const int64_t filters = b.shape(time_weights)[0];
  const int64_t length = b.shape(time_weights)[1];
  require(options.rank() > 0 && filters % options.rank() == 0, "the filters do not divide by the rank");

  const ValueId features = project(b, x, op.weights(kFeatureWeights, {0, 1}), kAbsent);
  const ValueId newest = insert_axis(b, held_as(b, features, op.tensor(kMemory)), 0);
  const ValueId older = b.slice(b.reshape(op[kMemory], {batch, filters, length}), 2, 1, length - 1);
  const ValueId memory = op.updates[kMemory] = b.concat({older, newest}, 2);
  const ValueId terms = b.reshape(b.binary(BinaryKind::kMul, memory, time_weights),
                                  {batch, filters / options.rank(), options.rank() * length});
  ValueId sums = erase_axis(b, lower_reduce(b, ReduceKind::kSum, terms, {2}), 0);
  if (op.has(kBias)) sums = b.binary(BinaryKind::kAdd, sums, op.bias(kBias));
  // The integer kernel leaves its activation to the range of the result.
  return is_quantized(op.tensor(kData)) ? sums : activated(b, sums, options.activation());
}

}  // namespace

ImportRules recurrent_rules() {
  return {
      {"BIDIRECTIONAL_SEQUENCE_LSTM", bidirectional_lstm, "No auxiliary input"},
      {"LSTM", lstm_step, "The full kernel"},
      {"RNN", rnn_step},
      {"SVDF", svdf},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", sequence_lstm, "No diagonal recurrent weights"},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", sequence_rnn},
  };
}

}  // namespace omf::tflite
