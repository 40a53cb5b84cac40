#pragma once

#include <map>
#include <vector>

#include "converter/frontend/lowering/linear_form.h"
#include "converter/frontend/lowering/shared_weights.h"
#include "optimizer/builder.h"
#include "optimizer/row_counts.h"

namespace omf {

/// real = (level - zero_point) * scale. Both are floats that broadcast against the data.
struct QuantParameters {
  ValueId scale, zero_point;
};

/// The levels that a quantized tensor can take, and the element type that holds them.
struct LevelRange {
  DType dtype;
  int32_t lowest, highest;

  /// Requires int8 or uint8.
  static LevelRange of(DType dtype) {
    return dtype == DType::kInt8 ? LevelRange{dtype, INT8_MIN, INT8_MAX} : LevelRange{dtype, 0, UINT8_MAX};
  }
};

/// A layer's weights as the model stored them: weight = `stored` + the offset of its output channel.
struct RestoredWeights {
  ValueId stored;
  std::vector<float> offsets;  ///< Empty if all are zero, as they are unless the weights have zero points.
};

/// The builder that front ends use. It adds the two operations of a model that is already quantized, and keeps track
/// of axes whose length depends on the data.
///
/// Quantizing and dequantizing are first lowered to plain arithmetic, which is always right. The builder also remembers
/// their scales, so that these can reach the integer kernels: a Quantize and a Dequantize that belong together ("QDQ")
/// become a rounding in the IR, and dequantized weights become integers again when a layer takes them.
class ImportBuilder : public Builder {
 public:
  using Builder::Builder;

  /// A value that no node computes, and that is no input. What reads it must end up unused, or in a body.
  ValueId placeholder(const TensorType& type);

  /// From float32 to levels of type int8 or uint8.
  ValueId quantize(ValueId x, const QuantParameters& parameters, DType level_type) {
    return quantize(x, parameters, LevelRange::of(level_type));
  }
  /// Levels of other widths are held as int32. There are no kernels for them, so they stay arithmetic.
  ValueId quantize(ValueId x, const QuantParameters& parameters, const LevelRange& range);
  ValueId dequantize(ValueId levels, const QuantParameters& parameters);
  /// The parameters that `levels` was made with, if it comes straight from quantize() with one constant scale.
  std::optional<QuantParameters> parameters_of(ValueId levels) const;

  /// Casts floats that are whole numbers in the range of `dtype`, in a way that to_float() can undo for free.
  ValueId to_integers(ValueId whole_numbers, DType dtype);
  ValueId to_float(ValueId x);

  /// Notes that `rearranged` has the elements of `source` in another shape or order, and so its scales.
  void pass_scales(ValueId source, ValueId rearranged);
  /// A transpose that passes scales on. It is made only once, however many trips of a loop ask for it.
  ValueId transpose_weights(ValueId weights, const Shape& order);
  /// Makes it take the transposes of weights from there, which must outlive it.
  void share_weights(SharedWeights* shared) { shared_weights_ = shared; }
  /// Notes that a constant has the values of `packed`, perhaps transposed.
  void note_packed(ValueId weights, const Tensor& packed) { packed_weights_[weights] = packed; }
  /// `weights`, with output channels first, in the INT8 or packed form that the model gave them in. If they had none,
  /// or it would not give exactly their values, they stay as they are.
  RestoredWeights restore_integers(ValueId weights);

  /// Throws if a node added since the last call mixes the valid elements of a counted axis with its spare ones.
  std::optional<CountedAxis> counted_axis(ValueId x);
  /// Checks the nodes so far likewise.
  const RowCounts& follow_counts();
  /// The same elements as `x`, which is not counted, with one axis counted. A constant count cuts that axis instead.
  ValueId with_count(ValueId x, const CountedAxis& counted);
  /// The same elements as `x`, with the spare ones as if they were valid.
  ValueId at_capacity(ValueId x);
  /// The capacity of an axis that this element is the count of.
  std::optional<int64_t> capacity_of(const Element& count) const;

  /// Call it when the graph is complete; nothing can be added afterwards. In a model with integer weights, a Quantize
  /// or Dequantize that has no partner, as at the ports of an all-integer model, becomes a rounding too. The layers
  /// beside it then run on integers, and are exact, where arithmetic in FP16 would miss some levels.
  void finish();

 private:
  /// A conversion between floats and levels with one scale.
  struct Rounding {
    ValueId source;  ///< What is converted.
    Encoding encoding;
    QuantParameters parameters;
  };

  /// Gives nothing unless the parameters are two valid constants.
  std::optional<Encoding> per_tensor_encoding(const QuantParameters& parameters, DType level_type) const;
  /// A copy of `x` that nothing folds or merges during import, so that it can be counted otherwise. A pass removes it.
  ValueId recounted(ValueId x, const std::optional<CountedAxis>& counted);

  std::map<ValueId, Rounding> quantized_;                ///< By the result of quantize().
  std::map<ValueId, Rounding> dequantized_;              ///< By the result of dequantize(), where that had no partner.
  std::map<ValueId, std::vector<float>> weight_scales_;  ///< By the constant result of dequantize().
  std::map<ValueId, Tensor> packed_weights_;
  std::map<std::pair<ValueId, Shape>, ValueId> transposed_weights_;
  std::map<ValueId, ValueId> whole_numbers_;  ///< By the result of to_integers().
  SharedWeights* shared_weights_ = nullptr;
  bool has_integer_weights_ = false;
  RowCounts row_counts_;
  std::map<Element, int64_t> capacities_;
};

}  // namespace omf
