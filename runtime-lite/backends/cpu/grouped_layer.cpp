// Dense float layers whose weights stay packed, in groups with a scale each. With many pixels, one panel at a time is
// widened into scratch memory, and multiplied like any float panel: the widening is shared by all the pixels of a
// block. With one or two, as in a decoder's step, the levels go straight from memory into the sums.

#include "runtime-lite/backends/cpu/grouped_layer.h"

#include "format/packed_layout.h"
#include "runtime-lite/backends/cpu/epilogue.h"
#include "runtime-lite/backends/cpu/packed_matrix.h"
#include "runtime-lite/patches.h"

namespace omf {
namespace {

simd::GroupedWeights grouped_view(const Tensor& weights) {
  const PackedLayout layout = PackedLayout::of(weights.type());
  return {weights.data<uint8_t>(), layout.depth, layout.bits, layout.group, layout.block_bytes(), layout.strip_bytes()};
}

class GroupedLayer {
 public:
  GroupedLayer(const Layer& layer, const LayerGeometry& geometry, const KernelSetup& setup)
      : simd_(&setup.simd),
        stored_(setup.constant(Layer::kWeights)),
        weights_(grouped_view(stored_)),
        patches_(Patches::of(geometry).front()),
        channels_(geometry.out_channels),
        panels_(plan_panels(channels_, setup.simd)),
        bias_(initial_sums(setup.constant(Layer::kBias), 0, {})),
        epilogue_(layer, setup),
        blocks_(ceil_div(patches_.pixels(), kMostBlockPixels)) {}

  int64_t scratch_bytes() const {
    const int64_t widest_panel = int64_t{simd_->panel_vectors} * simd_->lanes;
    return gathered_bytes() + (widens() ? row_bytes() * widest_panel : 0);
  }

  /// A task is one block of pixels times one panel, with panels varying fastest.
  void operator()(const Call& call) const {
    constexpr int64_t kProductsPerCycle = 16;
    const auto panels = static_cast<int64_t>(panels_.size());
    const int64_t cycles = (patches_.pixels() + kWideningCost) * weights_.depth * channels_ / kProductsPerCycle;
    call.parallel(blocks_ * panels, cycles, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      for (int64_t block = begin / panels; block * panels < end; ++block) {
        const int64_t first_task = block * panels;
        multiply_block(call, block, std::max(begin - first_task, int64_t{0}), std::min(end - first_task, panels),
                       scratch);
      }
    });
  }

 private:
  /// Widening a weight takes about as long as multiplying it by this many pixels.
  static constexpr int64_t kWideningCost = 4;
  /// Enough that widening is a few percent of the work.
  static constexpr int64_t kMostBlockPixels = 128;
  static constexpr int64_t kMostPixelsWithoutWidening = 2;

  bool widens() const { return patches_.pixels() > kMostPixelsWithoutWidening; }
  int64_t row_bytes() const { return weights_.depth * int64_t{sizeof(float)}; }

  int64_t gathered_bytes() const {
    if (patches_.pointwise()) return 0;
    return round_up(ceil_div(patches_.pixels(), blocks_) * row_bytes() + kSlackBytes, kAlignment);
  }

  void multiply_block(const Call& call, int64_t block, int64_t first_panel, int64_t end_panel, uint8_t* scratch) const {
    const int64_t first_pixel = patches_.pixels() * block / blocks_;
    const int64_t pixels = patches_.pixels() * (block + 1) / blocks_ - first_pixel;
    simd::Matrix rows{scratch, pixels, row_bytes()};
    if (patches_.pointwise()) {
      rows.data = call.in(Layer::kInput) + first_pixel * row_bytes();
    } else {
      patches_.gather(call.in(Layer::kInput), sizeof(float), /*pad=*/0, /*group=*/0, first_pixel, pixels, scratch);
    }
    const simd::Destination to{call.out(), call.in(Layer::kResidual), first_pixel * channels_, channels_};
    for (int64_t panel = first_panel; panel < end_panel; ++panel) {
      if (widens()) {
        multiply_widened(rows, panels_[panel], to, scratch + gathered_bytes());
      } else {
        multiply_row_by_row(rows, panels_[panel], to);
      }
    }
  }

  void multiply_widened(const simd::Matrix& rows, simd::Panel panel, const simd::Destination& to, uint8_t* wide) const {
    simd_->widen_grouped(weights_, panel, reinterpret_cast<float*>(wide));
    panel.weights = reinterpret_cast<const int32_t*>(wide);
    panel.steps = weights_.depth;
    simd_->multiply(rows, panel, bias_.data(), epilogue_.get(), to);
  }

  void multiply_row_by_row(const simd::Matrix& rows, const simd::Panel& panel, simd::Destination to) const {
    for (int64_t row = 0; row < rows.rows; ++row, to.first += to.stride) {
      const auto* values = reinterpret_cast<const float*>(rows.data + row * rows.row_bytes);
      simd_->multiply_grouped(values, weights_, panel, bias_.data(), epilogue_.get(), to);
    }
  }

  const simd::Routines* simd_;
  Tensor stored_;  ///< Keeps the bytes of `weights_` alive.
  simd::GroupedWeights weights_;
  Patches patches_;
  int64_t channels_;
  std::vector<simd::Panel> panels_;
  std::vector<int32_t> bias_;
  EpiloguePlan epilogue_;
  int64_t blocks_;
};

}  // namespace

Kernel make_grouped_layer_kernel(const Layer& layer, const LayerGeometry& geometry, const KernelSetup& setup) {
  GroupedLayer kernel(layer, geometry, setup);
  const int64_t scratch_bytes = kernel.scratch_bytes();
  return {std::move(kernel), scratch_bytes};
}

}  // namespace omf
