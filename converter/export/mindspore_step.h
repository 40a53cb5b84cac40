#pragma once

#include <map>
#include <vector>

#include "converter/export/mindspore_writer.h"
#include "converter/export/operation_view.h"

// Convolutions, fully connected layers and reshapes run on int8. All else runs in float, between casts.

namespace omf::ms {

using Id = Writer::Id;

/// An operation on its way into the file.
struct Step : OperationView {
  const std::map<TensorId, Id>& ids;
  Writer& w;

  /// The result as it is held when it is not quantized.
  TensorType plain() const { return held_type(result().decoded()); }

  /// The operand as plain elements, or as int8 if it is computed and quantized.
  Id stored(size_t operand) const {
    return slot(operand).constant ? w.constant(slot(operand).constant.decoded()) : ids.at(operation.inputs[operand]);
  }
  /// The operand as plain elements.
  Id in(size_t operand) const { return w.encoded(stored(operand), {}); }

  [[noreturn]] void refuse(const char* detail = "") const {
    unsupported(name_of(operation.op), detail, " has no mapping to MindSpore Lite");
  }
};

// Each write() gives the operation's results, in float or in any encoding.

// mindspore_elementwise.cpp

/// Requires one that it can fuse, which is all that unfuse() leaves on an operator.
ActivationKind fused(const omf::Activation& activation);
/// Add, Sub, Mul or Div, with broadcasting.
Id arithmetic(Writer& w, Operator kind, Id a, Id b, const omf::Activation& activation = {});
/// Another operator on two tensors, with broadcasting.
Id combine(Writer& w, Operator kind, Id a, Id b);
/// Equal, Less or LessOrEqual, as 0 or 1.
Id compare(Writer& w, Operator kind, Id a, Id b);
Id write(const Step& step, const Unary& op);
Id write(const Step& step, const Binary& op);
Id write(const Step& step, const Where& op);
Id write(const Step& step, const Cast& op);
Id write(const Step& step, const Convert& op);
Id write(const Step& step, const Reinterpret& op);

// mindspore_movement.cpp

/// `count` elements along one axis.
Id sliced(Writer& w, Id x, int64_t axis, int64_t first, int64_t count);
Id joined(Writer& w, const std::vector<Id>& parts, int64_t axis);
/// The indices become one axis of the result.
Id gathered(Writer& w, Id x, Id indices, int64_t axis);
Id reordered(Writer& w, Id x, const Shape& order);
Id repeated(Writer& w, Id x, const Shape& shape);
Id write(const Step& step, const Reshape& op);
Id write(const Step& step, const Broadcast& op);
Id write(const Step& step, const Transpose& op);
Id write(const Step& step, const Slice& op);
Id write(const Step& step, const omf::Pad& op);
Id write(const Step& step, const Concat& op);
Id write(const Step& step, const Gather& op);
Id write(const Step& step, const GatherElements& op);
Id write(const Step& step, const GatherND& op);

// mindspore_layers.cpp

Id write(const Step& step, const Conv2d& op);
Id write(const Step& step, const ConvTranspose2d& op);
Id write(const Step& step, const FullyConnected& op);
Id write(const Step& step, const MatMul& op);
Id write(const Step& step, const MaxPool2d& op);
Id write(const Step& step, const AveragePool2d& op);
Id write(const Step& step, const omf::Resize& op);
inline Id write(const Step& /*step*/, const Attention& /*op*/) { internal_error("unfuse() leaves no Attention"); }
/// Its own LSTM and GRU project their input themselves, in float.
inline Id write(const Step& /*step*/, const Recurrent& /*op*/) { internal_error("a Recurrent was not unrolled"); }

// mindspore_reductions.cpp

/// The reduced axes stay, with length 1.
Id reduced(Writer& w, ReduceKind kind, Id x, const AxisRange& range);
Id write(const Step& step, const omf::Reduce& op);
Id write(const Step& step, const Normalize& op);
Id write(const Step& step, const Softmax& op);
Id write(const Step& step, const CumSum& op);
std::vector<Id> write(const Step& step, const omf::TopK& op);
std::vector<Id> write(const Step& step, const NonMaxSuppression& op);

// These are refused.

inline Id write(const Step& step, const If& /*op*/) { step.refuse(); }
inline Id write(const Step& step, const Loop& /*op*/) { step.refuse(); }
inline Id write(const Step& step, const GridSample& /*op*/) { step.refuse(); }
inline Id write(const Step& step, const ScatterElements& /*op*/) { step.refuse(); }
inline Id write(const Step& step, const ScatterND& /*op*/) { step.refuse(); }

}  // namespace omf::ms
