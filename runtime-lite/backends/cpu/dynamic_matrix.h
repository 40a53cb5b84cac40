#pragma once

// Dynamic products: each row of floats is rounded to 8 bits by a scale of its own, and multiplied by INT8 weights.

#include "runtime-lite/backends/cpu/kernel.h"
#include "runtime-lite/backends/cpu/packed_matrix.h"
#include "runtime-lite/simd/sequence_routines.h"

namespace omf {

/// Rows of uint8 levels in scratch memory, with room to bring them into the form that the CPU multiplies.
class LevelRows {
 public:
  static int64_t bytes(int64_t rows, int64_t depth) { return 3 * rows * stride_for(depth) + kSlackBytes; }

  LevelRows(uint8_t* memory, int64_t rows, int64_t depth) : memory_(memory), rows_(rows), stride_(stride_for(depth)) {}

  uint8_t* row(int64_t index) const { return memory_ + index * stride_; }
  /// For weights of that packing. It may change the levels, so it must be called only once for them.
  simd::Matrix as_operand(simd::Packing packing, const simd::Routines& simd) const;

  /// What as_operand() subtracts from every level. Sums have to start from this times the sum of their weights.
  static int32_t offset(simd::Packing packing, const simd::Routines& simd) {
    return simd.integer->signed_input && packing != simd::Packing::kPairs ? simd::kSignedOffset : 0;
  }

 private:
  static int64_t stride_for(int64_t depth) { return round_up(depth, kAlignment); }

  uint8_t* memory_;
  int64_t rows_, stride_;
};

/// Multiplies by one panel, and finishes the sums by `epilogue`.
void multiply_dynamic(const simd::Routines& simd, const simd::Matrix& rows, const simd::Panel& panel,
                      const int32_t* first_sums, const simd::DynamicEpilogue& epilogue, const simd::Destination& to);

/// Constant INT8 weights with their scales and a float bias.
class DynamicMatrix {
 public:
  /// `weights` has its output channels first. No panel spans two of its `groups`.
  DynamicMatrix(const Tensor& weights, const Tensor& bias, int64_t groups, const KernelSetup& setup);

  simd::Packing packing() const { return matrix_->packing(); }
  const std::vector<simd::Panel>& panels() const { return matrix_->panels(); }

  /// Writes rows * weights + bias, for the channels of the panels [first_panel, end_panel).
  void multiply(const simd::Matrix& rows, const simd::RowScale* scales, size_t first_panel, size_t end_panel,
                bool applies_gelu, const simd::Destination& to) const;

 private:
  const simd::Routines* simd_;
  WeightCache::Packed matrix_;
  // Per output channel.
  std::vector<int32_t> first_sums_;
  std::vector<float> weight_sums_, scales_, bias_;
};

/// With room for a vector to be read past the end.
inline std::vector<float> with_slack(std::vector<float> values) {
  values.resize(values.size() + kSlackBytes / sizeof(float));
  return values;
}

}  // namespace omf
