#pragma once

#include <memory>

#include "runtime-lite/backends/cpu/kernel.h"

namespace omf {

/// Owns the per-channel arrays of a simd::Epilogue. Copies share them.
class EpiloguePlan {
 public:
  /// Leaves float sums as they are.
  explicit EpiloguePlan(int64_t channels);
  /// Everything that follows the sums of a layer, with its constants multiplied together where that is possible.
  EpiloguePlan(const Layer& layer, const KernelSetup& setup);

  const simd::Epilogue& get() const { return epilogue_; }

 private:
  EpiloguePlan(const Layer& layer, const KernelSetup& setup, int64_t channels);

  enum Array : uint8_t { kScale, kResidualScale, kLowest, kHighest, kSlope, kGain, kShift, kArrayCount };
  float* array(Array which) { return values_->data() + which * stride_; }
  const float* array(Array which) const { return values_->data() + which * stride_; }

  simd::Shortcut float_shortcut(const KernelSetup& setup) const;
  simd::Shortcut activation_shortcut() const;
  simd::Shortcut integer_shortcut(const KernelSetup& setup) const;
  bool stays_within_most_steps(const KernelSetup& setup) const;
  void quantize_bounds(int64_t channels);

  int64_t stride_;
  std::shared_ptr<std::vector<float>> values_;
  std::shared_ptr<std::vector<uint8_t>> levels_;
  simd::Epilogue epilogue_;
};

/// A layer's bias as the bits that its sums start from, with room for a vector to be read past the end. For an INT8
/// layer, `input_zero` times each channel's weight sum is taken off, so that the inner loops need not subtract it.
std::vector<int32_t> initial_sums(const Tensor& bias, int32_t input_zero, const std::vector<int32_t>& weight_sums);

}  // namespace omf
