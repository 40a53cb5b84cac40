#include "converter/frontend/lowering/sampling.h"

#include "converter/frontend/lowering/axes.h"
#include "converter/frontend/lowering/patches.h"
#include "converter/frontend/lowering/reductions.h"
#include "converter/frontend/lowering/term.h"
#include "format/limits.h"

namespace omf {
namespace {

/// Bilinear samples of NHWC pictures, which are zero outside. `y` and `x` are in pixels, and broadcast to `points`,
/// which starts with the batch. Gives [N, the other points, 1, C].
Term sample_pixels(Term pictures, Term y, Term x, const Shape& points) {
  Builder& b = pictures.builder();
  const auto coordinate = [&](Term pixels, int64_t length) {
    const Term from_minus_one_to_one = (pixels * 2.0 + 1.0) / length - 1.0;
    return b.reshape(b.broadcast(from_minus_one_to_one.id(), points), {points[0], product(points, 1), 1, 1});
  };
  const ValueId grid = b.concat({coordinate(x, pictures.shape()[2]), coordinate(y, pictures.shape()[1])}, 3);
  return {b, b.add(GridSample{}, {pictures.id(), grid})};
}

struct BoxSamples {
  Term pixels;   ///< [R, bins * samples], moved into the picture.
  Term weights;  ///< 0 for a sample that lay more than a pixel outside it, and otherwise 1.
};

/// In pixels. Both are [R, 1].
struct BoxSide {
  Term start, extent;
};

/// Along x for a `side` of 0, and along y for 1.
BoxSide box_side(Builder& b, const RoiAlignArguments& arguments, int64_t side) {
  const Term corners = Term(b, arguments.boxes) * arguments.scale - (arguments.half_pixel ? 0.5 : 0.0);
  const Term start = corners.slice(1, side, 1);
  const Term extent = corners.slice(1, side + 2, 1) - start;
  return {.start = start, .extent = arguments.half_pixel ? extent : extent.at_least(1.0)};
}

BoxSamples box_samples(Builder& b, const RoiAlignArguments& arguments, int64_t side, int64_t bins, int64_t length) {
  const auto [start, extent] = box_side(b, arguments, side);
  const int64_t count = bins * arguments.samples;
  const Term fractions = (index_ramp(b, count).cast(DType::kFloat32) + 0.5) / count;
  const Term pixels = start + extent * fractions;
  const Term is_past_start = pixels >= -1.0;
  const Term is_inside = is_past_start & (pixels <= length);
  return {.pixels = pixels.at_least(0.0).at_most(length - 1), .weights = is_inside.cast(DType::kFloat32)};
}

/// [R, bins, length]: the share that each pixel has in each bin, where a bin takes as many samples as it covers pixels.
Term adaptive_shares(Builder& b, const RoiAlignArguments& arguments, int64_t side, int64_t bins, int64_t length) {
  // Several samples of one bin lie more than half a pixel apart, so at most four are within a pixel of any place. One
  // more at either end allows for rounding.
  constexpr int64_t kNearbySamples = 6;
  const BoxSide box = box_side(b, arguments, side);
  const auto ramp = [&](int64_t count, int64_t after) { return index_ramp(b, count, after).cast(DType::kFloat32); };
  const Shape per_box{box.start.shape()[0], 1, 1, 1};
  const Term bin = (box.extent / bins).reshape(per_box);
  const Term samples = bin.apply(UnaryKind::kCeil);
  const Term spacing = choose(samples > 0.0, bin / samples.at_least(1.0), bin.like(1.0));
  const Term bin_start = box.start.reshape(per_box) + ramp(bins, 2) * bin;

  const Term pixel = ramp(length, 1);
  const Term first_nearby = ((pixel - 1.0 - bin_start) / spacing - 0.5).apply(UnaryKind::kFloor).at_least(0.0);
  const Term sample = first_nearby + ramp(kNearbySamples, 0);
  const Term position = bin_start + (sample + 0.5) * spacing;
  const Term is_past_start = position >= -1.0;
  const Term is_inside = is_past_start & (position <= length);
  const Term distance = (position.at_least(0.0).at_most(length - 1) - pixel).apply(UnaryKind::kAbs);
  const Term weight = (1.0 - distance).at_least(0.0) / samples.at_least(1.0);
  const Term counted = choose(is_inside & (sample < samples), weight, weight.like(0.0));
  return Term(b, lower_reduce(b, ReduceKind::kSum, counted.id(), {3})).reshape({per_box[0], bins, length});
}

/// The number of samples depends on the box, but the mean of a bin is still separable: it is a weighted sum down the
/// picture, and then one across it.
ValueId adaptive_roi_align(Builder& b, const RoiAlignArguments& arguments) {
  const Shape& in = b.shape(arguments.pictures);
  const int64_t boxes = b.shape(arguments.boxes)[0];
  const int64_t height = arguments.height;
  const Term index = Term(b, arguments.picture_indices).cast(DType::kInt64).reshape({boxes, 1, 1, 1});
  const Term is_own_picture = equal(index, index_ramp(b, in[0], 1)).cast(DType::kFloat32);
  const Term down = adaptive_shares(b, arguments, 1, height, in[2]).reshape({boxes, height, 1, in[2]}) * is_own_picture;
  const Term across = adaptive_shares(b, arguments, 0, arguments.width, in[3]);

  const ValueId tall = b.reshape(to_channels_last(b, arguments.pictures), {in[0] * in[2], in[3] * in[1]});
  const Term rows(b, b.add(MatMul{}, {down.reshape({boxes * height, in[0] * in[2]}).id(), tall}));
  const ValueId bins = b.add(MatMul{}, {across.reshape({boxes, 1, arguments.width, in[3]}).id(),
                                        rows.reshape({boxes, height, in[3], in[1]}).id()});
  return to_channels_first(b, bins, 4);
}

/// [taps, positions]: where each tap lies without its offset. That may be in the padding.
Term resting_taps(Builder& b, const Window& window, int64_t positions) {
  const Term taps = index_ramp(b, window.size, 1) * window.dilation - window.pad_before;
  return (taps + index_ramp(b, positions) * window.stride).cast(DType::kFloat32);
}

}  // namespace

ValueId lower_roi_align(Builder& b, const RoiAlignArguments& arguments) {
  check_rank(b.type(arguments.pictures), 4);
  const Shape& in = b.shape(arguments.pictures);
  const int64_t boxes = b.type(arguments.picture_indices).elements();
  require(b.shape(arguments.boxes) == Shape{boxes, 4}, "expected four coordinates and one batch index per box");
  for (const int64_t size : {arguments.height, arguments.width, std::max<int64_t>(arguments.samples, 1)}) {
    constexpr int64_t kMostPerSide = 1024;
    require(size >= 1 && size <= kMostPerSide, "the output size and the samples per bin must be 1 to ", kMostPerSide);
  }
  if (arguments.samples == 0) return adaptive_roi_align(b, arguments);
  const BoxSamples across = box_samples(b, arguments, 0, arguments.width, in[3]);
  const BoxSamples down = box_samples(b, arguments, 1, arguments.height, in[2]);
  const int64_t rows = down.pixels.shape()[1];
  const int64_t cols = across.pixels.shape()[1];

  // The batch becomes one tall picture, so that every box can read its own part of it.
  const Term tall = Term(b, to_channels_last(b, arguments.pictures)).reshape({1, in[0] * in[2], in[3], in[1]});
  const Term top = Term(b, arguments.picture_indices).cast(DType::kFloat32).reshape({boxes, 1}) * in[2];
  const Term y = (down.pixels + top).reshape({boxes, rows, 1});
  const Term samples = sample_pixels(tall, y, across.pixels.reshape({boxes, 1, cols}), {1, boxes, rows, cols});
  const Term row_weights = down.weights.reshape({boxes, rows, 1, 1});
  const Term weights = row_weights * across.weights.reshape({boxes, 1, cols, 1});
  const Term weighted = samples.reshape({boxes, rows, cols, in[1]}) * weights;
  const Window bin{.size = arguments.samples, .stride = arguments.samples};
  return to_channels_first(b, b.add(AveragePool2d{{bin, bin}}, {weighted.id()}), 4);
}

ValueId lower_deformable_convolution(ImportBuilder& b, const ChannelsFirstConvolution& convolution, ValueId offsets,
                                     ValueId mask, int64_t offset_groups) {
  const Shape& in = b.shape(convolution.input);
  if (in.size() != 4) unsupported("only 2-D windows are supported");
  require(offset_groups >= 1 && in[1] % offset_groups == 0, "the channels do not divide into ", offset_groups,
          " offset groups");
  const Window& rows = convolution.windows[0];
  const Window& cols = convolution.windows[1];
  const int64_t height = rows.output_extent(in[2]);
  const int64_t width = cols.output_extent(in[3]);
  const int64_t taps = rows.size * cols.size;

  // Each offset group is a picture of its own.
  const int64_t batch = in[0] * offset_groups;
  const int64_t channels = in[1] / offset_groups;
  const Term pictures(b, to_channels_last(b, b.reshape(convolution.input, {batch, channels, in[2], in[3]})));
  const Shape points{batch, rows.size, cols.size, height, width};
  const Term moves = Term(b, offsets).reshape({batch * taps, 2, height * width});
  const Term rest_y = resting_taps(b, rows, height).reshape({rows.size, 1, height, 1});
  const Term rest_x = resting_taps(b, cols, width).reshape({cols.size, 1, width});
  const Term y = moves.slice(1, 0, 1).reshape(points) + rest_y;
  const Term x = moves.slice(1, 1, 1).reshape(points) + rest_x;
  Term samples = sample_pixels(pictures, y, x, points).reshape({batch, taps, height * width, channels});
  if (mask != kAbsent) samples = samples * Term(b, mask).reshape({batch, taps, height * width, 1});

  const Term patches = samples.transpose({0, 3, 1, 2}).reshape({in[0], in[1], taps, height * width});
  const ValueId sums = convolve_patches(b, patches.id(), convolution.weights, convolution.bias, convolution.groups);
  return b.reshape(sums, {in[0], b.shape(sums)[1], height, width});
}

ValueId lower_affine_grid(Builder& b, ValueId theta, const Shape& lengths, bool align_corners) {
  const int64_t axes = std::ssize(lengths);
  check_rank(b.type(theta), 3);
  require(b.shape(theta)[1] == axes && b.shape(theta)[2] == axes + 1, "theta does not match the size");
  // A column of theta, shaped to broadcast against the grid.
  const auto column = [&](int64_t index) {
    Shape shape(axes + 2, 1);
    shape.front() = b.shape(theta)[0];
    shape.back() = axes;
    return Term(b, theta).slice(2, index, 1).reshape(shape);
  };
  Term grid = column(axes);
  for (int64_t coordinate = 0; coordinate < axes; ++coordinate) {
    const int64_t length = lengths[axes - 1 - coordinate];  // x comes first, and runs along the last axis.
    require(length >= 1 && length <= limits::kFoldGrowth, "the size is out of range");
    const Term doubled = index_ramp(b, length, coordinate + 1).cast(DType::kFloat32) * 2.0;
    const Term regular = (align_corners ? doubled / std::max<int64_t>(length - 1, 1) : (doubled + 1.0) / length) - 1.0;
    grid = grid + column(coordinate) * regular;
  }
  return grid.id();
}

}  // namespace omf
