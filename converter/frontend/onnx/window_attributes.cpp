#include "converter/frontend/onnx/window_attributes.h"

#include "format/limits.h"

namespace omf {
namespace {

/// A list with as many values as `fallback`, none of them below `least`.
Shape window_attribute(const SourceNode& node, const char* name, const Shape& fallback, int64_t least) {
  Shape values = node.find<Shape>(name).value_or(fallback);
  const auto in_range = [&](int64_t value) { return value >= least && value <= limits::kWindowExtent; };
  require(values.size() == fallback.size() && std::ranges::all_of(values, in_range), name, " ", to_string(values),
          " is not valid here");
  return values;
}

}  // namespace

std::vector<Window> DeclaredWindows::resolve(const Shape& lengths) const {
  require(lengths.size() == axes.size(), "the window and the input differ in rank");
  std::vector<Window> windows;
  windows.reserve(axes.size());
  for (const Window& window : axes) windows.push_back(with_explicit_padding(window, padding, lengths[windows.size()]));
  return windows;
}

DeclaredWindows read_windows(const SourceNode& node, const Shape& kernel) {
  DeclaredWindows windows{.padding = node.choice<Padding>("auto_pad", {{"NOTSET", Padding::kExplicit},
                                                                       {"", Padding::kExplicit},
                                                                       {"VALID", Padding::kExplicit},
                                                                       {"SAME_UPPER", Padding::kSameUpper},
                                                                       {"SAME_LOWER", Padding::kSameLower}})};
  const size_t axes = kernel.size();
  require(window_attribute(node, "kernel_shape", kernel, 1) == kernel, "kernel_shape does not match the weights");
  const Shape strides = window_attribute(node, "strides", Shape(axes, 1), 1);
  const Shape dilations = window_attribute(node, "dilations", Shape(axes, 1), 1);
  Shape pads = window_attribute(node, "pads", Shape(2 * axes, 0), 0);
  if (windows.padding != Padding::kExplicit || node.text("auto_pad", "") == "VALID") pads.assign(2 * axes, 0);
  for (size_t axis = 0; axis < axes; ++axis) {
    windows.axes.push_back({.size = kernel[axis],
                            .stride = strides[axis],
                            .dilation = dilations[axis],
                            .pad_before = pads[axis],
                            .pad_after = pads[axes + axis]});
  }
  return windows;
}

Shape kernel_of(const SourceNode& node, ValueId weights) {
  const Shape& shape = node.graph->shape(weights);
  require(shape.size() == node.graph->shape(node[0]).size(), "the weights and the input differ in rank");
  return spatial_lengths(shape);
}

ChannelsFirstConvolution read_convolution(const SourceNode& node, ValueId weights, ValueId bias) {
  const Shape lengths = spatial_lengths(node.graph->shape(node[0]));
  return {.input = node[0],
          .weights = weights,
          .bias = bias,
          .windows = read_windows(node, kernel_of(node, weights)).resolve(lengths),
          .groups = node.integer("group", 1)};
}

}  // namespace omf
