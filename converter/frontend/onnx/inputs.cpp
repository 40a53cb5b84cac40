#include "converter/frontend/onnx/inputs.h"

#include <set>

#include "converter/frontend/onnx/element_types.h"

namespace omf {

DeclaredInput input_of(const onnx::ValueInfoProto& info) {
  const auto& tensor = info.type().tensor_type();
  DeclaredInput input{.name = info.name(), .is_float32 = tensor.elem_type() == onnx::TensorProto::FLOAT};
  if (!tensor.has_shape()) return input;
  input.dimensions.emplace();
  for (const auto& dimension : tensor.shape().dim()) {
    // Some exporters write -1 for an open dimension.
    const bool is_fixed = dimension.has_dim_value() && dimension.dim_value() >= 0;
    input.dimensions->push_back(
        {.length = is_fixed ? std::optional(dimension.dim_value()) : std::nullopt, .symbol = dimension.dim_param()});
  }
  return input;
}

std::vector<DeclaredInput> inputs_of(const onnx::GraphProto& graph) {
  std::set<std::string> weights;
  for (const auto& tensor : graph.initializer()) weights.insert(tensor.name());
  std::vector<DeclaredInput> inputs;
  for (const auto& input : graph.input()) {
    if (!weights.contains(input.name())) inputs.push_back(input_of(input));
  }
  return inputs;
}

std::optional<TensorType> declared_type(const onnx::ValueInfoProto& info) {
  const auto dimensions = input_of(info).dimensions;
  if (!dimensions) return std::nullopt;
  Shape shape;
  for (const DeclaredDimension& dimension : *dimensions) {
    if (!dimension.length) return std::nullopt;
    shape.push_back(*dimension.length);
  }
  try {
    const TensorType type{.dtype = dtype_from_onnx(info.type().tensor_type().elem_type()), .shape = shape};
    type.validate();
    return type;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<TensorType> bind_inputs(const std::vector<const onnx::ValueInfoProto*>& inputs, const InputShapes& given,
                                    const NamedLengths& named, const FixedInputs& fixed,
                                    std::vector<std::string>& notices) {
  std::vector<DeclaredInput> declared;
  for (const auto* input : inputs) {
    if (!input->type().has_tensor_type()) unsupported("input '", input->name(), "' is not a plain tensor");
    declared.push_back(input_of(*input));
  }
  const std::vector<Shape> shapes = bind_shapes(declared, with_fixed_shapes(declared, given, fixed), named, notices);
  std::vector<TensorType> types;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const onnx::ValueInfoProto& input = *inputs[index];
    with_context(cat("input '", input.name(), "'"), [&] {
      types.push_back({.dtype = dtype_from_onnx(input.type().tensor_type().elem_type()), .shape = shapes[index]});
      types.back().validate();
    });
  }
  return types;
}

}  // namespace omf
