#include "converter/frontend/lowering/layers.h"
#include "converter/frontend/onnx/rules.h"

namespace omf {
namespace {

enum Input : uint8_t { kX, kW, kR, kBiases, kLengths, kInitialHidden, kInitialCell, kPeepholes };

void check_activations(const SourceNode& node, int64_t directions) {
  std::vector<std::string> usual;
  for (int64_t direction = 0; direction < directions; ++direction) {
    usual.insert(usual.end(), {"Sigmoid", "Tanh"});
    if (node.op_type == "LSTM") usual.emplace_back("Tanh");
  }
  if (node.find<std::vector<std::string>>("activations").value_or(usual) != usual)
    unsupported("only the default activations are supported");
  node.ignore("activation_alpha");  // Sigmoid and Tanh have no parameters.
  node.ignore("activation_beta");
}

/// Gives the results of one direction, each with a direction axis of length 1 where ONNX has it.
std::vector<ValueId> lower_direction(ImportBuilder& b, const SourceNode& node, const Recurrent& op, int64_t direction,
                                     bool batch_first) {
  // This direction's part of an input. Its direction axis is the first, or the second if the batch comes before it.
  const auto part = [&](Input input, bool after_batch = false) {
    if (!node.has(input)) return kAbsent;
    require(b.rank(node[input]) >= 2, "input ", static_cast<int>(input), " has no direction axis");
    const ValueId own = b.slice(after_batch ? b.transpose(node[input], {1, 0, 2}) : node[input], 0, direction, 1);
    return b.reshape(own, {b.shape(own).begin() + 1, b.shape(own).end()});
  };
  node.constant(kR);  // Refuses weights that are computed.
  const int64_t hidden = b.type(node[kR]).channels();
  node.expect("hidden_size", hidden);
  const int64_t width = op.gates() * hidden;
  const ValueId x = batch_first ? b.transpose(node[kX], {1, 0, 2}) : node[kX];
  ValueId projected = lower_matmul(b, x, b.transpose(part(kW), {1, 0}));
  ValueId bias = b.constant(Tensor::zeros({DType::kFloat32, {width}}));
  if (node.has(kBiases)) {
    // The first half belongs to the input, and the second to the hidden state.
    node.constant(kBiases);
    projected = b.binary(BinaryKind::kAdd, projected, b.slice(part(kBiases), 0, 0, width));
    bias = b.slice(part(kBiases), 0, width, width);
  }
  std::vector<ValueId> results =
      b.add_all(op, {projected, part(kR), bias, part(kInitialHidden, batch_first), part(kInitialCell, batch_first),
                     part(kPeepholes), node.has(kLengths) ? b.cast(node[kLengths], DType::kInt64) : kAbsent});
  for (ValueId& result : results) result = insert_axis(b, result, 2);
  return results;
}

Recurrent::Cell cell_of(const SourceNode& node) {
  if (node.op_type == "LSTM") return Recurrent::Cell::kLstm;
  return node.flag("linear_before_reset") ? Recurrent::Cell::kGruResetAfter : Recurrent::Cell::kGru;
}

Results recurrent(ImportBuilder& b, const SourceNode& node) {
  const auto reversals = node.choice<std::vector<bool>>(
      "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
  check_activations(node, std::ssize(reversals));
  node.expect("input_forget", 0);
  const bool batch_first = node.flag("layout");
  // Per direction: every hidden state, the last hidden state, and the last cell state.
  std::vector<std::vector<ValueId>> parts(3);
  for (int64_t direction = 0; direction < std::ssize(reversals); ++direction) {
    const Recurrent op{.cell = cell_of(node), .reverse = reversals[direction]};
    const std::vector<ValueId> results = lower_direction(b, node, op, direction, batch_first);
    for (size_t index = 0; index < parts.size(); ++index) parts[index].push_back(results[index]);
  }
  std::vector<ValueId> outputs{b.concat(parts[0], 1), b.concat(parts[1], 0), b.concat(parts[2], 0)};
  for (ValueId& output : outputs) {
    if (batch_first) output = b.transpose(output, b.rank(output) == 4 ? Shape{2, 0, 1, 3} : Shape{1, 0, 2});
  }
  return outputs;
}

}  // namespace

ImportRules recurrent_rules() {
  return {
      {"GRU", 6, recurrent, "Constant recurrent weights, default activations, no clip", 7},
      {"LSTM", 8, recurrent, "Constant recurrent weights, default activations, no clip or input_forget", 7},
  };
}

}  // namespace omf
