#pragma once

#include <map>
#include <optional>
#include <vector>

#include "converter/export/operation_view.h"
#include "converter/export/tflite_writer.h"

// An operation runs on int8 where LiteRT has a kernel that rounds no more often than ours. All else runs in float,
// between a DEQUANTIZE and a QUANTIZE.

namespace omf::litert {

using Id = Writer::Id;

/// An operation on its way into the file.
struct Step : OperationView {
  std::map<TensorId, Id>& ids;
  Writer& w;

  FileType floats() const { return {.shape = result().shape}; }
  /// Whether the result and all operands are quantized.
  bool is_quantized() const;

  /// The operand as plain elements, or as int8 if it is quantized.
  Id stored(size_t operand) const;
  /// The operand in an encoding, which by default is none.
  Id in(size_t operand, const Encoding& encoding = {}) const;

  [[noreturn]] void refuse(const char* detail = "") const {
    unsupported(name_of(operation.op), detail, " has no mapping to TFLite");
  }
};

/// A constant's real values. Those of FP16 and INT8 storage stay that small in the file.
Id write_constant(Writer& w, const Tensor& tensor);
/// Requires one that TFLite can fuse, which is all that unfuse() leaves on an operator.
schema::Activation fused(const Activation& activation);

// tflite_elementwise.cpp

/// An operator with broadcasting, of any rank. The result has the type of the last operand, unless one is given.
Id combine(Writer& w, Builtin code, const std::vector<Id>& operands, const std::optional<FileType>& result = {},
           const Activation& activation = {});
/// A function of floats.
Id apply(Writer& w, Builtin code, Id x);
Id write(const Step& step, const Unary& op);
Id write(const Step& step, const Binary& op);
Id write(const Step& step, const Where& op);
Id write(const Step& step, const Cast& op);
Id write(const Step& step, const Convert& op);
Id write(const Step& step, const Reinterpret& op);

// tflite_movement.cpp

Id sliced(Writer& w, Id x, const Shape& starts, const Shape& shape);
/// `value` is a scalar of the same type, or kAbsent for zeros.
Id padded(Writer& w, Id x, const Shape& before, const Shape& after, Id value = kAbsent);
Id reordered(Writer& w, Id x, const Shape& order);
Id joined(Writer& w, const std::vector<Id>& parts, int64_t axis);
Id gathered(Writer& w, Id x, Id indices, int64_t axis, const Shape& shape);
Id write(const Step& step, const Reshape& op);
Id write(const Step& step, const Broadcast& op);
Id write(const Step& step, const Transpose& op);
Id write(const Step& step, const Slice& op);
Id write(const Step& step, const Pad& op);
Id write(const Step& step, const Concat& op);
Id write(const Step& step, const Gather& op);
Id write(const Step& step, const GatherElements& op);
Id write(const Step& step, const GatherND& op);

// tflite_layers.cpp

Id write(const Step& step, const Conv2d& op);
Id write(const Step& step, const ConvTranspose2d& op);
Id write(const Step& step, const FullyConnected& op);
Id write(const Step& step, const MatMul& op);
inline Id write(const Step& /*step*/, const Attention& /*op*/) { internal_error("unfuse() leaves no Attention"); }
Id write(const Step& step, const MaxPool2d& op);
Id write(const Step& step, const AveragePool2d& op);
Id write(const Step& step, const Resize& op);
/// TFLite's own recurrent operators would keep their state between runs.
inline Id write(const Step& /*step*/, const Recurrent& /*op*/) { internal_error("a Recurrent was not unrolled"); }

// tflite_reductions.cpp

Id write(const Step& step, const Reduce& op);
Id write(const Step& step, const Normalize& op);
Id write(const Step& step, const Softmax& op);
Id write(const Step& step, const CumSum& op);
std::vector<Id> write(const Step& step, const TopK& op);
std::vector<Id> write(const Step& step, const NonMaxSuppression& op);

// LiteRT has nothing like these.

inline Id write(const Step& step, const GridSample& /*op*/) { step.refuse(); }
inline Id write(const Step& step, const ScatterElements& /*op*/) { step.refuse(); }
inline Id write(const Step& step, const ScatterND& /*op*/) { step.refuse(); }

// LiteRT has these, but our writer makes only one subgraph.

inline Id write(const Step& step, const If& /*op*/) { step.refuse(); }
inline Id write(const Step& step, const Loop& /*op*/) { step.refuse(); }

}  // namespace omf::litert
