#include "converter/lengths/ranged_import.h"

#include <algorithm>

namespace omf {
namespace {

void check_goes_with_ranges(const ConvertOptions& options) {
  const auto refuse_if = [](bool is_given, const char* what) {
    if (is_given) fail_as(ErrorKind::kUsage, "a range of lengths does not go with ", what);
  };
  refuse_if(options.input_shapes.size() > 1 || options.dimensions.combinations().size() > 1,
            "several sizes; give each dimension one size or a range");
  refuse_if(options.postprocess.has_value(), "--postprocess; list fixed sizes with --dim NAME=A,B,C");
  refuse_if(options.ports.input_layout.has_value(), "--input-layout; list fixed sizes with --dim NAME=A,B,C");
  refuse_if(options.prune.is_wanted(), "--prune; list fixed sizes with --dim NAME=A,B,C");
}

/// Empty if the model gives the axis no name.
std::string declared_name(const RangedAxis& axis, const std::vector<DeclaredInput>& inputs) {
  const auto input = std::ranges::find(inputs, axis.input, &DeclaredInput::name);
  const bool is_declared = input != inputs.end() && input->dimensions && axis.axis < input->dimensions->size();
  const std::string symbol = is_declared ? (*input->dimensions)[axis.axis].symbol : "";
  return symbol == "?" ? "" : symbol;  // Some exporters call every open dimension that.
}

}  // namespace

RangedImport::RangedImport(const ConvertOptions& options)
    : fixed_{.outputs = options.outputs,
             .fixed_inputs = options.fixed_inputs,
             .dimensions = options.dimensions.combinations().front(),
             .max_trips = options.max_trips},
      dimensions_(options.dimensions.ranges),
      named_count_(dimensions_.size()) {
  check_goes_with_ranges(options);
  if (!options.input_shapes.empty()) fixed_.shapes = options.input_shapes.front();
  if (options.dimensions.ranged_axes.empty()) return;
  const std::vector<DeclaredInput> inputs = declared_inputs(options.model);
  for (const RangedAxis& axis : options.dimensions.ranged_axes) add_axis(axis, inputs);
}

/// Axes of one name are one dimension. So are those without a name that different inputs have at the same place and
/// with the same range, as tokens and their mask have.
void RangedImport::add_axis(const RangedAxis& axis, const std::vector<DeclaredInput>& inputs) {
  Dimension dimension = axis.range;
  dimension.name = declared_name(axis, inputs);
  if (dimension.name.empty()) {
    const auto is_twin = [&](const AxisOfDimension& other) {
      return other.axis == axis.axis && range_text(dimensions_[other.dimension]) == range_text(axis.range);
    };
    const auto twin = std::ranges::find_if(axes_, is_twin);
    dimension.name = twin != axes_.end() ? dimensions_[twin->dimension].name : cat(axis.input, ":", axis.axis);
  }
  const size_t index = std::ranges::find(dimensions_, dimension.name, &Dimension::name) - dimensions_.begin();
  if (index == dimensions_.size()) dimensions_.push_back(dimension);
  if (range_text(dimensions_[index]) != range_text(dimension))
    fail_as(ErrorKind::kUsage, "dimension '", dimension.name, "' is given two different ranges");
  axes_.push_back({.input = axis.input, .axis = axis.axis, .dimension = index});
}

ImportOptions RangedImport::at(const Lengths& lengths) const {
  ImportOptions options = fixed_;
  for (size_t index = 0; index < named_count_; ++index) options.dimensions[dimensions_[index].name] = lengths[index];
  for (const auto& [input, axis, dimension] : axes_) options.shapes.at(input)[axis] = lengths[dimension];
  return options;
}

}  // namespace omf
