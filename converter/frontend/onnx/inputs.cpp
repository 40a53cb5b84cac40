#include "converter/frontend/onnx/inputs.h"

#include <charconv>

#include "converter/frontend/onnx/source_node.h"
#include "support/text.h"

namespace omf {
namespace {

using Dimension = onnx::TensorShapeProto::Dimension;

bool is_fixed(const Dimension& dim) { return dim.has_dim_value() && dim.dim_value() >= 0; }

std::string describe(const onnx::ValueInfoProto& input) {
  std::vector<std::string> dims;
  for (const Dimension& dim : input.type().tensor_type().shape().dim()) {
    dims.push_back(is_fixed(dim) ? cat(dim.dim_value()) : dim.dim_param().empty() ? "?" : dim.dim_param());
  }
  return join(dims, ",");
}

void check_given_shape(const onnx::ValueInfoProto& input, const Shape& shape, std::map<std::string, int64_t>& symbols) {
  if (!input.type().tensor_type().has_shape()) return;
  const auto& dims = input.type().tensor_type().shape().dim();
  bool fits = dims.size() == std::ssize(shape);
  for (int axis = 0; fits && axis < dims.size(); ++axis) {
    fits = !is_fixed(dims[axis]) || dims[axis].dim_value() == shape[axis];
    if (!dims[axis].dim_param().empty()) symbols.emplace(dims[axis].dim_param(), shape[axis]);
  }
  require(fits, "--input-shape gives '", input.name(), "' the shape ", to_string(shape), ", but the model declares [",
          describe(input), "]; only open dimensions can be chosen");
}

Shape default_shape(const onnx::ValueInfoProto& input, const std::map<std::string, int64_t>& symbols,
                    std::vector<std::string>& notices) {
  const auto ask = [&] {
    fail("input '", input.name(), "' has open dimensions; give numbers for them with --input-shape \"", input.name(),
         ":", describe(input), "\"");
  };
  if (!input.type().tensor_type().has_shape()) ask();
  Shape shape;
  for (const Dimension& dim : input.type().tensor_type().shape().dim()) {
    if (is_fixed(dim) || symbols.contains(dim.dim_param())) {
      shape.push_back(is_fixed(dim) ? dim.dim_value() : symbols.at(dim.dim_param()));
      continue;
    }
    if (!shape.empty()) ask();
    notices.push_back(
        cat("input '", input.name(), "' has an open batch dimension; using 1 (change it with --input-shape)"));
    shape.push_back(1);
  }
  return shape;
}

std::vector<std::string> split_text(const std::string& text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    std::string part = text.substr(start, end - start);
    part.erase(0, part.find_first_not_of(' '));
    part.erase(part.find_last_not_of(' ') + 1);
    if (!part.empty()) parts.push_back(part);
    start = end + 1;
  }
  return parts;
}

}  // namespace

InputShapes parse_input_shapes(const std::string& text) {
  InputShapes shapes;
  const auto check = [&](bool valid) {
    if (!valid)
      fail_as(ErrorKind::kUsage, "--input-shape '", text,
              "' is not valid; write positive sizes, like \"image:1,3,224,224;mask:1,4\"");
  };
  for (const std::string& entry : split_text(text, ';')) {
    const size_t colon = entry.rfind(':');
    check(colon != std::string::npos && !shapes.contains(entry.substr(0, colon)));
    Shape& shape = shapes[entry.substr(0, colon)];
    for (const std::string& number : split_text(entry.substr(colon + 1), ',')) {
      const char* end = number.data() + number.size();
      check(std::from_chars(number.data(), end, shape.emplace_back()).ptr == end && shape.back() > 0);
    }
  }
  return shapes;
}

std::optional<TensorType> declared_type(const onnx::ValueInfoProto& info) try {
  const auto& tensor = info.type().tensor_type();
  if (!tensor.has_shape() || !std::ranges::all_of(tensor.shape().dim(), is_fixed)) return std::nullopt;
  TensorType type{dtype_from_onnx(tensor.elem_type())};
  for (const Dimension& dim : tensor.shape().dim()) type.shape.push_back(dim.dim_value());
  type.validate();
  return type;
} catch (const Error&) {
  return std::nullopt;
}

Types bind_inputs(const std::vector<const onnx::ValueInfoProto*>& inputs, const InputShapes& shapes,
                  std::vector<std::string>& notices) {
  std::vector<std::string> names;
  std::map<std::string, int64_t> symbols;
  for (const auto* input : inputs) {
    names.push_back(input->name());
    if (shapes.contains(input->name())) check_given_shape(*input, shapes.at(input->name()), symbols);
  }
  for (const auto& [name, shape] : shapes) {
    require(std::ranges::count(names, name) > 0, "--input-shape names '", name,
            "', but the model's inputs are: ", join(names), suggestion(name, names));
  }
  Types types;
  for (const auto* input : inputs) {
    if (!input->type().has_tensor_type()) unsupported("input '", input->name(), "' is not a plain tensor");
    const Shape shape =
        shapes.contains(input->name()) ? shapes.at(input->name()) : default_shape(*input, symbols, notices);
    with_context(cat("input '", input->name(), "'"), [&] {
      types.push_back({dtype_from_onnx(input->type().tensor_type().elem_type()), shape});
      types.back().validate();
    });
  }
  return types;
}

}  // namespace omf
