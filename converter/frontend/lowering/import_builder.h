#pragma once

#include <map>
#include <vector>

#include "optimizer/builder.h"

namespace omf {

/// real = (level - zero_point) * scale. Both are floats that broadcast against the data.
struct QuantParameters {
  ValueId scale, zero_point;
};

/// The builder that front ends use. It adds the two operations of a model that is already quantized.
///
/// Both are first lowered to plain arithmetic, which is always right. The builder also remembers their scales, so that
/// these can reach the integer kernels: a Quantize and a Dequantize that belong together ("QDQ") become a rounding in
/// the IR, and dequantized weights become integers again when a layer takes them.
class ImportBuilder : public Builder {
 public:
  using Builder::Builder;

  /// From float32 to levels of type int8 or uint8.
  ValueId quantize(ValueId x, const QuantParameters& parameters, DType level_type);
  ValueId dequantize(ValueId levels, const QuantParameters& parameters);

  /// Notes that `rearranged` has the elements of `source` in another shape or order, and so its scales.
  void pass_scales(ValueId source, ValueId rearranged);
  /// `weights`, with output channels first, in the INT8 form that the model gave them in. If they had none, or it
  /// would not give exactly their values, they stay as they are.
  ValueId restore_integers(ValueId weights);

  /// Call it when the graph is complete; nothing can be added afterwards. In a model with integer weights, a Quantize
  /// or Dequantize that has no partner, as at the ports of an all-integer model, becomes a rounding too. The layers
  /// beside it then run on integers, and are exact, where arithmetic in FP16 would miss some levels.
  void finish();

 private:
  /// A conversion between floats and levels with one scale.
  struct Rounding {
    ValueId source;  ///< What is converted.
    Encoding encoding;
  };

  /// Gives nothing unless the parameters are two valid constants.
  std::optional<Encoding> per_tensor_encoding(const QuantParameters& parameters, DType level_type) const;

  std::map<ValueId, Rounding> quantized_;                ///< By the result of quantize().
  std::map<ValueId, Rounding> dequantized_;              ///< By the result of dequantize(), where that had no partner.
  std::map<ValueId, std::vector<float>> weight_scales_;  ///< By the constant result of dequantize().
  bool has_integer_weights_ = false;
};

}  // namespace omf
