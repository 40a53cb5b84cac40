#include "converter/frontend/inputs.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "calibration/samples/npy.h"
#include "format/error.h"
#include "format/file.h"
#include "optimizer/builder.h"
#include "support/text.h"

namespace omf {
namespace {

/// The name under which a dimension shares its length with others, or nothing. A batch size that was written as 0 has
/// lost its name, but is the same for all inputs.
std::string symbol_of(const DeclaredDimension& dimension, size_t axis) {
  return axis == 0 && dimension.length == 0 ? "(a batch size of 0)" : dimension.symbol;
}

/// Checks a given shape against the declaration, and notes the lengths that it gives to symbols.
void bind_given_shape(const DeclaredInput& input, const Shape& shape, const NamedLengths& named,
                      NamedLengths& symbols) {
  require(input.accepts(shape), "--input-shape gives '", input.name, "' the shape ", to_string(shape),
          ", but the model declares [", input.dimensions_text(), "]; only open dimensions can be chosen");
  if (!input.dimensions) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::string symbol = symbol_of((*input.dimensions)[axis], axis);
    const int64_t wanted = length_of_symbol(symbol, named).value_or(shape[axis]);
    require(wanted == shape[axis], "--dim makes '", symbol, "' ", wanted, ", but input '", input.name,
            "' is given the shape ", to_string(shape), "; leave one of them out");
    if (!symbol.empty()) symbols.emplace(symbol, shape[axis]);
  }
}

void check_dimension_names(const std::vector<DeclaredInput>& inputs, const NamedLengths& named) {
  std::set<std::string> whole_names;
  std::set<std::string> parts;
  for (const DeclaredInput& input : inputs) {
    for (const DeclaredDimension& dimension : input.dimensions.value_or(std::vector<DeclaredDimension>())) {
      if (dimension.length || dimension.symbol.empty()) continue;
      whole_names.insert(dimension.symbol);
      std::ranges::copy(split(dimension.symbol, '+'), std::inserter(parts, parts.end()));
    }
  }
  const std::vector<std::string> names(whole_names.begin(), whole_names.end());
  for (const auto& [name, length] : named) {
    require(!names.empty(), "--dim names '", name, "', but no input has a named dimension; use --input-shape");
    require(whole_names.contains(name) || parts.contains(name), "--dim names '", name,
            "', but the model's dimensions are: ", join(names), suggestion(name, names));
  }
}

[[noreturn]] void ask_for_shape(const DeclaredInput& input, const std::string& symbol = "") {
  fail("input '", input.name, "' has open dimensions; give numbers for them with --input-shape \"", input.name, ":",
       input.dimensions_text(), "\"", symbol.empty() ? "" : cat(", or with --dim '", symbol, "=N' (or LOW..HIGH)"));
}

Shape default_shape(const DeclaredInput& input, const NamedLengths& symbols, std::vector<std::string>& notices) {
  if (!input.dimensions) ask_for_shape(input);
  Shape shape;
  for (const DeclaredDimension& dimension : *input.dimensions) {
    const bool is_batch = shape.empty();
    const std::string symbol = symbol_of(dimension, shape.size());
    // A vector of length 0 is how exporters pass an operand that is left out, so it has no batch size.
    const bool is_left_out = dimension.length == 0 && input.has_rank(1);
    if (const auto length = length_of_symbol(symbol, symbols); length && !is_left_out) {
      shape.push_back(*length);
    } else if (dimension.length) {
      shape.push_back(*dimension.length);
    } else if (is_batch) {
      notices.push_back(
          cat("input '", input.name, "' has an open batch dimension; using 1 (change it with --input-shape)"));
      shape.push_back(1);
    } else {
      ask_for_shape(input, symbol);
    }
  }
  const auto is_declared_empty = [&](size_t axis) { return shape[axis] == 0 && (*input.dimensions)[axis].length; };
  if (std::ranges::any_of(iota(std::ssize(shape)), is_declared_empty)) {
    notices.push_back(cat("input '", input.name, "' is declared as ", to_string(shape),
                          ", which is empty; if 0 stands for an open dimension, give its length with --input-shape"));
  }
  return shape;
}

bool is_array_file(const std::string& value) { return lowercase(value).ends_with(".npy"); }

/// One number of a fixed input, which must fit `dtype` exactly unless that is a float.
Tensor parse_element(const std::string& text, DType dtype) {
  if (dtype == DType::kFloat32) {
    const std::optional<double> real = parse_real(text);
    require(real.has_value(), "'", text, "' is not a number");
    return Tensor::of_floats({}, {static_cast<float>(*real)});
  }
  const std::string word = lowercase(text);
  const std::optional<int64_t> integer = word == "true" ? 1 : word == "false" ? 0 : parse_integer(text);
  Tensor element = Tensor::of_ints({}, {integer.value_or(0)}, dtype);
  require(integer == element.to_ints().front(), "'", text, "' is not a value of type ", name_of(dtype));
  return element;
}

}  // namespace

bool DeclaredInput::accepts(const Shape& shape) const {
  const auto allows = [](const DeclaredDimension& dimension, int64_t length) {
    return !dimension.length || dimension.length == 0 || dimension.length == length;
  };
  return !dimensions || std::equal(dimensions->begin(), dimensions->end(), shape.begin(), shape.end(), allows);
}

std::string DeclaredInput::dimensions_text() const {
  if (!dimensions) return "";
  std::vector<std::string> parts;
  for (const DeclaredDimension& dimension : *dimensions) {
    if (dimension.length) {
      parts.push_back(cat(*dimension.length));
    } else {
      parts.push_back(dimension.symbol.empty() ? "?" : dimension.symbol);
    }
  }
  return join(parts, ",");
}

InputShapes parse_input_shapes(const std::string& text, std::vector<RangedAxis>* ranged) {
  const auto check = [&](bool valid) {
    if (!valid) {
      fail_as(ErrorKind::kUsage, "--input-shape '", text,
              "' is not valid; write positive sizes, like \"image:1,3,224,224;mask:1,4\"");
    }
  };
  InputShapes shapes;
  for (const std::string& entry : split(text, ';')) {
    // A colon behind a range's two dots leads its step.
    const size_t colon = entry.rfind(':', entry.find("..", entry.find(':')));
    const std::string name = entry.substr(0, colon);
    check(colon != std::string::npos && !shapes.contains(name));
    Shape& shape = shapes[name];
    for (const std::string& number : split(entry.substr(colon + 1), ',')) {
      const std::optional<Dimension> range = ranged != nullptr ? parse_range(number) : std::nullopt;
      if (range) ranged->push_back({.input = name, .axis = shape.size(), .range = *range});
      shape.push_back(range ? range->high : parse_integer(number).value_or(0));
      check(shape.back() > 0);
    }
  }
  return shapes;
}

std::vector<Shape> bind_shapes(const std::vector<DeclaredInput>& inputs, const InputShapes& given,
                               const NamedLengths& named, std::vector<std::string>& notices) {
  check_dimension_names(inputs, named);
  std::vector<std::string> names;
  NamedLengths symbols = named;
  for (const DeclaredInput& input : inputs) {
    names.push_back(input.name);
    if (given.contains(input.name)) bind_given_shape(input, given.at(input.name), named, symbols);
  }
  for (const auto& [name, shape] : given) {
    require(std::ranges::count(names, name) > 0, "--input-shape names '", name,
            "', but the model's inputs are: ", join(names), suggestion(name, names));
  }
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const DeclaredInput& input : inputs) {
    shapes.push_back(given.contains(input.name) ? given.at(input.name) : default_shape(input, symbols, notices));
  }
  return shapes;
}

void parse_fixed_input(const std::string& text, FixedInputs& fixed) {
  const size_t equals = text.find('=');
  const bool has_both_sides = equals != std::string::npos && equals > 0 && equals + 1 < text.size();
  if (!has_both_sides || !fixed.emplace(text.substr(0, equals), text.substr(equals + 1)).second) {
    fail_as(ErrorKind::kUsage, "--set-input '", text,
            "' is not valid; name each input once, like sr=16000 or mask=mask.npy");
  }
}

std::vector<std::string> files_of(const FixedInputs& fixed) {
  std::vector<std::string> files;
  for (const auto& [name, value] : fixed) {
    if (is_array_file(value)) files.push_back(value);
  }
  return files;
}

InputShapes with_fixed_shapes(const std::vector<DeclaredInput>& inputs, InputShapes given, const FixedInputs& fixed) {
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &DeclaredInput::name);
  for (const auto& entry : fixed) {
    const std::string& name = entry.first;
    const std::string& value = entry.second;
    const auto input = std::ranges::find(inputs, name, &DeclaredInput::name);
    require(input != inputs.end(), "--set-input names '", name, "', but the model's inputs are: ", join(names),
            suggestion(name, names));
    if (is_array_file(value)) {
      const Shape shape = with_context(value, [&] { return parse_npy(read_file(value)).shape; });
      require(input->accepts(shape), value, " has the shape ", to_string(shape), ", but the model declares '", name,
              "' as [", input->dimensions_text(), "]");
      given[name] = shape;
    } else if (!input->dimensions) {
      const int64_t count = std::ssize(split(value, ','));
      given.emplace(name, count == 1 ? Shape{} : Shape{count});
    }
  }
  return given;
}

Tensor fixed_value(const FixedInputs& fixed, const std::string& name, TensorType type) {
  if (type.dtype == DType::kFloat16) type.dtype = DType::kFloat32;
  const std::string& value = fixed.at(name);
  return with_context(cat("--set-input ", name), [&] {
    if (is_array_file(value)) return parse_npy(read_file(value)).extract(0, type);
    std::string listed;
    for (const std::string& number : split(value, ',')) listed += parse_element(number, type.dtype).bytes().view();
    const int64_t count = std::ssize(listed) / type.element_bytes();
    require(count == 1 || count == type.elements(), "the input is ", to_string(type), ", so give one number or all ",
            type.elements());
    const auto fill = [&](uint8_t* out) {
      for (int64_t byte = 0; byte < type.bytes(); ++byte) out[byte] = listed[byte % listed.size()];
    };
    return Tensor(type, Bytes::create(type.bytes(), fill));
  });
}

}  // namespace omf
