#include "runtime-lite/backends/cpu/depthwise.h"

#include <numeric>

#include "runtime-lite/backends/cpu/epilogue.h"

namespace omf {

simd::DepthwiseRows simd::depthwise_rows(const LayerGeometry& geometry, bool integer, int64_t lanes) {
  const Window& cols = geometry.cols;
  const int64_t taps_per_step = integer ? 2 : 1;
  DepthwiseRows rows{};
  rows.steps = ceil_div(cols.size, taps_per_step);
  rows.spacing = integer ? std::gcd(cols.stride, 2 * cols.dilation) : 1;
  const int64_t last_pixel = round_up(geometry.out_width, DepthwiseRows::kPixels / 2) - 1;
  rows.entries = (last_pixel * cols.stride + (rows.steps - 1) * taps_per_step * cols.dilation) / rows.spacing + 1;
  rows.ring = geometry.rows.span();
  rows.ring_offset = round_up(geometry.rows.size * rows.steps * 8, kAlignment);
  rows.scratch_bytes = rows.ring_offset + product({rows.ring, rows.entries, lanes, 4});
  return rows;
}

namespace {

/// Per vector of channels, the layout of DepthwiseBand::weights.
Bytes pack_weights(const Tensor& stored, const LayerGeometry& g, bool integer, int64_t steps_per_row, int64_t lanes) {
  const Tensor weights = integer ? stored : stored.decoded();
  const int64_t steps = g.rows.size * steps_per_row;
  const int64_t bytes = round_up(g.out_channels, lanes) * steps * 4;
  return Bytes::create(bytes, [&](uint8_t* packed) {
    std::memset(packed, 0, bytes);
    for (int64_t index = 0; index < weights.elements(); ++index) {
      const int64_t channel = index / g.taps();
      const int64_t row = index % g.taps() / g.cols.size;
      const int64_t col = index % g.cols.size;
      const int64_t lane =
          (channel / lanes * steps + row * steps_per_row + (integer ? col / 2 : col)) * lanes + channel % lanes;
      if (integer) {
        reinterpret_cast<int16_t*>(packed)[2 * lane + col % 2] = int16_t{weights.data<int8_t>()[index]};
      } else {
        reinterpret_cast<float*>(packed)[lane] = weights.data<float>()[index];
      }
    }
  });
}

bool suits_3x3_routine(const LayerGeometry& g) {
  const auto suits = [&](const Window& window) {
    return window.size == 3 && window.dilation == 1 && window.stride == g.rows.stride;
  };
  return suits(g.rows) && suits(g.cols) && g.rows.stride <= 2;
}

/// Per vector of channels, [column][lane][row], with a zero for a fourth row.
Bytes pack_columns(const Tensor& weights, int64_t channels, int64_t lanes) {
  const int64_t bytes = round_up(channels, lanes) * 3 * 4;
  return Bytes::create(bytes, [&](uint8_t* packed) {
    std::memset(packed, 0, bytes);
    for (int64_t index = 0; index < weights.elements(); ++index) {
      const int64_t channel = index / 9;
      packed[((channel / lanes * 3 + index % 3) * lanes + channel % lanes) * 4 + index % 9 / 3] =
          weights.data<uint8_t>()[index];
    }
  });
}

std::vector<int32_t> weight_sums(const Tensor& weights, const LayerGeometry& g) {
  std::vector<int32_t> sums(g.out_channels);
  for (int64_t c = 0; c < g.out_channels; ++c) {
    const int8_t* taps = weights.data<int8_t>() + c * g.taps();
    sums[c] = static_cast<int32_t>(std::accumulate(taps, taps + g.taps(), int64_t{0}));
  }
  return sums;
}

/// Every vector of channels walks the same rows, so those should stay in the second-level cache meanwhile.
int64_t band_count(const LayerGeometry& g, int64_t element_bytes) {
  constexpr int64_t kBandBytes = 192 << 10;
  constexpr int64_t kLeastRows = 4;
  const int64_t row_bytes = (g.in_width * g.rows.stride + g.out_width) * g.in_channels * element_bytes;
  const int64_t bands = ceil_div(g.out_height, std::max(kLeastRows, kBandBytes / row_bytes));
  // An even number gives each of two threads the rows that it wrote in the layer before.
  return g.out_height >= 4 * kLeastRows ? round_up(bands, 2) : bands;
}

}  // namespace

Kernel make_depthwise_kernel(const Layer& layer, const LayerGeometry& geometry, const KernelSetup& setup) {
  const TensorType input = setup.input(Layer::kInput);
  const bool integer = input.is_quantized();
  const int32_t zero = input.encoding.zero_point;
  const int64_t lanes = setup.simd.lanes;
  const simd::DepthwiseRows rows = simd::depthwise_rows(geometry, integer, lanes);
  const Tensor& weights = setup.constant(Layer::kWeights);
  const bool by_columns = integer && setup.simd.depthwise3x3 != nullptr && suits_3x3_routine(geometry);
  const auto routine = by_columns ? setup.simd.depthwise3x3
                       : integer  ? setup.simd.depthwise_integer
                                  : setup.simd.depthwise_float;
  const Bytes packed = by_columns ? pack_columns(weights, geometry.out_channels, lanes)
                                  : pack_weights(weights, geometry, integer, rows.steps, lanes);
  const int64_t steps = by_columns ? 3 : geometry.rows.size * rows.steps;
  const auto run = [=, g = geometry,
                    bias = initial_sums(setup.constant(Layer::kBias), zero - (by_columns ? setup.simd.quad_offset : 0),
                                        integer ? weight_sums(weights, geometry) : std::vector<int32_t>()),
                    epilogue = EpiloguePlan(layer, setup), bands = band_count(geometry, input.element_bytes()),
                    image_bytes = input.bytes() / geometry.batch](const Call& call) {
    const int64_t vectors = ceil_div(g.out_channels, lanes);
    call.parallel(g.batch * bands * vectors, g.multiply_accumulates() / 8,
                  [&](int64_t begin, int64_t end, uint8_t* scratch) {
                    for (int64_t task = begin; task < end; ++task) {
                      const int64_t channel = task % vectors * lanes;
                      const int64_t band = task / vectors % bands;
                      const int64_t image = task / vectors / bands;
                      const int32_t* taps = reinterpret_cast<const int32_t*>(packed.data()) + channel * steps;
                      routine({&g, call.in(Layer::kInput) + image * image_bytes, zero, taps, bias.data(), channel,
                               g.out_height * band / bands, g.out_height * (band + 1) / bands, scratch},
                              rows, epilogue.get(),
                              {call.out(), call.in(Layer::kResidual),
                               image * g.out_height * g.out_width * g.out_channels, g.out_channels});
                    }
                  });
  };
  return {run,
          by_columns ? (simd::DepthwiseRows::kWaitingPixels + 2 * geometry.out_width) * lanes * 4 : rows.scratch_bytes};
}

}  // namespace omf
