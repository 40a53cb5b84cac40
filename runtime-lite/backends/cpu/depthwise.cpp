#include "runtime-lite/backends/cpu/depthwise.h"

#include <cstring>
#include <numeric>

#include "runtime-lite/backends/cpu/epilogue.h"

namespace omf {
namespace {

simd::DepthwisePlanes plan_planes(const LayerGeometry& g, int64_t rows_per_entry) {
  simd::DepthwisePlanes planes{};
  planes.per_window = ceil_div(g.rows.size, rows_per_entry);
  // The longest pitch at which the last phase still fits those planes.
  const auto last_phase = [&](int64_t pitch) { return pitch - std::gcd(pitch, g.rows.stride); };
  planes.pitch = g.rows.dilation == 1 ? rows_per_entry : 1;
  while (last_phase(planes.pitch) + g.rows.size > planes.per_window * rows_per_entry) planes.pitch /= 2;
  planes.spacing = rows_per_entry * g.rows.dilation / planes.pitch;
  planes.columns = (round_up(g.out_width, simd::DepthwisePlanes::kMostPixels) - 1) * g.cols.stride + g.cols.span();
  return planes;
}

std::vector<int32_t> weight_sums(const Tensor& weights, const LayerGeometry& g) {
  std::vector<int32_t> sums(g.out_channels);
  for (int64_t c = 0; c < g.out_channels; ++c) {
    const int8_t* taps = weights.data<int8_t>() + c * g.taps();
    sums[c] = static_cast<int32_t>(std::accumulate(taps, taps + g.taps(), int64_t{0}));
  }
  return sums;
}

/// Every group of channels walks the same rows, so those should stay in the second-level cache meanwhile.
int64_t band_count(const LayerGeometry& g, int64_t element_bytes) {
  constexpr int64_t kBandBytes = 192 << 10;
  constexpr int64_t kLeastRows = 4;
  const int64_t row_bytes = (g.in_width * g.rows.stride + g.out_width) * g.in_channels * element_bytes;
  const int64_t bands = ceil_div(g.out_height, std::max(kLeastRows, kBandBytes / row_bytes));
  // An even number gives each of two threads the rows that it wrote in the layer before.
  return g.out_height >= 4 * kLeastRows ? round_up(bands, 2) : bands;
}

class DepthwiseKernel {
 public:
  DepthwiseKernel(const Layer& layer, const LayerGeometry& geometry, const KernelSetup& setup)
      : g_(geometry),
        input_(setup.input(Layer::kInput)),
        routine_(input_.is_quantized() ? setup.simd.integer->depthwise : setup.simd.depthwise),
        lanes_(setup.simd.lanes),
        planes_(plan_planes(g_, routine_.rows_per_entry)),
        bands_(band_count(g_, input_.element_bytes())),
        image_bytes_(input_.bytes() / g_.batch),
        epilogue_(layer, setup) {
    const Tensor& weights = setup.constant(Layer::kWeights);
    const bool integer = input_.is_quantized();
    plan_groups(setup.simd.panel_vectors);
    weights_ = pack_weights(integer ? weights : weights.decoded());
    bias_ = initial_sums(setup.constant(Layer::kBias), input_.encoding.zero_point - routine_.input_offset,
                         integer ? weight_sums(weights, g_) : std::vector<int32_t>());
  }

  int64_t scratch_bytes() const { return ring_bytes(groups_.front().vectors); }

  void operator()(const Call& call) const {
    const auto groups = static_cast<int64_t>(groups_.size());
    const auto work = [&](int64_t begin, int64_t end, uint8_t* scratch) {
      for (int64_t task = begin; task < end; ++task) {
        const Group& group = groups_[task % groups];
        const int64_t band = task / groups % bands_;
        const int64_t image = task / groups / bands_;
        routine_.run({&g_, planes_, call.in(Layer::kInput) + image * image_bytes_, input_.encoding.zero_point,
                      weights_.data() + group.channel * bytes_per_channel(), bias_.data(), group.vectors, group.channel,
                      g_.out_height * band / bands_, g_.out_height * (band + 1) / bands_, scratch},
                     epilogue_.get(),
                     {call.out(), call.in(Layer::kResidual), image * g_.out_height * g_.out_width * g_.out_channels,
                      g_.out_channels});
      }
    };
    call.parallel(g_.batch * bands_ * groups, g_.multiply_accumulates() / 8, work);
  }

 private:
  /// Channels that are computed together.
  struct Group {
    int64_t channel;
    int vectors;
  };

  int64_t entry_bytes() const { return int64_t{routine_.rows_per_entry} * routine_.value_bytes; }
  int64_t bytes_per_channel() const { return planes_.pitch * planes_.per_window * g_.cols.size * entry_bytes(); }
  int64_t ring_bytes(int vectors) const {
    return product({planes_.ring(), planes_.columns, vectors * lanes_, entry_bytes()});
  }

  void plan_groups(int vectors) {
    constexpr int64_t kRingBytes = 24 << 10;  // Leaves some of a small first-level cache for the rows passing through.
    for (int64_t channel = 0; channel < g_.out_channels; channel += vectors * lanes_) {
      const auto too_wide = [&] {
        return ring_bytes(vectors) > kRingBytes || channel + vectors / 2 * lanes_ >= g_.out_channels;
      };
      while (vectors > routine_.least_vectors && too_wide()) vectors /= 2;
      groups_.push_back({channel, vectors});
    }
  }

  /// Per group, the layout of DepthwiseBand::weights.
  Bytes pack_weights(const Tensor& weights) const {
    const int64_t bytes = (groups_.back().channel + groups_.back().vectors * lanes_) * bytes_per_channel();
    return Bytes::create(bytes, [&](uint8_t* packed) {
      std::memset(packed, 0, bytes);
      for (const Group& group : groups_) {
        for (int64_t phase = 0; phase < planes_.pitch; phase += std::gcd(planes_.pitch, g_.rows.stride)) {
          pack_phase(weights, group, phase, packed + group.channel * bytes_per_channel());
        }
      }
    });
  }

  void pack_phase(const Tensor& weights, const Group& group, int64_t phase, uint8_t* packed) const {
    const int64_t width = group.vectors * lanes_;
    const int64_t channels = std::min(width, g_.out_channels - group.channel);
    for (int64_t tap = 0; tap < g_.taps(); ++tap) {
      const int64_t row = phase + tap / g_.cols.size;
      const int64_t plane = phase * planes_.per_window + row / routine_.rows_per_entry;
      uint8_t* to = packed + (plane * g_.cols.size + tap % g_.cols.size) * width * entry_bytes() +
                    row % routine_.rows_per_entry * routine_.value_bytes;
      for (int64_t c = group.channel; c < group.channel + channels; ++c, to += entry_bytes()) {
        const int64_t index = c * g_.taps() + tap;
        if (routine_.value_bytes == sizeof(float)) {
          *reinterpret_cast<float*>(to) = weights.data<float>()[index];
        } else if (routine_.value_bytes == sizeof(int16_t)) {
          *reinterpret_cast<int16_t*>(to) = int16_t{weights.data<int8_t>()[index]};
        } else {
          *to = weights.data<uint8_t>()[index];
        }
      }
    }
  }

  LayerGeometry g_;
  TensorType input_;
  simd::DepthwiseRoutine routine_;
  int64_t lanes_;
  simd::DepthwisePlanes planes_;
  int64_t bands_, image_bytes_;
  EpiloguePlan epilogue_;
  std::vector<Group> groups_;
  Bytes weights_;
  std::vector<int32_t> bias_;
};

}  // namespace

Kernel make_depthwise_kernel(const Layer& layer, const LayerGeometry& geometry, const KernelSetup& setup) {
  DepthwiseKernel kernel(layer, geometry, setup);
  const int64_t scratch_bytes = kernel.scratch_bytes();
  return {std::move(kernel), scratch_bytes};
}

}  // namespace omf
