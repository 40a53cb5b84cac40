#include "converter/frontend/onnx/source_node.h"

#include "converter/frontend/lowering/settings.h"

namespace omf {

ValueId SourceNode::operator[](size_t input) const {
  require(has(input), "input ", input, " is missing");
  require(!Sequences::is_handle(inputs[input]), "input ", input, " is a sequence, and must be a tensor");
  return inputs[input];
}

std::vector<ValueId> SourceNode::tensors() const {
  std::vector<ValueId> all;
  while (all.size() < inputs.size()) all.push_back((*this)[all.size()]);
  return all;
}

const std::vector<ValueId>& SourceNode::sequence(size_t input) const {
  require(has(input), "input ", input, " is missing");
  return sequences->items(inputs[input]);
}

const Tensor& SourceNode::constant(size_t input) const {
  const Tensor* tensor = graph->constant((*this)[input]);
  if (tensor == nullptr) {
    unsupported("input ", input,
                " is computed at run time, but must be known at conversion; export it as a constant, or ",
                how_to_fix(*builder, inputs[input]));
  }
  return *tensor;
}

float SourceNode::constant_float(size_t input) const {
  require(constant(input).elements() == 1, "input ", input, " must be a single number");
  return constant(input).to_floats().front();
}

int64_t SourceNode::constant_int(size_t input) const {
  require(constant(input).elements() == 1, "input ", input, " must be a single number");
  return constant(input).to_ints().front();
}

std::optional<Shape> SourceNode::list(const std::string& name, size_t input, int64_t since) const {
  if (opset < since) return find<Shape>(name);
  return has(input) ? std::optional(constant(input).to_ints()) : std::nullopt;
}

void SourceNode::expect(const std::string& name, int64_t value) const {
  if (integer(name, value) != value) unsupported(name, "=", integer(name, value), " is not supported");
}

void SourceNode::check_all_attributes_read() const {
  for (const auto& [name, value] : attributes) {
    if (!read_->contains(name)) unsupported("attribute ", name, " is not supported in opset ", opset);
  }
}

}  // namespace omf
