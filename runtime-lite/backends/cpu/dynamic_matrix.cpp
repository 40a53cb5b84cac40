#include "runtime-lite/backends/cpu/dynamic_matrix.h"

namespace omf {

simd::Matrix LevelRows::as_operand(simd::Packing packing, const simd::Routines& simd) const {
  const int64_t count = rows_ * stride_;
  if (packing == simd::Packing::kPairs) {
    simd.widen(memory_, reinterpret_cast<int16_t*>(memory_ + count), count);
    return {memory_ + count, rows_, 2 * stride_};
  }
  if (offset(packing, simd) != 0) simd.to_signed(memory_, memory_, count);
  return {memory_, rows_, stride_};
}

void multiply_dynamic(const simd::Routines& simd, const simd::Matrix& rows, const simd::Panel& panel,
                      const int32_t* first_sums, const simd::DynamicEpilogue& epilogue, const simd::Destination& to) {
  simd::Epilogue outer;
  outer.scale = epilogue.scale;
  outer.dynamic = &epilogue;
  simd.integer->multiply(rows, panel, first_sums, outer, to);
}

DynamicMatrix::DynamicMatrix(const Tensor& weights, const Tensor& bias, int64_t groups, const KernelSetup& setup)
    : simd_(&setup.simd), bias_(with_slack(bias.to_floats())) {
  const int64_t channels = weights.shape()[0];
  matrix_ = setup.weights.get(weights, cat(simd_->name, " dynamic ", groups), [&] {
    return std::make_shared<PackedMatrix>(weights.reshaped({channels, weights.elements() / channels}), groups, *simd_);
  });
  first_sums_.resize(bias_.size());
  weight_sums_.resize(bias_.size());
  scales_.resize(bias_.size());
  const int32_t offset = LevelRows::offset(packing(), *simd_);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const int32_t weight_sum = matrix_->weight_sums()[channel];
    first_sums_[channel] = offset * weight_sum;
    weight_sums_[channel] = static_cast<float>(weight_sum);
    scales_[channel] = weights.type().encoding.scale(channel);
  }
}

void DynamicMatrix::multiply(const simd::Matrix& rows, const simd::RowScale* scales, size_t first_panel,
                             size_t end_panel, bool applies_gelu, const simd::Destination& to) const {
  const simd::DynamicEpilogue epilogue{simd_->sequence->finish, scales,       to.first,    weight_sums_.data(),
                                       scales_.data(),          bias_.data(), applies_gelu};
  for (size_t panel = first_panel; panel < end_panel; ++panel) {
    multiply_dynamic(*simd_, rows, panels()[panel], first_sums_.data(), epilogue, to);
  }
}

}  // namespace omf
