#include "optimizer/spelled_out.h"

#include "runtime-lite/spell_attention.h"

namespace omf {

ValueId spell_out_attention(Builder& builder, const Node& attention) {
  // The operands as the first tensors of a program, with the value that each tensor stands for.
  std::vector<TensorSlot> tensors;
  std::vector<ValueId> values;
  const auto add_tensor = [&](ValueId id) {
    if (id == kAbsent) return kAbsent;
    tensors.push_back({.type = builder.type(id)});
    values.push_back(id);
    return static_cast<TensorId>(tensors.size() - 1);
  };
  Operation whole{.op = attention.op};
  for (const ValueId id : attention.inputs) whole.inputs.push_back(add_tensor(id));
  whole.outputs = {add_tensor(attention.output())};

  const std::vector<Operation> steps = spell_attention(whole, tensors);
  values.resize(tensors.size(), kAbsent);
  for (const Operation& step : steps) {
    std::vector<ValueId> inputs;
    inputs.reserve(step.inputs.size());
    for (const TensorId id : step.inputs) {
      inputs.push_back(tensors[id].constant ? builder.constant(tensors[id].constant) : values[id]);
    }
    values[step.outputs.front()] = builder.add(step.op, inputs);
  }
  return values[whole.outputs.front()];
}

}  // namespace omf
