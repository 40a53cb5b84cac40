#include "runtime-lite/raw_outputs.h"

namespace omf {

// A program ends in its head's operations, one for one. So what the head alone reads as an input, the program reads at
// the same place.
RawOutputs::RawOutputs(const Program& program, const Program& head)
    : first_of_head_(program.operations.size() - head.operations.size()) {
  const auto check = [](bool fits) { require(fits, "its post-processing is not that of its program"); };
  check(head.operations.size() <= program.operations.size() && head.outputs.size() == program.outputs.size());

  std::vector<TensorId> in_program(head.tensors.size(), kAbsent);
  for (size_t index = 0; index < head.operations.size(); ++index) {
    const std::vector<TensorId>& alone = head.operations[index].inputs;
    const std::vector<TensorId>& joined = program.operations[first_of_head_ + index].inputs;
    check(alone.size() == joined.size());
    for (size_t operand = 0; operand < alone.size(); ++operand) {
      if (alone[operand] != kAbsent) in_program[alone[operand]] = joined[operand];
    }
  }
  for (size_t index = 0; index < head.outputs.size(); ++index)
    in_program[head.outputs[index].tensor] = program.outputs[index].tensor;

  for (const Port& input : head.inputs) {
    const TensorId tensor = in_program[input.tensor];
    check(tensor != kAbsent && program.type(tensor) == head.type(input.tensor));
    sources_.push_back({tensor, program.tensors[tensor].constant});
    names_.push_back(input.name);
  }
}

std::vector<Tensor> RawOutputs::run(Session& session, const Observer& observer) const {
  // The head goes on to reuse their memory, so they are copied just before it starts.
  std::vector<Tensor> copies;
  const auto copy_all = [&] {
    for (const auto& [tensor, constant] : sources_)
      copies.push_back(constant ? constant : Tensor::copy_of(session.program().type(tensor), session.data(tensor)));
  };
  if (first_of_head_ == 0) copy_all();
  session.run([&](size_t finished) {
    if (finished + 1 == first_of_head_) copy_all();
    if (observer) observer(finished);
  });
  return copies;
}

}  // namespace omf
