#include "converter/frontend/inputs.h"

#include <algorithm>

#include "format/error.h"
#include "support/text.h"

namespace omf {
namespace {

/// The lengths of named dimensions.
using Symbols = std::map<std::string, int64_t>;

/// The name under which a dimension shares its length with others, or nothing. A batch size that was written as 0 has
/// lost its name, but is the same for all inputs.
std::string symbol_of(const DeclaredDimension& dimension, size_t axis) {
  return axis == 0 && dimension.length == 0 ? "(a batch size of 0)" : dimension.symbol;
}

/// Checks a given shape against the declaration, and notes the lengths that it gives to symbols.
void bind_given_shape(const DeclaredInput& input, const Shape& shape, Symbols& symbols) {
  require(input.accepts(shape), "--input-shape gives '", input.name, "' the shape ", to_string(shape),
          ", but the model declares [", input.dimensions_text(), "]; only open dimensions can be chosen");
  if (!input.dimensions) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::string symbol = symbol_of((*input.dimensions)[axis], axis);
    if (!symbol.empty()) symbols.emplace(symbol, shape[axis]);
  }
}

[[noreturn]] void ask_for_shape(const DeclaredInput& input) {
  fail("input '", input.name, "' has open dimensions; give numbers for them with --input-shape \"", input.name, ":",
       input.dimensions_text(), "\"");
}

Shape default_shape(const DeclaredInput& input, const Symbols& symbols, std::vector<std::string>& notices) {
  if (!input.dimensions) ask_for_shape(input);
  Shape shape;
  for (const DeclaredDimension& dimension : *input.dimensions) {
    const bool is_batch = shape.empty();
    const std::string symbol = symbol_of(dimension, shape.size());
    // A vector of length 0 is how exporters pass an operand that is left out, so it has no batch size.
    const bool is_left_out = dimension.length == 0 && input.has_rank(1);
    if (symbols.contains(symbol) && !is_left_out) {
      shape.push_back(symbols.at(symbol));
    } else if (dimension.length) {
      shape.push_back(*dimension.length);
    } else if (is_batch) {
      notices.push_back(
          cat("input '", input.name, "' has an open batch dimension; using 1 (change it with --input-shape)"));
      shape.push_back(1);
    } else {
      ask_for_shape(input);
    }
  }
  if (std::ranges::count(shape, 0) > 0) {
    notices.push_back(cat("input '", input.name, "' is declared as ", to_string(shape),
                          ", which is empty; if 0 stands for an open dimension, give its length with --input-shape"));
  }
  return shape;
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

InputShapes parse_input_shapes(const std::string& text) {
  const auto check = [&](bool valid) {
    if (!valid) {
      fail_as(ErrorKind::kUsage, "--input-shape '", text,
              "' is not valid; write positive sizes, like \"image:1,3,224,224;mask:1,4\"");
    }
  };
  InputShapes shapes;
  for (const std::string& entry : split(text, ';')) {
    const size_t colon = entry.rfind(':');
    const std::string name = entry.substr(0, colon);
    check(colon != std::string::npos && !shapes.contains(name));
    Shape& shape = shapes[name];
    for (const std::string& number : split(entry.substr(colon + 1), ',')) {
      shape.push_back(parse_integer(number).value_or(0));
      check(shape.back() > 0);
    }
  }
  return shapes;
}

std::vector<Shape> bind_shapes(const std::vector<DeclaredInput>& inputs, const InputShapes& given,
                               std::vector<std::string>& notices) {
  std::vector<std::string> names;
  Symbols symbols;
  for (const DeclaredInput& input : inputs) {
    names.push_back(input.name);
    if (given.contains(input.name)) bind_given_shape(input, given.at(input.name), symbols);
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

}  // namespace omf
