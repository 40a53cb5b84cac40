#include "quantizer/sensitivity/graph_adjoint.h"

#include <memory>

#include "optimizer/lower.h"
#include "runtime-lite/session.h"

namespace omf {
namespace {

/// Runs a program of one output on the tensors where they are, since copying them would take as long as most adjoints.
Tensor run_in_place(const Executable& executable, const std::vector<const Tensor*>& inputs) {
  Session session(executable);
  for (size_t index = 0; index < inputs.size(); ++index) {
    session.lend_input(index, const_cast<uint8_t*>(inputs[index]->data<uint8_t>()));
  }
  const TensorId output = session.program().outputs.front().tensor;
  const TensorType& type = session.program().type(output);
  const auto write = [&](uint8_t* bytes) {
    session.lend_output(0, bytes);
    session.run();
    if (session.data(output) != bytes) std::memcpy(bytes, session.data(output), type.bytes());
  };
  return {type, Bytes::create(type.bytes(), write)};
}

}  // namespace

GraphAdjoint::GraphAdjoint(const Graph& forward, const Node& node) : forward_(forward) {
  builder_.input("gradient", forward.type(node.output()));
}

ValueId GraphAdjoint::forward(ValueId id) {
  if (const Tensor* constant = forward_.constant(id)) return builder_.constant(constant->decoded());
  read_.push_back(id);
  return builder_.input(cat("value ", read_.size()), forward_.type(id));
}

Adjoint GraphAdjoint::finish(ValueId result, ValueId operand) {
  const Shape& wanted = forward_.shape(operand);
  const int64_t added_axes = builder_.rank(result) - std::ssize(wanted);
  for (int64_t axis = 0; axis < builder_.rank(result); ++axis) {
    const bool was_repeated = axis < added_axes || wanted[axis - added_axes] == 1;
    if (!was_repeated || builder_.shape(result)[axis] == 1) continue;
    result = builder_.add(Reduce{.kind = ReduceKind::kSum, .axes = {.first = axis}}, {result});
  }
  if (result == gradient()) {
    return [wanted](const Tensor& same, const std::vector<Tensor>& /*values*/) { return same.reshaped(wanted); };
  }
  graph_.outputs.push_back({.name = "result", .tensor = result});
  graph_.remove_dead_nodes();
  return [wanted, read = read_, executable = std::make_shared<const Executable>(lower(graph_).program)](
             const Tensor& result_gradient, const std::vector<Tensor>& values) {
    std::vector<const Tensor*> inputs{&result_gradient};
    for (const ValueId id : read) inputs.push_back(&values[id]);
    return run_in_place(*executable, inputs).reshaped(wanted);
  };
}

Tensor apply_operator(const Op& op, const std::vector<Tensor>& operands) {
  Graph graph;
  Builder builder(graph);
  std::vector<ValueId> inputs;
  inputs.reserve(operands.size());
  for (const Tensor& operand : operands)
    inputs.push_back(builder.input(cat("operand ", inputs.size()), operand.type()));
  graph.outputs.push_back({.name = "result", .tensor = builder.add(op, inputs)});
  return Session(Executable(lower(graph).program)).infer(operands).front();
}

}  // namespace omf
