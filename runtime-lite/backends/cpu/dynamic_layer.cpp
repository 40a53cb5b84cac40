// INT8 layers that read and write floats, and find a scale for each token as they run.

#include "runtime-lite/backends/cpu/dynamic_layer.h"

#include "runtime-lite/backends/cpu/dynamic_matrix.h"
#include "runtime-lite/patches.h"

namespace omf {
namespace {

/// A per-channel operand, once for each of `times`. Empty if it is absent.
std::vector<float> repeated_operand(const KernelSetup& setup, Layer::Operand operand, int64_t times = 1) {
  if (!setup.has(operand)) return {};
  const std::vector<float> once = setup.constant(operand).to_floats();
  std::vector<float> values;
  for (int64_t time = 0; time < times; ++time) values.insert(values.end(), once.begin(), once.end());
  return with_slack(std::move(values));
}

class DynamicLayer {
 public:
  DynamicLayer(const Layer& layer, const LayerGeometry& geometry, const KernelSetup& setup)
      : simd_(&setup.simd),
        patches_(Patches::of(geometry).front()),
        channels_(geometry.out_channels),
        matrix_(setup.constant(Layer::kWeights), setup.constant(Layer::kBias), 1, setup),
        fuses_gelu_(layer.activation.kind == UnaryKind::kGelu && !setup.has(Layer::kResidual)),
        activation_(fuses_gelu_ ? Activation{} : layer.activation),
        input_shift_(repeated_operand(setup, Layer::kInputShift, geometry.taps())),
        input_gain_(repeated_operand(setup, Layer::kInputGain, geometry.taps())),
        slope_(repeated_operand(setup, Layer::kSlope)),
        gain_(repeated_operand(setup, Layer::kGain)),
        shift_(repeated_operand(setup, Layer::kShift)) {
    constexpr int64_t kTileRows = 12;  // Whole register tiles on most paths.
    const int64_t even_share = ceil_div(patches_.pixels(), ceil_div(patches_.pixels(), kMostBlockRows));
    block_rows_ = std::min(patches_.pixels(), round_up(even_share, kTileRows));
  }

  int64_t scratch_bytes() const { return patch_bytes() + LevelRows::bytes(block_rows_, patches_.depth()); }

  /// A task is one block of rows times one panel, with panels varying fastest.
  void operator()(const Call& call) const {
    constexpr int64_t kProductsPerCycle = 32;
    constexpr int64_t kRowsToFetchWeights = 8;
    const auto panels = static_cast<int64_t>(matrix_.panels().size());
    const int64_t blocks = ceil_div(patches_.pixels(), block_rows_);
    const int64_t cycles = (patches_.pixels() + kRowsToFetchWeights) * patches_.depth() * channels_ / kProductsPerCycle;
    call.parallel(blocks * panels, cycles, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      for (int64_t block = begin / panels; block * panels < end; ++block) {
        const int64_t first_task = block * panels;
        multiply_block(call, block, std::max(begin - first_task, int64_t{0}), std::min(end - first_task, panels),
                       scratch);
      }
    });
  }

 private:
  /// Enough to repay fetching the weights, while the rows of a wide layer still fit a second-level cache.
  static constexpr int64_t kMostBlockRows = 144;

  int64_t patch_bytes() const { return round_up(patches_.depth() * 4 + kSlackBytes, kAlignment); }

  /// `scratch` is where a patch is gathered if it does not lie in one piece.
  const float* patch(const Call& call, int64_t pixel, uint8_t* scratch) const {
    if (patches_.pointwise()) return call.in<float>(Layer::kInput) + pixel * patches_.depth();
    patches_.gather(call.in(Layer::kInput), sizeof(float), /*pad=*/0, /*group=*/0, pixel, /*count=*/1, scratch);
    return reinterpret_cast<const float*>(scratch);
  }

  void multiply_block(const Call& call, int64_t block, int64_t first_panel, int64_t end_panel, uint8_t* scratch) const {
    const int64_t first_row = block * block_rows_;
    const int64_t rows = std::min(block_rows_, patches_.pixels() - first_row);
    const LevelRows levels(scratch + patch_bytes(), rows, patches_.depth());
    simd::RowScale scales[kMostBlockRows];
    for (int64_t row = 0; row < rows; ++row) {
      scales[row] = simd_->sequence->quantize_row(patch(call, first_row + row, scratch), input_shift_.data(),
                                                  input_gain_.data(), patches_.depth(), levels.row(row));
    }
    matrix_.multiply(levels.as_operand(matrix_.packing(), *simd_), scales, first_panel, end_panel, fuses_gelu_,
                     {call.out(), call.in(Layer::kResidual), first_row * channels_, channels_});

    const int64_t first = matrix_.panels()[first_panel].first_channel;
    const simd::Panel& last = matrix_.panels()[end_panel - 1];
    for (int64_t row = first_row; row < first_row + rows; ++row) {
      activate(call.out<float>() + row * channels_ + first, first, last.first_channel + last.channels - first);
    }
  }

  /// What follows the sums and the residual, for `count` channels of one row.
  void activate(float* values, int64_t first_channel, int64_t count) const {
    const auto combine = [&](BinaryKind kind, const std::vector<float>& operand) {
      if (!operand.empty()) simd_->binary(kind, values, operand.data() + first_channel, values, count);
    };
    if (slope_.empty() && !activation_.is_identity()) simd_->unary(activation_, values, values, count);
    combine(BinaryKind::kPRelu, slope_);
    combine(BinaryKind::kMul, gain_);
    combine(BinaryKind::kAdd, shift_);
  }

  const simd::Routines* simd_;
  Patches patches_;
  int64_t channels_, block_rows_ = 0;
  DynamicMatrix matrix_;
  bool fuses_gelu_;
  Activation activation_;                        ///< What is left of it after the products' own epilogue.
  std::vector<float> input_shift_, input_gain_;  ///< Per element of a patch.
  std::vector<float> slope_, gain_, shift_;
};

}  // namespace

Kernel make_dynamic_layer_kernel(const Layer& layer, const LayerGeometry& geometry, const KernelSetup& setup) {
  DynamicLayer kernel(layer, geometry, setup);
  const int64_t scratch_bytes = kernel.scratch_bytes();
  return {std::move(kernel), scratch_bytes};
}

}  // namespace omf
