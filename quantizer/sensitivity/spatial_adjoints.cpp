#include <algorithm>
#include <utility>

#include "quantizer/sensitivity/graph_adjoint.h"

namespace omf {
namespace {

/// Calls visit(output pixel, input pixel, tap) for every tap that lies inside the input.
template <class Visit>
void for_each_tap(const LayerGeometry& geometry, Visit visit) {
  const Window& rows = geometry.rows;
  const Window& cols = geometry.cols;
  for (int64_t pixel = 0; pixel < geometry.out_pixels(); ++pixel) {
    const int64_t line = pixel / geometry.out_width;
    const int64_t first_line = line / geometry.out_height * geometry.in_height;
    const int64_t top = line % geometry.out_height * rows.stride - rows.pad_before;
    const int64_t left = pixel % geometry.out_width * cols.stride - cols.pad_before;
    for (int64_t row = 0; row < rows.size; ++row) {
      const int64_t y = top + row * rows.dilation;
      if (y < 0 || y >= geometry.in_height) continue;
      for (int64_t col = 0; col < cols.size; ++col) {
        const int64_t x = left + col * cols.dilation;
        if (x >= 0 && x < geometry.in_width)
          visit(pixel, (first_line + y) * geometry.in_width + x, row * cols.size + col);
      }
    }
  }
}

LayerGeometry pool_geometry(const Graph& graph, const Node& node, const Pool2d& pool) {
  const Shape& in = graph.shape(node.inputs[0]);
  const Shape& out = graph.shape(node.output());
  return {.batch = in[0],
          .in_height = in[1],
          .in_width = in[2],
          .in_channels = in[3],
          .out_height = out[1],
          .out_width = out[2],
          .out_channels = in[3],
          .groups = in[3],
          .rows = pool.rows,
          .cols = pool.cols};
}

/// `weights` are [taps, channels].
Adjoint depthwise_adjoint(const LayerGeometry& geometry, const TensorType& input, std::vector<float> weights) {
  return [geometry, input, by_tap = std::move(weights)](const Tensor& gradient, const std::vector<Tensor>&) {
    return accumulated(input, [&](float* sums) {
      const int64_t channels = geometry.in_channels;
      for_each_tap(geometry, [&](int64_t output, int64_t source, int64_t tap) {
        const float* __restrict from = gradient.data<float>() + output * channels;
        const float* __restrict weight = by_tap.data() + tap * channels;
        float* __restrict to = sums + source * channels;
        for (int64_t channel = 0; channel < channels; ++channel) to[channel] += from[channel] * weight[channel];
      });
    });
  };
}

/// The weights of the layer that leads back: [in channels, taps, out channels of one group].
std::vector<float> weights_leading_back(const LayerGeometry& geometry, const Tensor& weights, bool mirrors_taps) {
  const int64_t taps = geometry.taps();
  const int64_t inputs = geometry.group_inputs();
  const int64_t outputs = geometry.group_outputs();
  std::vector<float> back(weights.elements());
  const auto* weight = weights.data<float>();
  for (int64_t output = 0; output < geometry.out_channels; ++output) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t place = (output / outputs * inputs * taps + (mirrors_taps ? taps - 1 - tap : tap)) * outputs;
      for (int64_t input = 0; input < inputs; ++input)
        back[place + input * taps * outputs + output % outputs] = *weight++;
    }
  }
  return back;
}

bool can_be_mirrored(const Window& window) {
  return window.stride == 1 && std::max(window.pad_before, window.pad_after) < window.span();
}

Window mirrored(Window window) {
  window.pad_before = window.span() - 1 - window.pad_before;
  window.pad_after = window.span() - 1 - window.pad_after;
  return window;
}

/// The window of a transposed convolution that takes `output` positions back to `input`.
Window leading_back(Window window, int64_t output, int64_t input) {
  window.pad_after = (output - 1) * window.stride + window.span() - window.pad_before - input;
  return window;
}

}  // namespace

Adjoint layer_adjoint(const Graph& graph, const Node& layer) {
  const LayerGeometry geometry = graph.geometry(layer);
  const ValueId input = layer.inputs[Layer::kInput];
  const Tensor weights = graph.constant(layer.inputs[Layer::kWeights])->decoded();
  const bool mirrors = !geometry.transposed && can_be_mirrored(geometry.rows) && can_be_mirrored(geometry.cols);
  if (geometry.depthwise() && !mirrors) {
    // The runtime has no quick kernel for a transposed depthwise convolution.
    const Tensor by_channel = weights.reshaped({geometry.out_channels, geometry.taps()});
    return depthwise_adjoint(geometry, graph.type(input),
                             apply_operator(Transpose{.order = {1, 0}}, {by_channel}).to_floats());
  }

  Convolution back{.rows = geometry.rows, .cols = geometry.cols, .groups = geometry.groups};
  Shape shape{geometry.in_channels, geometry.rows.size, geometry.cols.size, geometry.group_outputs()};
  Op op;
  if (layer.as<FullyConnected>() != nullptr) {
    shape = {geometry.in_channels, geometry.out_channels};
    op = FullyConnected{};
  } else if (mirrors) {
    back.rows = mirrored(back.rows);
    back.cols = mirrored(back.cols);
    op = Conv2d{back};
  } else if (!geometry.transposed) {
    back.rows = leading_back(back.rows, geometry.out_height, geometry.in_height);
    back.cols = leading_back(back.cols, geometry.out_width, geometry.in_width);
    op = ConvTranspose2d{back};
  } else {
    for (Window* window : {&back.rows, &back.cols}) {
      // A negative padding adds positions that no input reaches. A stride passes over the last few of them.
      if (window->pad_before < 0 || window->pad_after <= -window->stride) return {};
      window->pad_after = std::max<int64_t>(window->pad_after, 0);
    }
    op = Conv2d{back};
  }
  GraphAdjoint adjoint(graph, layer);
  Builder& build = adjoint.builder();
  const ValueId back_weights =
      build.constant(Tensor::of_floats(shape, weights_leading_back(geometry, weights, mirrors)));
  const ValueId no_bias = build.floats(std::vector<float>(geometry.in_channels));
  return adjoint.finish(build.add(op, {adjoint.gradient(), back_weights, no_bias}), input);
}

Adjoint max_pool_adjoint(const Graph& graph, const Node& node) {
  return [geometry = pool_geometry(graph, node, *node.as<MaxPool2d>()), input = node.inputs[0], result = node.output()](
             const Tensor& gradient, const std::vector<Tensor>& values) {
    std::vector<float> unclaimed = gradient.to_floats();  // So that of equal values only the first gets it.
    return accumulated(values[input].type(), [&](float* sums) {
      const int64_t channels = geometry.in_channels;
      for_each_tap(geometry, [&](int64_t output, int64_t source, int64_t /*tap*/) {
        const float* __restrict largest = values[result].data<float>() + output * channels;
        const float* __restrict value = values[input].data<float>() + source * channels;
        float* __restrict from = unclaimed.data() + output * channels;
        float* __restrict to = sums + source * channels;
        for (int64_t channel = 0; channel < channels; ++channel) {
          const float claimed = from[channel] * static_cast<float>(value[channel] == largest[channel]);
          to[channel] += claimed;
          from[channel] -= claimed;
        }
      });
    });
  };
}

Adjoint average_pool_adjoint(const Graph& graph, const Node& node) {
  // Windows at a border have fewer taps, which is too small a difference to matter for a sensitivity.
  const LayerGeometry geometry = pool_geometry(graph, node, *node.as<AveragePool2d>());
  return depthwise_adjoint(
      geometry, graph.type(node.inputs[0]),
      std::vector(geometry.taps() * geometry.in_channels, 1 / static_cast<float>(geometry.taps())));
}

Adjoint resize_adjoint(const Graph& graph, const Node& node) {
  // The weights are found as a square matrix, which for a whole sound clip would be too large.
  constexpr int64_t kLongestAxis = 2048;
  struct ResizeTap {
    int64_t output, input;
    float weight;
  };
  const TensorType& type = graph.type(node.inputs[0]);
  Resize resize = *node.as<Resize>();
  const AxisSplit split(type.shape, std::exchange(resize.axis, 0));
  if (std::max(split.length, resize.size) > kLongestAxis) return {};

  // Resizing an identity matrix shows the weight of each input in each output.
  std::vector<float> identity(split.length * split.length);
  for (int64_t index = 0; index < split.length; ++index) identity[index * split.length + index] = 1;
  const std::vector<float> weights =
      apply_operator(resize, {Tensor::of_floats({split.length, split.length}, identity)}).to_floats();
  std::vector<ResizeTap> taps;
  for (int64_t index = 0; index < std::ssize(weights); ++index) {
    if (weights[index] == 0) continue;
    taps.push_back({.output = index / split.length, .input = index % split.length, .weight = weights[index]});
  }
  return [type, split, taps, size = resize.size](const Tensor& gradient, const std::vector<Tensor>&) {
    return accumulated(type, [&](float* sums) {
      for (int64_t outer = 0; outer < split.outer; ++outer) {
        for (const ResizeTap& tap : taps) {
          const float* __restrict from = gradient.data<float>() + (outer * size + tap.output) * split.inner;
          float* __restrict to = sums + (outer * split.length + tap.input) * split.inner;
          for (int64_t index = 0; index < split.inner; ++index) to[index] += from[index] * tap.weight;
        }
      }
    });
  };
}

}  // namespace omf
