// Dense layers, float and INT8. Output pixels are taken a block at a time: their input patches are gathered into
// scratch memory that stays in cache (a pointwise layer reads its input in place) and multiplied by packed weights.

#include "runtime-lite/backends/cpu/depthwise.h"
#include "runtime-lite/backends/cpu/epilogue.h"
#include "runtime-lite/backends/cpu/packed_matrix.h"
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
    pad_ = input.encoding.zero_point;
    const std::string variant =
        cat(simd_->name, to_string({element_bytes_, g_.groups}), to_string(patches_.window_taps()));
    matrix_ = setup.weights.get(weights, variant, [&] {
      const Tensor values = input.is_quantized() ? weights : weights.decoded();
      return std::make_shared<PackedMatrix>(phase_weights(values, g_, patches_), g_.groups, *simd_);
    });
    bias_ = initial_sums(setup.constant(Layer::kBias), pad_ - simd_->quad_offset, matrix_->weight_sums());
    widens_ = matrix_->packing() == simd::Packing::kPairs;
    in_place_ = in_place_ && !(widens_ && g_.groups > 1);
    plan_blocks();
  }

  int64_t scratch_bytes() const { return gathered_bytes() + (widens_ ? 2 * block_pixels_ * patches_.depth() : 0); }

  void run(const Call& call, const simd::Epilogue& epilogue) const {
    const auto panels = static_cast<int64_t>(matrix_->panels().size()) / g_.groups;
    const int64_t blocks = patches_.pixels() / run_pixels_ * blocks_per_run_;
    // A layer with few pixels is bound by reading its weights.
    const int64_t cycles = (patches_.pixels() + 8) * (patches_.depth() + 8) * g_.out_channels / 32;
    call.parallel(blocks * g_.groups * panels, cycles, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      for (int64_t task = begin; task < end;) {
        const int64_t group = task / panels % g_.groups;
        const int64_t block = task / panels / g_.groups;
        const int64_t within_run = block % blocks_per_run_ * block_pixels_;
        const int64_t first = block / blocks_per_run_ * run_pixels_ + within_run;
        const simd::Matrix rows =
            input_rows(call, group, first, std::min(block_pixels_, run_pixels_ - within_run), scratch);
        const simd::Destination to{call.out(), call.in(Layer::kResidual),
                                   patches_.output_pixel(first) * g_.out_channels,
                                   patches_.cols().output_step * g_.out_channels};
        for (int64_t panel = task % panels; panel < panels && task < end; ++panel, ++task) {
          simd_->multiply(rows, matrix_->panels()[group * panels + panel], bias_.data(), epilogue, to);
        }
      }
    });
  }

 private:
  void plan_blocks() {
    constexpr int64_t kBlockBytes = 16 << 10;
    constexpr int64_t kTileRows = 24;   // A multiple of the height of every register tile.
    constexpr int64_t kLeastRows = 72;  // Enough to repay fetching a panel.
    run_pixels_ = g_.transposed ? patches_.cols().count : patches_.pixels();
    const int64_t wanted = std::clamp<int64_t>(kBlockBytes / (patches_.depth() * element_bytes_ + 1), kLeastRows, 192);
    int64_t blocks = ceil_div(run_pixels_, wanted);
    if (blocks > 1) blocks = round_up(blocks, 2);
    block_pixels_ = std::min(run_pixels_, round_up(ceil_div(run_pixels_, blocks), blocks > 8 ? kTileRows : 2));
    blocks_per_run_ = ceil_div(run_pixels_, block_pixels_);
  }

  int64_t gathered_bytes() const {
    return in_place_ ? 0 : round_up(block_pixels_ * patches_.depth() * element_bytes_ + kSlackBytes, kAlignment);
  }

  simd::Matrix input_rows(const Call& call, int64_t group, int64_t first, int64_t count, uint8_t* scratch) const {
    simd::Matrix rows{scratch, count, patches_.depth() * element_bytes_};
    if (in_place_) {
      rows.row_bytes = g_.in_channels * element_bytes_;
      rows.data = call.in(Layer::kInput) + first * rows.row_bytes + group * g_.group_inputs() * element_bytes_;
    } else {
      patches_.gather(call.in(Layer::kInput), element_bytes_, pad_, group, first, count, scratch);
    }
    if (!widens_) return rows;
    uint8_t* wide = scratch + gathered_bytes();
    simd_->widen(rows.data, reinterpret_cast<int16_t*>(wide), count * rows.row_bytes);
    return {wide, count, 2 * rows.row_bytes};
  }

  LayerGeometry g_;
  Patches patches_;
  const simd::Routines* simd_;
  bool in_place_, widens_ = false;
  int64_t element_bytes_ = 0;
  uint8_t pad_ = 0;
  WeightCache::Packed matrix_;
  std::vector<int32_t> bias_;
  /// A run is pixels that are evenly spaced in the output. It is cut into blocks.
  int64_t run_pixels_ = 0, block_pixels_ = 0, blocks_per_run_ = 0;
};

}  // namespace

Kernel make_kernel(const Layer& op, const KernelSetup& setup) {
  const LayerGeometry geometry = layer_geometry(setup.operation.op, setup.program.operands(setup.operation));
  if (geometry.depthwise()) return make_depthwise_kernel(op, geometry, setup);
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

}  // namespace omf
