#pragma once

#include <optional>
#include <variant>

#include "format/ops/attention.h"
#include "format/ops/control_flow.h"
#include "format/ops/elementwise.h"
#include "format/ops/indexing.h"
#include "format/ops/layers.h"
#include "format/ops/movement.h"
#include "format/ops/recurrent.h"
#include "format/ops/reductions.h"
#include "format/ops/spatial.h"

namespace omf {

/// The operator core, in the order of the Operator union in model.fbs: append only.
using Op = std::variant<Conv2d, ConvTranspose2d, FullyConnected, MatMul, MaxPool2d, AveragePool2d, Resize, GridSample,
                        NonMaxSuppression, Unary, Binary, Where, Cast, Convert, Reshape, Broadcast, Transpose, Slice,
                        Pad, Concat, Gather, GatherElements, GatherND, ScatterElements, ScatterND, Reduce, Normalize,
                        Softmax, CumSum, TopK, Recurrent, Reinterpret, Attention, If, Loop>;

/// The operator's name or, for Unary, Binary and Reduce, that of its function.
const char* name_of(const Op& op);
/// Every name that name_of() can give.
std::vector<std::string> operator_names();
/// The operator at a position in Op, with default attributes.
Op default_op(size_t position);

// What an operator says about itself; ops/traits.h explains the answers.

QuantRule quant_rule(const Op& op);
OperandRole operand_role(const Op& op, size_t operand);
ValueRule value_rule(const Op& op, const Operands& in);
PrecisionNeed precision_need(const Op& op, size_t operand);
int64_t multiply_accumulates(const Op& op, const Operands& in);
bool is_elementwise(const Op& op);
/// Whether both factors of its multiply-accumulates have 8 bits, by fixed scales or by those found at run time.
bool has_int8_products(const Op& op, const Operands& in);

/// The axis of an operand that passes through to an axis of the first result: index i of the result reads index i of
/// that axis, and no other. Nothing if the operator mixes, selects or repeats there, or the operand has no such axis.
SourceAxis source_axis(const Op& op, const Operands& in, size_t operand, int64_t result_axis);
/// The operator that can go in front of a transpose by `order`, where `op` stood behind it:
/// op(transpose(x)) is transpose(result(x)), with every kData operand transposed alike.
std::optional<Op> before_transpose(const Op& op, const Operands& in, const Shape& order);

/// The result types. They are plain, except that a kMoves operator passes on a quantized input's encoding.
Types infer_types(const Op& op, const Operands& in);
/// Throws unless `results` are what the operator gives, in encodings that it can read and write.
void check_types(const Op& op, const Operands& in, const Types& results);

/// Null unless the operator is a Layer: one with constant weights, a bias and a fused activation.
const Layer* as_layer(const Op& op);
Layer* as_layer(Op& op);
/// Requires a layer.
LayerGeometry layer_geometry(const Op& op, const Operands& in);

/// Null unless the operator runs bodies.
ControlFlow* as_control_flow(Op& op);
/// Empty for most operators.
const std::vector<Body>& bodies_of(const Op& op);

/// An operator as bare numbers: its position in Op, and its attributes in order. Equal operators give equal numbers.
/// Bodies are not part of them.
struct FlatOp {
  uint32_t code = 0;
  std::vector<int64_t> ints;
  std::vector<float> floats;
};

FlatOp flatten(const Op& op);
/// Reads the attributes that format version 1 had, which stored operators this way. Those missing at the end keep their
/// defaults. Throws on a code, value or extra attribute that it does not know.
Op unflatten(const FlatOp& flat);

}  // namespace omf
