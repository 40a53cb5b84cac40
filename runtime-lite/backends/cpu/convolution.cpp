// Dense layers, float, FP16 and INT8. Output pixels are taken a block at a time: their input patches are gathered into
// scratch memory that stays in cache (a pointwise layer reads its input in place) and multiplied by packed weights.

#include "format/packed_operands.h"
#include "runtime-lite/backends/cpu/depthwise.h"
#include "runtime-lite/backends/cpu/dynamic_layer.h"
#include "runtime-lite/backends/cpu/epilogue.h"
#include "runtime-lite/backends/cpu/grouped_layer.h"
#include "runtime-lite/backends/cpu/packed_matrix.h"
#include "runtime-lite/backends/cpu/winograd.h"
#include "runtime-lite/built_kernels.h"
#include "runtime-lite/patches.h"

namespace omf {
namespace {

/// The [channels, depth] matrix that a phase multiplies by.
Tensor phase_weights(const Tensor& weights, const LayerGeometry& g, const Patches& patches) {
  if (!g.transposed) return weights.reshaped({g.out_channels, g.depth()});
  const TensorType type = weights.type().with_shape({g.out_channels, patches.depth()});
  const int64_t tap_bytes = g.group_inputs() * type.element_bytes();
  const std::vector<int64_t> taps = patches.window_taps();
  const auto fill = [&](uint8_t* out) {
    for (int64_t channel = 0; channel < g.out_channels; ++channel) {
      for (const int64_t tap : taps) {
        out = std::copy_n(weights.data<uint8_t>() + (channel * g.taps() + tap) * tap_bytes, tap_bytes, out);
      }
    }
  };
  return {type, Bytes::create(type.bytes(), fill)};
}

class Phase {
 public:
  Phase(const LayerGeometry& geometry, Patches patches, const KernelSetup& setup)
      : g_(geometry), patches_(std::move(patches)), simd_(&setup.simd), in_place_(patches_.pointwise()) {
    const TensorType input = setup.input(Layer::kInput);
    const Tensor& weights = setup.constant(Layer::kWeights);
    element_bytes_ = input.element_bytes();
    narrows_ = setup.multiply_halves != nullptr;
    multiply_ = input.is_quantized() ? simd_->integer->multiply : narrows_ ? setup.multiply_halves : simd_->multiply;
    pad_ = input.encoding.zero_point;
    const std::string variant = cat(simd_->name, narrows_ ? " half" : "", to_string({element_bytes_, g_.groups}),
                                    to_string(patches_.window_taps()));
    matrix_ = setup.weights.get(weights, variant, [&] {
      const Tensor values = input.is_quantized() || narrows_ ? weights : weights.decoded();
      return std::make_shared<PackedMatrix>(phase_weights(values, g_, patches_), g_.groups, *simd_);
    });
    widens_ = matrix_->packing() == simd::Packing::kPairs;
    converts_sign_ = input.is_quantized() && simd_->integer->signed_input && !widens_;
    const int32_t input_zero = pad_ - (converts_sign_ ? simd::kSignedOffset : 0);
    bias_ = initial_sums(setup.constant(Layer::kBias), input_zero, matrix_->weight_sums());
    // A conversion takes whole rows, so it would take those of every group each time.
    in_place_ = in_place_ && !((widens_ || converts_sign_ || narrows_) && g_.groups > 1);
    plan_blocks();
  }

  int64_t scratch_bytes() const { return gathered_bytes() + (widens_ ? 2 * block_pixels_ * patches_.depth() : 0); }

  /// The work is cut into tasks, each one block of pixels times one panel of one group, with panels varying fastest:
  ///
  ///                      panel 0  panel 1       (a panel is the packed weights of a few output channels)
  ///     block 0, group 0   task 0   task 1
  ///     block 0, group 1   task 2   task 3
  ///     block 1, group 0   task 4   ...
  ///
  /// So a thread gathers a block's patches once, for all the panels that it has of that row.
  void run(const Call& call, const simd::Epilogue& epilogue) const {
    const int64_t panels = panels_per_group();
    const int64_t blocks = patches_.pixels() / run_pixels_ * blocks_per_run_;
    call.parallel(blocks * g_.groups * panels, estimated_cycles(), [&](int64_t begin, int64_t end, uint8_t* scratch) {
      for (int64_t task = begin; task < end;) {
        const int64_t row = task / panels;
        const int64_t end_of_row = std::min(end, (row + 1) * panels);
        multiply_block(call, epilogue, row, task - row * panels, end_of_row - row * panels, scratch);
        task = end_of_row;
      }
    });
  }

 private:
  int64_t panels_per_group() const { return static_cast<int64_t>(matrix_->panels().size()) / g_.groups; }

  /// Only has to tell whether sharing the work pays.
  int64_t estimated_cycles() const {
    constexpr int64_t kProductsPerCycle = 32;
    // Reading the weights costs as much as a few pixels more, and the epilogue as a few steps more.
    constexpr int64_t kOverhead = 8;
    return (patches_.pixels() + kOverhead) * (patches_.depth() + kOverhead) * g_.out_channels / kProductsPerCycle;
  }

  /// Multiplies one row of the drawing above by its panels [first_panel, end_panel).
  void multiply_block(const Call& call, const simd::Epilogue& epilogue, int64_t row, int64_t first_panel,
                      int64_t end_panel, uint8_t* scratch) const {
    const int64_t group = row % g_.groups;
    const int64_t block = row / g_.groups;
    const int64_t start_in_run = block % blocks_per_run_ * block_pixels_;
    const int64_t first_pixel = block / blocks_per_run_ * run_pixels_ + start_in_run;
    const int64_t pixels = std::min(block_pixels_, run_pixels_ - start_in_run);

    const simd::Matrix rows = input_rows(call, group, first_pixel, pixels, scratch);
    const simd::Destination to{call.out(), call.in(Layer::kResidual),
                               patches_.output_pixel(first_pixel) * g_.out_channels,
                               patches_.cols().output_step * g_.out_channels};
    const simd::Panel* panels = matrix_->panels().data() + group * panels_per_group();
    for (int64_t panel = first_panel; panel < end_panel; ++panel) {
      multiply_(rows, panels[panel], bias_.data(), epilogue, to);
    }
  }

  void plan_blocks() {
    constexpr int64_t kBlockBytes = 16 << 10;  // Half of a small first-level cache; the panel needs the rest.
    constexpr int64_t kTileRows = 24;          // A multiple of the height of every register tile.
    constexpr int64_t kLeastRows = 72;         // Enough to repay fetching a panel.
    constexpr int64_t kMostRows = 192;         // More would gain nothing, and leave threads too few blocks.
    constexpr int64_t kFewBlocks = 8;
    run_pixels_ = g_.transposed ? patches_.cols().count : patches_.pixels();
    const int64_t rows_in_cache = kBlockBytes / (patches_.depth() * element_bytes_ + 1);
    int64_t blocks = ceil_div(run_pixels_, std::clamp(rows_in_cache, kLeastRows, kMostRows));
    if (blocks > 1) blocks = round_up(blocks, 2);  // So that two threads get equal shares.
    // Rounding a few blocks up to whole tiles would leave the last one much smaller than the others.
    const int64_t granule = blocks > kFewBlocks ? kTileRows : 2;
    block_pixels_ = std::min(run_pixels_, round_up(ceil_div(run_pixels_, blocks), granule));
    blocks_per_run_ = ceil_div(run_pixels_, block_pixels_);
  }

  int64_t gathered_bytes() const {
    if (in_place_ && !converts_sign_ && !narrows_) return 0;
    return round_up(block_pixels_ * patches_.depth() * element_bytes_ + kSlackBytes, kAlignment);
  }

  simd::Matrix input_rows(const Call& call, int64_t group, int64_t first, int64_t count, uint8_t* scratch) const {
    simd::Matrix rows{scratch, count, patches_.depth() * element_bytes_};
    if (in_place_) {
      rows.row_bytes = g_.in_channels * element_bytes_;
      rows.data = call.in(Layer::kInput) + first * rows.row_bytes + group * g_.group_inputs() * element_bytes_;
    } else {
      patches_.gather(call.in(Layer::kInput), element_bytes_, pad_, group, first, count, scratch);
    }
    if (converts_sign_) {
      simd_->to_signed(rows.data, scratch, count * rows.row_bytes);
      rows.data = scratch;
    }
    if (narrows_) {
      const int64_t floats = count * patches_.depth();
      simd_->to_halves(reinterpret_cast<const float*>(rows.data), reinterpret_cast<uint16_t*>(scratch), floats);
      return {scratch, count, rows.row_bytes / 2};
    }
    if (!widens_) return rows;
    uint8_t* wide = scratch + gathered_bytes();
    simd_->widen(rows.data, reinterpret_cast<int16_t*>(wide), count * rows.row_bytes);
    return {wide, count, 2 * rows.row_bytes};
  }

  LayerGeometry g_;
  Patches patches_;
  const simd::Routines* simd_;
  simd::Multiply multiply_ = nullptr;
  bool in_place_, widens_ = false, converts_sign_ = false, narrows_ = false;
  int64_t element_bytes_ = 0;
  uint8_t pad_ = 0;
  WeightCache::Packed matrix_;
  std::vector<int32_t> bias_;
  /// A run is pixels that are evenly spaced in the output. It is cut into blocks.
  int64_t run_pixels_ = 0, block_pixels_ = 0, blocks_per_run_ = 0;
};

Kernel make_layer_kernel(const Layer& op, const KernelSetup& setup) {
  const LayerGeometry geometry = layer_geometry(setup.operation.op, setup.program.operands(setup.operation));
  if (kHasFloatProducts && reads_packed(setup.operation.op, Layer::kWeights, setup.constant(Layer::kWeights).type())) {
    return make_grouped_layer_kernel(op, geometry, setup);
  }
  if (setup.has(Layer::kInputGain)) return make_dynamic_layer_kernel(op, geometry, setup);
  if (geometry.depthwise()) return make_depthwise_kernel(op, geometry, setup);
  if (kHasFloatProducts && setup.multiply_halves == nullptr && suits_winograd(geometry, setup.input(Layer::kInput))) {
    return make_winograd_kernel(op, geometry, setup);
  }
  std::vector<Phase> phases;
  int64_t scratch_bytes = 0;
  for (Patches& patches : Patches::of(geometry)) {
    scratch_bytes = std::max(scratch_bytes, phases.emplace_back(geometry, std::move(patches), setup).scratch_bytes());
  }
  auto run = [all = std::move(phases), epilogue = EpiloguePlan(op, setup)](const Call& call) {
    for (const Phase& phase : all) phase.run(call, epilogue.get());
  };
  return {std::move(run), scratch_bytes};
}

}  // namespace

Kernel make_kernel(const Conv2d& op, const KernelSetup& setup) { return make_layer_kernel(op, setup); }
Kernel make_kernel(const ConvTranspose2d& op, const KernelSetup& setup) { return make_layer_kernel(op, setup); }
Kernel make_kernel(const FullyConnected& op, const KernelSetup& setup) { return make_layer_kernel(op, setup); }

}  // namespace omf
