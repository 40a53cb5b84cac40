// Operators that read a picture between its pixels.

#include "converter/frontend/lowering/resize.h"
#include "converter/frontend/lowering/sampling.h"
#include "converter/frontend/onnx/rules.h"

namespace omf {
namespace {

Interpolation read_interpolation(const SourceNode& node, Interpolation fallback) {
  using enum Interpolation;
  if (!node.attributes.contains("mode")) return fallback;
  return node.choice<Interpolation>(
      "mode",
      {{"nearest", kNearest}, {"linear", kLinear}, {"bilinear", kLinear}, {"cubic", kCubic}, {"bicubic", kCubic}});
}

/// Upsample, and Resize before opset 11, have one attribute for the mode and no region of interest among their inputs.
bool is_legacy_resize(const SourceNode& node) { return node.opset < 11 || node.op_type == "Upsample"; }

ResizeMode read_resize_mode(const SourceNode& node) {
  const Interpolation interpolation = read_interpolation(node, Interpolation::kNearest);
  if (is_legacy_resize(node)) {
    return {
        .interpolation = interpolation, .grid = ResizeGrid::kAsymmetric, .nearest = NearestRule::kFloorUnlessShrinking};
  }
  const auto grid = node.choice<ResizeGrid>("coordinate_transformation_mode",
                                            {{"half_pixel", ResizeGrid::kHalfPixel},
                                             {"pytorch_half_pixel", ResizeGrid::kPyTorchHalfPixel},
                                             {"tf_half_pixel_for_nn", ResizeGrid::kTensorFlowNearest},
                                             {"asymmetric", ResizeGrid::kAsymmetric},
                                             {"align_corners", ResizeGrid::kAlignCorners},
                                             {"half_pixel_symmetric", ResizeGrid::kHalfPixelSymmetric}});
  if (grid == ResizeGrid::kTensorFlowNearest && interpolation != Interpolation::kNearest) {
    unsupported("tf_half_pixel_for_nn needs mode=nearest");
  }
  node.ignore("extrapolation_value");  // Like the region of interest, it is for tf_crop_and_resize.
  return {.interpolation = interpolation,
          .grid = grid,
          .nearest = node.choice<NearestRule>("nearest_mode", {{"round_prefer_floor", NearestRule::kHalfDown},
                                                               {"round_prefer_ceil", NearestRule::kHalfUp},
                                                               {"floor", NearestRule::kFloor},
                                                               {"ceil", NearestRule::kCeil}}),
          .cubic_coefficient = node.real("cubic_coeff_a", -0.75F),
          .exclude_outside = node.flag("exclude_outside"),
          .antialias = node.flag("antialias")};
}

std::vector<AxisTarget> read_resize_targets(const Builder& b, const SourceNode& node) {
  constexpr size_t kSizesInput = 3;
  const Shape& input = b.shape(node[0]);
  const Shape axes = resolve_axes(node.find<Shape>("axes").value_or(iota(std::ssize(input))), std::ssize(input));
  const auto policy =
      node.choice<AspectPolicy>("keep_aspect_ratio_policy", {{"stretch", AspectPolicy::kStretch},
                                                             {"not_larger", AspectPolicy::kNotLarger},
                                                             {"not_smaller", AspectPolicy::kNotSmaller}});
  if (node.opset < 9) return targets_from_scales(input, axes, node.required<std::vector<float>>("scales"));
  if (node.has(kSizesInput) && b.type(node[kSizesInput]).elements() > 0) {
    return targets_from_sizes(input, axes, node.constant(kSizesInput).to_ints(), policy);
  }
  const size_t scales_input = is_legacy_resize(node) ? 1 : 2;
  return targets_from_scales(input, axes, node.constant(scales_input).to_floats());
}

ValueId resize(Builder& b, const SourceNode& node) {
  const ResizeMode mode = read_resize_mode(node);
  return lower_resize(b, node[0], read_resize_targets(b, node), mode);
}

ValueId grid_sample(Builder& b, const SourceNode& node) {
  using enum GridSample::Border;
  if (b.rank(node[0]) != 4) unsupported("only 2-D grids are supported");
  const GridSample op{.interpolation = read_interpolation(node, Interpolation::kLinear),
                      .border = node.choice<GridSample::Border>(
                          "padding_mode", {{"zeros", kZeros}, {"border", kEdge}, {"reflection", kReflect}}),
                      .align_corners = node.flag("align_corners")};
  return to_channels_first(b, b.add(op, {to_channels_last(b, node[0]), node[1]}), 4);
}

ValueId affine_grid(ImportBuilder& b, const SourceNode& node) {
  return lower_affine_grid(b, node[0], spatial_lengths(node.constant(1).to_ints()), node.flag("align_corners"));
}

ValueId roi_align(Builder& b, const SourceNode& node) {
  if (node.text("mode", "avg") != "avg") unsupported("runtimes disagree on mode=max; export with mode=avg");
  const int64_t samples = std::max<int64_t>(node.integer("sampling_ratio", 0), 0);
  const bool half_pixel = node.opset >= 16 && node.choice<bool>("coordinate_transformation_mode",
                                                                {{"half_pixel", true}, {"output_half_pixel", false}});
  return lower_roi_align(b, {.pictures = node[0],
                             .boxes = node[1],
                             .picture_indices = node[2],
                             .height = node.integer("output_height", 1),
                             .width = node.integer("output_width", 1),
                             .samples = samples,
                             .scale = node.real("spatial_scale", 1),
                             .half_pixel = half_pixel});
}

}  // namespace

ImportRules resampling_rules() {
  return {
      {"AffineGrid", 2, affine_grid},
      {"GridSample", 2, grid_sample, "2-D, floating point"},
      {"Resize", 4, resize, "Not tf_crop_and_resize; integers only with mode=nearest"},
      {"RoiAlign", 3, roi_align,
       "mode=avg. Without a sampling_ratio, each box costs in proportion to the whole picture"},
      {"Upsample", 2, resize, "", 7},
  };
}

}  // namespace omf
