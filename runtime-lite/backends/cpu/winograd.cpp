// Float 3x3 convolutions by Winograd's F(2x2, 3x3), which takes 16 multiplications for a tile of 2x2 outputs, not 36.
//
// With d the 4x4 inputs under a tile and g the 3x3 weights, the tile is A' ((G g G') * (B' d B)) A, where
//
//         1   0   0              1  0 -1  0
//     G = .5  .5  .5       B' =  0  1  1  0       A' =  1  1  1  0
//         .5 -.5  .5             0 -1  1  0             0  1 -1 -1
//         0   0   1              0  1  0 -1
//
// and * multiplies point by point. Summed over the input channels, each of the 16 points is an ordinary matrix product.
// Larger tiles would save more, but round worse and let an infinity reach outputs whose windows do not hold it.

#include "runtime-lite/backends/cpu/winograd.h"

#include <array>

#include "runtime-lite/backends/cpu/epilogue.h"
#include "runtime-lite/backends/cpu/packed_matrix.h"

namespace omf {
namespace {

using simd::kWinogradPoints;

int64_t winograd_tiles(const LayerGeometry& g) {
  return g.batch * ceil_div(g.out_height, 2) * ceil_div(g.out_width, 2);
}

/// G g G', as [points * output channels, input channels].
Tensor transform_weights(const Tensor& weights, const LayerGeometry& g) {
  const auto times_g = [](float a, float b, float c) {
    return std::array<float, 4>{a, (a + c + b) / 2, (a + c - b) / 2, c};
  };
  const TensorType type{DType::kFloat32, {kWinogradPoints * g.out_channels, g.in_channels}};
  const auto fill = [&, inputs = g.in_channels, per_point = g.out_channels * g.in_channels](uint8_t* bytes) {
    for (int64_t out = 0; out < g.out_channels; ++out) {
      const float* from = weights.data<float>() + out * g.depth();
      float* to = reinterpret_cast<float*>(bytes) + out * inputs;
      for (int64_t in = 0; in < inputs; ++in) {
        const auto column = [&](int64_t x) {
          return times_g(from[x * inputs + in], from[(3 + x) * inputs + in], from[(6 + x) * inputs + in]);
        };
        const std::array<float, 4> left = column(0), middle = column(1), right = column(2);
        for (int64_t y = 0; y < 4; ++y) {
          const std::array<float, 4> row = times_g(left[y], middle[y], right[y]);
          for (int64_t x = 0; x < 4; ++x) to[(4 * y + x) * per_point + in] = row[x];
        }
      }
    }
  };
  return {type, Bytes::create(type.bytes(), fill)};
}

class WinogradKernel {
 public:
  WinogradKernel(const Layer& layer, const LayerGeometry& geometry, const KernelSetup& setup)
      : g_(geometry),
        simd_(&setup.simd),
        tiles_across_(ceil_div(g_.out_width, 2)),
        tiles_down_(ceil_div(g_.out_height, 2)),
        row_floats_(round_up(g_.in_channels, simd_->lanes)),
        widest_panel_(int64_t{simd_->panel_vectors} * simd_->lanes),
        bias_(initial_sums(setup.constant(Layer::kBias), 0, {})),
        zeros_(std::max(row_floats_, widest_panel_)),
        epilogue_(layer, setup),
        no_epilogue_(widest_panel_) {
    const Tensor& weights = setup.constant(Layer::kWeights);
    matrix_ = setup.weights.get(weights, cat(simd_->name, " winograd"), [&] {
      return std::make_shared<PackedMatrix>(transform_weights(weights.decoded(), g_), kWinogradPoints, *simd_);
    });
    plan_blocks();
  }

  int64_t scratch_bytes() const {
    return kWinogradPoints * (point_stride(row_floats_) + point_stride(widest_panel_)) * 4;
  }

  /// As in convolution.cpp, a task is one block of tiles times one panel, and panels vary fastest.
  void operator()(const Call& call) const {
    const int64_t panels = panels_per_point();
    const int64_t tiles = winograd_tiles(g_);
    const auto work = [&](int64_t begin, int64_t end, uint8_t* scratch) {
      auto* inputs = reinterpret_cast<float*>(scratch);
      float* products = inputs + kWinogradPoints * point_stride(row_floats_);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = task / panels * block_tiles_;
        const int64_t count = std::min(block_tiles_, tiles - first);
        if (task == begin || task % panels == 0) transform_inputs(call.in<float>(Layer::kInput), first, count, inputs);
        multiply_points(inputs, count, task % panels, products);
        transform_products(call, products, first, count, matrix_->panels()[task % panels]);
      }
    };
    call.parallel(ceil_div(tiles, block_tiles_) * panels, g_.multiply_accumulates() / 32, work);
  }

 private:
  struct Corner {
    int64_t image, y, x;
  };

  /// A tile's first output pixel.
  Corner corner_of(int64_t tile) const {
    const int64_t line = tile / tiles_across_;
    return {line / tiles_down_, line % tiles_down_ * 2, tile % tiles_across_ * 2};
  }

  int64_t panels_per_point() const { return static_cast<int64_t>(matrix_->panels().size()) / kWinogradPoints; }

  /// In floats. An odd number of cache lines, so that the points of a tile do not all fall into one set of the cache.
  int64_t point_stride(int64_t floats_per_tile) const {
    constexpr int64_t kLine = kAlignment / sizeof(float);
    return (ceil_div(block_tiles_ * floats_per_tile, kLine) | 1) * kLine;
  }

  void plan_blocks() {
    constexpr int64_t kBlockBytes =
        96 << 10;                        // Of transformed inputs, which should stay in a small second-level cache.
    constexpr int64_t kTileRows = 12;    // A multiple of the height of the widest register tiles.
    constexpr int64_t kLeastTiles = 24;  // Enough to repay fetching a panel.
    constexpr int64_t kMostTiles = 48;
    const int64_t tiles = winograd_tiles(g_);
    const int64_t in_cache = std::clamp(kBlockBytes / (kWinogradPoints * row_floats_ * 4), kLeastTiles, kMostTiles);
    const int64_t blocks = std::max<int64_t>(1, tiles / in_cache);
    block_tiles_ = ceil_div(tiles, blocks);
    if (blocks > 2) block_tiles_ = block_tiles_ / kTileRows * kTileRows;
  }

  void transform_inputs(const float* input, int64_t first, int64_t count, float* points) const {
    const auto* padding = reinterpret_cast<const float*>(zeros_.data());
    for (int64_t tile = 0; tile < count; ++tile) {
      const Corner corner = corner_of(first + tile);
      const int64_t top = corner.y - g_.rows.pad_before;
      const int64_t left = corner.x - g_.cols.pad_before;
      std::array<const float*, kWinogradPoints> pixels;
      auto* pixel = pixels.data();
      for (int64_t y = top; y < top + 4; ++y) {
        const int64_t width = y >= 0 && y < g_.in_height ? g_.in_width : 0;
        const int64_t row = (corner.image * g_.in_height + y) * g_.in_width;
        for (int64_t x = left; x < left + 4; ++x) {
          *pixel++ = x >= 0 && x < width ? input + (row + x) * g_.in_channels : padding;
        }
      }
      simd_->winograd_input(pixels.data(), g_.in_channels, points + tile * row_floats_, point_stride(row_floats_));
    }
  }

  void multiply_points(const float* inputs, int64_t count, int64_t index, float* products) const {
    for (int64_t point = 0; point < kWinogradPoints; ++point) {
      simd::Panel panel = matrix_->panels()[point * panels_per_point() + index];
      panel.first_channel = 0;
      panel.channels = panel.vectors * simd_->lanes;
      const auto* rows = reinterpret_cast<const uint8_t*>(inputs + point * point_stride(row_floats_));
      simd_->multiply({rows, count, row_floats_ * 4}, panel, zeros_.data(), no_epilogue_.get(),
                      {products, nullptr, point * point_stride(widest_panel_), panel.channels});
    }
  }

  void transform_products(const Call& call, const float* products, int64_t first, int64_t count,
                          const simd::Panel& panel) const {
    for (int64_t tile = 0; tile < count;) {
      const Corner corner = corner_of(first + tile);
      const int64_t pixels = std::min(2 * (count - tile), g_.out_width - corner.x);
      for (int64_t y = corner.y; y < std::min(corner.y + 2, g_.out_height); ++y) {
        const int64_t first_pixel = (corner.image * g_.out_height + y) * g_.out_width + corner.x;
        simd_->winograd_output(
            {products + tile * panel.vectors * simd_->lanes, point_stride(widest_panel_), pixels, y > corner.y}, panel,
            reinterpret_cast<const float*>(bias_.data()), epilogue_.get(),
            {call.out(), call.in(Layer::kResidual), first_pixel * g_.out_channels, g_.out_channels});
      }
      tile += ceil_div(pixels, 2);
    }
  }

  LayerGeometry g_;
  const simd::Routines* simd_;
  int64_t tiles_across_, tiles_down_, row_floats_, widest_panel_;
  int64_t block_tiles_ = 0;
  std::vector<int32_t> bias_, zeros_;
  EpiloguePlan epilogue_, no_epilogue_;
  WeightCache::Packed matrix_;
};

}  // namespace

bool suits_winograd(const LayerGeometry& geometry, const TensorType& input) {
  // The savings grow with the product of the channel counts, and the transforms with their sum.
  constexpr int64_t kLeastChannels = 16;
  // The weights grow by 16/9. With fewer tiles than this, reading them takes longer than the products do.
  constexpr int64_t kLeastTiles = 24;
  const auto is_plain_3 = [](const Window& window) {
    return window.size == 3 && window.stride == 1 && window.dilation == 1;
  };
  const bool dense_3x3 =
      is_plain_3(geometry.rows) && is_plain_3(geometry.cols) && geometry.groups == 1 && !geometry.transposed;
  return dense_3x3 && !input.is_quantized() && winograd_tiles(geometry) >= kLeastTiles &&
         std::min(geometry.in_channels, geometry.out_channels) >= kLeastChannels &&
         std::min(geometry.out_height, geometry.out_width) > 1;
}

Kernel make_winograd_kernel(const Layer& layer, const LayerGeometry& geometry, const KernelSetup& setup) {
  WinogradKernel kernel(layer, geometry, setup);
  const int64_t scratch_bytes = kernel.scratch_bytes();
  return {std::move(kernel), scratch_bytes};
}

}  // namespace omf
