// Resize, Upsample and GridSample. Resizing is separable, so it becomes one operator per axis.

#include "converter/frontend/onnx/rules.h"
#include "format/limits.h"

namespace omf {
namespace {

enum class Rounding : uint8_t { kHalfDown, kHalfUp, kFloor, kCeil, kLegacy };

struct Mode {
  Resize op;
  Rounding rounding = Rounding::kLegacy;
  std::string coordinates = "asymmetric";
};

Interpolation interpolation_of(const SourceNode& node, const char* fallback) {
  using enum Interpolation;
  const Interpolation usual = std::string_view(fallback) == "nearest" ? kNearest : kLinear;
  return node.choice<Interpolation>("mode", {{fallback, usual},
                                             {"nearest", kNearest},
                                             {"linear", kLinear},
                                             {"bilinear", kLinear},
                                             {"cubic", kCubic},
                                             {"bicubic", kCubic}});
}

Mode read_mode(const SourceNode& node, bool legacy) {
  Mode mode;
  mode.op.interpolation = interpolation_of(node, "nearest");
  mode.op.coordinates = Coordinates::kAsymmetric;
  if (legacy) return mode;
  using enum Coordinates;
  mode.coordinates = node.text("coordinate_transformation_mode", "half_pixel");
  mode.op.coordinates =
      node.choice<Coordinates>("coordinate_transformation_mode", {{"half_pixel", kHalfPixel},
                                                                  {"pytorch_half_pixel", kHalfPixel},
                                                                  {"tf_half_pixel_for_nn", kHalfPixel},
                                                                  {"asymmetric", kAsymmetric},
                                                                  {"align_corners", kAlignCorners},
                                                                  {"half_pixel_symmetric", kHalfPixelSymmetric}});
  if (mode.coordinates == "tf_half_pixel_for_nn" && mode.op.interpolation != Interpolation::kNearest) {
    unsupported("tf_half_pixel_for_nn needs mode=nearest");
  }
  mode.rounding = node.choice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::kHalfDown},
                                                         {"round_prefer_ceil", Rounding::kHalfUp},
                                                         {"floor", Rounding::kFloor},
                                                         {"ceil", Rounding::kCeil}});
  mode.op.cubic_coefficient = node.real("cubic_coeff_a", -0.75F);
  mode.op.antialias = node.flag("antialias");
  mode.op.exclude_outside = node.flag("exclude_outside");
  node.ignore("extrapolation_value");  // Like the region of interest, it is for tf_crop_and_resize.
  return mode;
}

float rounded(float position, Rounding rounding, float scale) {
  if (rounding == Rounding::kHalfDown) return std::ceil(position - 0.5F);
  if (rounding == Rounding::kHalfUp) return std::floor(position + 0.5F);
  return rounding == Rounding::kCeil || (rounding == Rounding::kLegacy && scale < 1) ? std::ceil(position)
                                                                                     : std::floor(position);
}

ValueId resize_axis(Builder& b, ValueId x, Mode mode) {
  Resize& op = mode.op;
  const int64_t length = b.shape(x)[op.axis];
  if (op.size == length && op.scale == 1) return x;
  require(length > 0 && op.size > 0 && op.size <= limits::kFoldGrowth, "cannot resize an axis of ", length, " to ",
          op.size);
  if (mode.coordinates == "pytorch_half_pixel" && op.size == 1) op.coordinates = Coordinates::kAlignCorners;
  if (op.interpolation != Interpolation::kNearest) return b.add(op, {x});
  Shape sources = iota(op.size);
  for (int64_t& index : sources) {
    const float position = mode.coordinates == "tf_half_pixel_for_nn" ? (static_cast<float>(index) + 0.5F) / op.scale
                                                                      : op.source(index, length);
    index = std::clamp<int64_t>(static_cast<int64_t>(rounded(position, mode.rounding, op.scale)), 0, length - 1);
  }
  return b.add(Gather{{op.axis}}, {x, b.ints(sources)});
}

/// The scale and the size of each listed axis.
struct Targets {
  std::vector<float> scales;
  Shape sizes;
};

Targets from_scales(const Shape& lengths, const std::vector<float>& scales) {
  require(scales.size() == lengths.size(), "expected one scale per axis");
  Targets targets{scales};
  for (size_t index = 0; index < scales.size(); ++index) {
    const float size = scales[index] * static_cast<float>(lengths[index]);
    require(scales[index] > 0 && size <= static_cast<float>(limits::kDimension), "a scale is out of range");
    targets.sizes.push_back(scales[index] == 1 ? lengths[index] : static_cast<int64_t>(size));
  }
  return targets;
}

Targets from_sizes(const Shape& lengths, const Shape& sizes, int aspect_policy) {
  require(sizes.size() == lengths.size() && !sizes.empty(), "expected one size per axis");
  Targets targets{{}, sizes};
  for (size_t index = 0; index < sizes.size(); ++index) {
    require(sizes[index] <= limits::kDimension && (lengths[index] > 0 || sizes[index] == 0), "a size is out of range");
    targets.scales.push_back(
        sizes[index] == lengths[index] ? 1 : static_cast<float>(sizes[index]) / static_cast<float>(lengths[index]));
  }
  if (aspect_policy == 0) return targets;
  const float scale = aspect_policy < 0 ? std::ranges::min(targets.scales) : std::ranges::max(targets.scales);
  for (size_t index = 0; index < sizes.size(); ++index) {
    targets.scales[index] = scale;
    targets.sizes[index] = std::llround(scale * static_cast<float>(lengths[index]));
  }
  return targets;
}

ValueId resize(Builder& b, const SourceNode& node) {
  const bool legacy = node.opset < 11 || node.op_type == "Upsample";
  Mode mode = read_mode(node, legacy);
  ValueId x = node[0];
  const Shape axes = resolve_axes(node.find<Shape>("axes").value_or(iota(b.rank(x))), b.rank(x));
  const Shape lengths = permuted(b.shape(x), axes);
  const int policy =
      node.choice<int>("keep_aspect_ratio_policy", {{"stretch", 0}, {"not_larger", -1}, {"not_smaller", 1}});
  const Targets targets = node.opset < 9 ? from_scales(lengths, node.required<std::vector<float>>("scales"))
                          : node.has(3) && b.type(node[3]).elements() > 0
                              ? from_sizes(lengths, node.constant(3).to_ints(), policy)
                              : from_scales(lengths, node.constant(legacy ? 1 : 2).to_floats());
  // Inner axes first, so that the last and largest step works on long runs.
  for (size_t index = axes.size(); index-- > 0;) {
    mode.op.axis = axes[index];
    mode.op.size = targets.sizes[index];
    mode.op.scale = targets.scales[index];
    x = resize_axis(b, x, mode);
  }
  return x;
}

ValueId grid_sample(Builder& b, const SourceNode& node) {
  using enum GridSample::Border;
  if (b.rank(node[0]) != 4) unsupported("only 2-D grids are supported");
  const GridSample op{
      interpolation_of(node, "linear"),
      node.choice<GridSample::Border>("padding_mode", {{"zeros", kZeros}, {"border", kEdge}, {"reflection", kReflect}}),
      node.flag("align_corners")};
  return to_channels_first(b, b.add(op, {to_channels_last(b, node[0]), node[1]}), 4);
}

}  // namespace

ImportRules resampling_rules() {
  return {
      {"GridSample", 2, grid_sample, "2-D, floating point"},
      {"Resize", 4, resize, "Not tf_crop_and_resize; integers only with mode=nearest"},
      {"Upsample", 2, resize, "", 7},
  };
}

}  // namespace omf
