#include "converter/frontend/lowering/layers.h"
#include "converter/frontend/lowering/unrolled_cell.h"
#include "converter/frontend/onnx/rules.h"

namespace omf {
namespace {

enum RecurrentInput : uint8_t { kX, kW, kR, kBiases, kLengths, kInitialHidden, kInitialCell, kPeepholes };

std::optional<Recurrent::Cell> cell_of(const SourceNode& node) {
  if (node.op_type == "RNN") return std::nullopt;
  if (node.op_type == "LSTM") return Recurrent::Cell::kLstm;
  return node.flag("linear_before_reset") ? Recurrent::Cell::kGruResetAfter : Recurrent::Cell::kGru;
}

struct RecurrentDirection {
  UnrolledCell cell;
  bool fits_the_kernel;  ///< Whether it is one of the cells that the core's Recurrent has.
};

std::vector<RecurrentDirection> read_directions(ImportBuilder& b, const SourceNode& node) {
  const auto reversals = node.choice<std::vector<bool>>(
      "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
  std::vector<std::string> usual{"Tanh"};
  if (node.op_type != "RNN") usual.insert(usual.begin(), "Sigmoid");
  if (node.op_type == "LSTM") usual.emplace_back("Tanh");
  const auto listed = node.find<std::vector<std::string>>("activations");
  require(!listed || listed->size() >= usual.size() * reversals.size(), "too few activations are listed");
  const auto all_alphas = node.find<std::vector<float>>("activation_alpha").value_or(std::vector<float>{});
  const auto all_betas = node.find<std::vector<float>>("activation_beta").value_or(std::vector<float>{});
  std::span<const float> alphas(all_alphas);
  std::span<const float> betas(all_betas);
  const float clip = node.real("clip", kInfinity);
  const auto clipped = [clip](const UnrolledCell::Function& function) -> UnrolledCell::Function {
    return [clip, function](Term x) { return function(x.at_least(-clip).at_most(clip)); };
  };
  const bool couples_forget_gate = node.op_type == "LSTM" && node.flag("input_forget");

  std::vector<RecurrentDirection> directions;
  for (const bool reverse : reversals) {
    std::vector<std::string> names = usual;
    if (listed) std::copy_n(listed->begin() + std::ssize(directions) * std::ssize(usual), usual.size(), names.begin());
    std::vector<UnrolledCell::Function> functions;
    functions.reserve(names.size());
    for (const std::string& name : names) functions.push_back(named_activation(b, name, alphas, betas));
    const UnrolledCell cell{.cell = cell_of(node),
                            .reverse = reverse,
                            .gate = clipped(functions.front()),
                            .candidate = clipped(functions[node.op_type == "RNN" ? 0 : 1]),
                            .output = functions.back(),
                            .couples_forget_gate = couples_forget_gate};
    const bool is_usual = cell.cell && names == usual && clip == kInfinity && !couples_forget_gate;
    const bool has_constant_weights = node.is_constant(kR) && (!node.has(kBiases) || node.is_constant(kBiases));
    directions.push_back({.cell = cell, .fits_the_kernel = is_usual && has_constant_weights});
  }
  return directions;
}

/// Gives the results of one direction, each with a direction axis of length 1 where ONNX has it.
std::vector<ValueId> lower_direction(ImportBuilder& b, const SourceNode& node, const RecurrentDirection& described,
                                     int64_t direction, bool batch_first) {
  const UnrolledCell& cell = described.cell;
  // This direction's part of an input. Its direction axis is the first, or the second if the batch comes before it.
  const auto part = [&](RecurrentInput input, bool after_batch = false) {
    if (!node.has(input)) return kAbsent;
    require(b.rank(node[input]) >= 2, "input ", static_cast<int>(input), " has no direction axis");
    const ValueId own = b.slice(after_batch ? b.transpose(node[input], {1, 0, 2}) : node[input], 0, direction, 1);
    return b.reshape(own, {b.shape(own).begin() + 1, b.shape(own).end()});
  };
  const int64_t hidden = b.type(node[kR]).channels();
  node.expect("hidden_size", hidden);
  const int64_t width = (cell.cell ? Recurrent{.cell = *cell.cell}.gates() : 1) * hidden;
  const ValueId x = batch_first ? b.transpose(node[kX], {1, 0, 2}) : node[kX];
  ValueId projected = lower_matmul(b, x, b.transpose(part(kW), {1, 0}));
  ValueId bias = b.constant(Tensor::zeros({DType::kFloat32, {width}}));
  if (node.has(kBiases)) {
    // The first half belongs to the input, and the second to the hidden state.
    projected = b.binary(BinaryKind::kAdd, projected, b.slice(part(kBiases), 0, 0, width));
    bias = b.slice(part(kBiases), 0, width, width);
  }
  const std::vector<ValueId> operands{projected,
                                      part(kR),
                                      bias,
                                      part(kInitialHidden, batch_first),
                                      part(kInitialCell, batch_first),
                                      part(kPeepholes),
                                      node.has(kLengths) ? b.cast(node[kLengths], DType::kInt64) : kAbsent};
  std::vector<ValueId> results = described.fits_the_kernel
                                     ? b.add_all(Recurrent{.cell = *cell.cell, .reverse = cell.reverse}, operands)
                                     : lower_unrolled_cell(b, cell, operands);
  for (ValueId& result : results) result = insert_axis(b, result, 2);
  return results;
}

Results recurrent(ImportBuilder& b, const SourceNode& node) {
  const std::vector<RecurrentDirection> directions = read_directions(b, node);
  const bool batch_first = node.flag("layout");
  // Per direction: every hidden state, the last hidden state, and the last cell state.
  std::vector<std::vector<ValueId>> parts(3);
  for (int64_t direction = 0; direction < std::ssize(directions); ++direction) {
    const std::vector<ValueId> results = lower_direction(b, node, directions[direction], direction, batch_first);
    for (size_t index = 0; index < parts.size(); ++index) parts[index].push_back(results[index]);
  }
  std::vector<ValueId> outputs{b.concat(parts[0], 1), b.concat(parts[1], 0), b.concat(parts[2], 0)};
  for (ValueId& output : outputs) {
    if (batch_first) output = b.transpose(output, b.rank(output) == 4 ? Shape{2, 0, 1, 3} : Shape{1, 0, 2});
  }
  return outputs;
}

/// An LSTM with 8-bit weights, which are transposed. ONNX Runtime also rounds its inputs and every state. We do not, so
/// the result is that much nearer to the float model's.
Results quantized_lstm(ImportBuilder& b, const SourceNode& node) {
  constexpr size_t kFirstScale = 8;
  SourceNode lstm = node;
  lstm.op_type = "LSTM";
  for (const RecurrentInput weights : {kW, kR}) {
    check_rank(b.type(node[weights]), 3);
    const int64_t directions = b.shape(node[weights])[0];
    const auto parameter = [&](size_t input) {
      const int64_t channels = b.type(node[input]).elements() / std::max<int64_t>(directions, 1);
      return b.reshape(b.to_float(node[input]), {directions, 1, channels});
    };
    const size_t scale = weights == kW ? kFirstScale : kFirstScale + 2;
    const ValueId real = b.dequantize(node[weights], {.scale = parameter(scale), .zero_point = parameter(scale + 1)});
    lstm.inputs[weights] = b.transpose(real, {0, 2, 1});
  }
  return recurrent(b, lstm);
}

}  // namespace

ImportRules recurrent_rules() {
  constexpr const char* kWhenUnrolled =
      "A loop over its steps, unless it has constant weights and its default activations";
  return {
      {"GRU", 6, recurrent, kWhenUnrolled, 7},
      {"LSTM", 8, recurrent, kWhenUnrolled, 7},
      {"RNN", 6, recurrent, "A loop over its steps", 7},
      {"com.microsoft.DynamicQuantizeLSTM", 12, quantized_lstm, "Runs in float, without rounding its activations"},
  };
}

}  // namespace omf
