#include "converter/export/expressible.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "converter/export/steps.h"
#include "optimizer/memory_plan.h"
#include "quantizer/weights.h"
#include "runtime-lite/unfuse.h"

namespace omf {
namespace {

/// Whether the format's runtime runs a layer on integers if, and only if, its result is quantized too.
bool needs_integer_result(const Op& layer, ExportFormat format) {
  switch (format) {
    case ExportFormat::kOnnx:
      return std::holds_alternative<Conv2d>(layer);  // QGemm can give floats.
    case ExportFormat::kAscend:
      return false;
    case ExportFormat::kMindSporeLite:
      return !std::holds_alternative<ConvTranspose2d>(layer);
    case ExportFormat::kTflite:
      return true;
  }
  internal_error("unknown export format");
}

void unpack_weights(Program& program) {
  for (TensorSlot& slot : program.tensors) {
    if (!slot.type.encoding.is_packed()) continue;
    const Tensor weights = round_weights(slot.constant.decoded(), {.format = NumberFormat::int8()});
    slot = {.type = weights.type(), .constant = weights};
  }
}

/// --output-type rounds a result only at its port. Where that comes from an integer layer, at most by way of operators
/// that move it, this has the layer round it.
void round_results_in_their_layers(Program& program) {
  std::map<TensorId, const Operation*> producers;
  std::map<TensorId, int> readers;
  for (const Port& port : program.outputs) ++readers[port.tensor];
  for (const State& state : program.states) ++readers[state.output];
  for (const Operation& operation : program.operations) {
    producers[operation.outputs.front()] = &operation;
    for (const TensorId id : operation.inputs) ++readers[id];
  }
  const auto sole_producer = [&](TensorId id) {
    return readers[id] == 1 && program.type(id).encoding.plain() ? producers[id] : nullptr;
  };
  for (const Operation& rounding : program.operations) {
    if (!std::holds_alternative<Convert>(rounding.op)) continue;
    std::vector<TensorId> chain{rounding.inputs.front()};
    const Operation* source = sole_producer(chain.back());
    while (source != nullptr && quant_rule(source->op) == QuantRule::kMoves) {
      source = sole_producer(chain.emplace_back(source->inputs.front()));
    }
    if (source == nullptr || !program.is_integer_layer(*source)) continue;
    for (const TensorId id : chain) program.tensors[id].type.encoding = program.type(rounding.outputs.front()).encoding;
  }
}

/// A bare layer with a float result, as one that rounds its sums and a product that makes floats of them. The gains of
/// narrow channels go into the scales of the weights, and that product takes them off again.
std::vector<Operation> with_rounded_sums(const Operation& layer, const SumLevels& levels,
                                         std::vector<TensorSlot>& tensors) {
  const Tensor weights = tensors[layer.inputs[Layer::kWeights]].constant;
  std::vector<float> scales;
  std::vector<float> factors;
  for (size_t channel = 0; channel < levels.boosts.size(); ++channel) {
    scales.push_back(weights.type().encoding.scale(static_cast<int64_t>(channel)) * levels.gain(channel));
    factors.push_back(1 / levels.gain(channel));
  }
  const bool has_gains = std::ranges::max(levels.boosts) > 0;

  Steps steps(layer, tensors);
  Op bare = layer.op;
  const Activation activation = std::exchange(as_layer(bare)->activation, {});
  std::vector<TensorId> operands = layer.inputs;
  if (has_gains) {
    const TensorType scaled{DType::kFloat32, weights.shape(), Encoding::int8(scales)};
    operands[Layer::kWeights] = steps.constant(Tensor(scaled, weights.bytes()));
  }
  const TensorId sums = steps.add(bare, operands, Encoding::uint8(levels.scale, levels.zero_point));
  TensorId result = steps.add(Convert{}, {sums});
  if (has_gains) {
    const TensorId undoing = steps.constant(Tensor::of_floats({std::ssize(factors)}, factors));
    result = steps.add(Binary{BinaryKind::kMul, activation}, {result, undoing});
  } else if (!activation.is_identity()) {
    result = steps.add(Unary{activation}, {result});
  }
  return steps.finish({result});
}

std::vector<Operation> integer_steps(const Operation& layer, const SumLevelsByLayer& levels, ExportFormat format,
                                     std::vector<TensorSlot>& tensors) {
  std::vector<Operation> steps = unfuse(layer, tensors);
  const TensorType sums = tensors[steps.front().outputs.front()].type;
  const auto found = levels.find(layer.name);
  const bool has_levels = found != levels.end() && std::ssize(found->second.boosts) == sums.channels();
  if (sums.is_quantized() || !has_levels || !needs_integer_result(layer.op, format)) return steps;
  std::vector<Operation> rounded = with_rounded_sums(steps.front(), found->second, tensors);
  rounded.insert(rounded.end(), steps.begin() + 1, steps.end());
  return rounded;
}

void keep_layers_on_integers(Program& program, const SumLevelsByLayer& levels, ExportFormat format) {
  const std::vector<Operation> fused = std::exchange(program.operations, {});
  for (Partition& partition : program.partitions) {
    const size_t first = program.operations.size();
    for (const Operation& operation : std::span(fused).subspan(partition.first, partition.count)) {
      const std::vector<Operation> steps = program.is_integer_layer(operation)
                                               ? integer_steps(operation, levels, format, program.tensors)
                                               : std::vector{operation};
      program.operations.insert(program.operations.end(), steps.begin(), steps.end());
    }
    partition.first = static_cast<uint32_t>(first);
    partition.count = static_cast<uint32_t>(program.operations.size() - first);
  }
}

/// Splitting a layer leaves some behind, such as weights under their old scales.
void remove_unused_tensors(Program& program) {
  const std::vector<TensorSlot> all = std::exchange(program.tensors, {});
  std::vector<TensorId> new_ids(all.size(), kAbsent);
  const auto keep = [&](TensorId& id) {
    if (id == kAbsent) return;
    if (new_ids[id] == kAbsent) {
      new_ids[id] = static_cast<TensorId>(program.tensors.size());
      program.tensors.push_back(all[id]);
    }
    id = new_ids[id];
  };
  for (Port& port : program.inputs) keep(port.tensor);
  for (Operation& operation : program.operations) {
    std::ranges::for_each(operation.inputs, keep);
    std::ranges::for_each(operation.outputs, keep);
  }
  for (Port& port : program.outputs) {
    keep(port.tensor);
    keep(port.row_count);
  }
  for (State& state : program.states) {
    for (TensorId* id : {&state.input, &state.output, &state.initial}) keep(*id);
  }
}

}  // namespace

void restrict_to_export(Soc& soc, ExportFormat format) {
  // Only the inputs of its layers are quantized.
  if (format == ExportFormat::kAscend) soc.int8_between_layers = false;
}

std::set<std::string> layers_with_float_sums(const Program& program) {
  std::set<std::string> names;
  std::vector<TensorSlot> tensors = program.tensors;
  for (const Operation& operation : program.operations) {
    if (!program.is_integer_layer(operation)) continue;
    const TensorId sums = unfuse(operation, tensors).front().outputs.front();
    if (!tensors[sums].type.is_quantized()) names.insert(operation.name);
  }
  return names;
}

void round_as_exported(Program& program, const SumLevelsByLayer& levels, ExportFormat format) {
  unpack_weights(program);
  // AscendDequant gives floats, so there nothing that follows the sums has to be rounded.
  if (format != ExportFormat::kAscend) {
    round_results_in_their_layers(program);
    keep_layers_on_integers(program, levels, format);
  }
  remove_unused_tensors(program);
  plan_memory(program);
  program.validate();
}

int64_t count_layers_left_in_float(const Program& program, ExportFormat format) {
  return std::ranges::count_if(program.operations, [&](const Operation& operation) {
    return program.is_integer_layer(operation) && needs_integer_result(operation.op, format) &&
           !program.type(operation.outputs.front()).is_quantized();
  });
}

}  // namespace omf
