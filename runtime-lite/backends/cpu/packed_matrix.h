#pragma once

#include <memory>
#include <vector>

#include "format/tensor.h"
#include "runtime-lite/simd/routines.h"

namespace omf {

/// Cuts `channels` output channels into panels. Their weights are left unset.
std::vector<simd::Panel> plan_panels(int64_t channels, const simd::Routines& simd);

/// A weight matrix, rearranged for simd::Multiply.
class PackedMatrix {
 public:
  /// `weights` is [channels, depth]: plain floats, or FP16 or INT8 for such arithmetic. No panel spans two groups.
  PackedMatrix(const Tensor& weights, int64_t groups, const simd::Routines& simd);
  PackedMatrix(const PackedMatrix&) = delete;
  PackedMatrix& operator=(const PackedMatrix&) = delete;

  simd::Packing packing() const { return packing_; }
  /// Those of one group follow those of the one before.
  const std::vector<simd::Panel>& panels() const { return panels_; }
  /// Per output channel, for INT8 weights.
  const std::vector<int32_t>& weight_sums() const { return weight_sums_; }

 private:
  void pack(const uint8_t* rows, int64_t row_bytes, int lanes);
  void pack_integers(const Tensor& weights, const simd::Routines& simd);
  void pack_pairs(const Tensor& weights, int lanes);
  void add_corrections(int lanes);

  simd::Packing packing_ = simd::Packing::kFloat;
  std::vector<simd::Panel> panels_;
  std::vector<int32_t> weight_sums_, correction_steps_;
  std::shared_ptr<uint8_t> storage_;
  Bytes corrections_;
};

}  // namespace omf
