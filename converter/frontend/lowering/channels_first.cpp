#include "converter/frontend/lowering/channels_first.h"

#include "converter/frontend/lowering/axes.h"
#include "converter/frontend/lowering/layers.h"
#include "converter/frontend/lowering/patches.h"
#include "converter/frontend/lowering/term.h"

namespace omf {
namespace {

/// The windows of the last two axes. A line is a picture of one row.
Windows plane_of(const std::vector<Window>& windows) {
  return {.rows = windows.size() > 1 ? windows[windows.size() - 2] : Window{}, .cols = windows.back()};
}

/// With `input` and `weights` in the core's layouts.
ValueId convolve_planes(ImportBuilder& b, const ChannelsFirstConvolution& convolution, ValueId input, ValueId weights) {
  b.pass_scales(convolution.weights, weights);
  const ConvolutionArguments arguments{.input = input,
                                       .weights = weights,
                                       .bias = convolution.bias,
                                       .windows = plane_of(convolution.windows),
                                       .groups = convolution.groups};
  return convolution.transposed ? lower_transposed_convolution(b, arguments, {}, {}) : lower_convolution(b, arguments);
}

/// Each output plane is one picture of a batch, and the input planes that it reads become channels of that picture.
/// One layer then makes the whole sum, so it is quantized like any other.
ValueId convolve_volume(ImportBuilder& b, const ChannelsFirstConvolution& convolution) {
  const Shape& x = b.shape(convolution.input);
  const Shape& w = b.shape(convolution.weights);
  const int64_t groups = convolution.groups;
  require(groups >= 1 && x[1] % groups == 0, "the input channels do not divide into ", groups, " groups");
  const TapTable depth = tap_table(convolution.windows[0], x[2], convolution.transposed);
  const ValueId channels_last = b.transpose(convolution.input, {0, 2, 3, 4, 1});
  const Term planes = Term(b, gather_taps(b, channels_last, 1, depth, 0))
                          .reshape({x[0], depth.taps, depth.positions, x[3] * x[4], groups, x[1] / groups})
                          .transpose({0, 2, 3, 4, 1, 5})
                          .reshape({x[0] * depth.positions, x[3], x[4], depth.taps * x[1]});
  const Term weights = Term(b, convolution.weights).transpose({0, 3, 4, 2, 1}).reshape({w[0], w[3], w[4], w[2] * w[1]});
  const Term y(b, convolve_planes(b, convolution, planes.id(), weights.id()));
  return y.reshape({x[0], depth.positions, y.shape()[1], y.shape()[2], w[0]}).transpose({0, 4, 1, 2, 3}).id();
}

}  // namespace

Shape spatial_lengths(const Shape& shape) {
  if (shape.size() < 3 || shape.size() > 5) {
    unsupported("only 1-D, 2-D and 3-D windows are supported, and the input has the shape ", to_string(shape));
  }
  return {shape.begin() + 2, shape.end()};
}

ValueId lower_channels_first_convolution(ImportBuilder& b, const ChannelsFirstConvolution& convolution) {
  const Shape& shape = b.shape(convolution.input);
  if (b.graph().constant(convolution.weights) == nullptr) {
    const auto tables = tap_tables(convolution.windows, spatial_lengths(shape), convolution.transposed);
    const ValueId patches = extract_patches(b, convolution.input, tables, 0);
    const ValueId sums = convolve_patches(b, patches, convolution.weights, convolution.bias, convolution.groups);
    return b.reshape(sums, with_positions({shape[0], b.shape(sums)[1]}, tables));
  }
  if (convolution.windows.size() == 3) return convolve_volume(b, convolution);
  const ValueId input = to_channels_last(b, convolution.input);
  const ValueId result = convolve_planes(b, convolution, input, to_channels_last(b, convolution.weights));
  return to_channels_first(b, result, std::ssize(shape));
}

ValueId lower_channels_first_pool(Builder& b, ValueId x, PoolKind kind, const std::vector<Window>& windows,
                                  bool keeps_partial_window) {
  const auto pool_over = [&](ValueId pictures, const Windows& plane) {
    return Term(
        b, lower_pool(b, pictures, {.kind = kind, .windows = plane, .keeps_partial_window = keeps_partial_window}));
  };
  if (windows.size() < 3) {
    return to_channels_first(b, pool_over(to_channels_last(b, x), plane_of(windows)).id(), b.rank(x));
  }
  // A window is a box, so pooling is separable: first within each plane, then across them.
  const Shape& in = b.shape(x);
  const Term planes = Term(b, x).transpose({0, 2, 3, 4, 1}).reshape({in[0] * in[2], in[3], in[4], in[1]});
  const Term pooled = pool_over(planes.id(), plane_of(windows));
  const int64_t height = pooled.shape()[1];
  const int64_t width = pooled.shape()[2];
  const Term across = pool_over(pooled.reshape({in[0], in[2], height * width, in[1]}).id(), {.rows = windows[0]});
  return across.reshape({in[0], across.shape()[1], height, width, in[1]}).transpose({0, 4, 1, 2, 3}).id();
}

}  // namespace omf
