#pragma once

#include <optional>
#include <variant>

#include "format/ops/elementwise.h"
#include "format/ops/indexing.h"
#include "format/ops/layers.h"
#include "format/ops/movement.h"
#include "format/ops/recurrent.h"
#include "format/ops/reductions.h"
#include "format/ops/spatial.h"

namespace omf {

/// The operator core. An operator's position here is its code in containers: append only.
using Op = std::variant<Conv2d, ConvTranspose2d, FullyConnected, MatMul, MaxPool2d, AveragePool2d, Resize, GridSample,
                        NonMaxSuppression, Unary, Binary, Where, Cast, Convert, Reshape, Broadcast, Transpose, Slice,
                        Pad, Concat, Gather, GatherElements, GatherND, ScatterElements, ScatterND, Reduce, Normalize,
                        Softmax, CumSum, TopK, Recurrent, Reinterpret>;

/// The operator's name or, for Unary, Binary and Reduce, that of its function.
const char* name_of(const Op& op);
/// Every name that name_of() can give.
std::vector<std::string> operator_names();
QuantRule quant_rule(const Op& op);

/// The result types. They are plain, except that a kMoves operator passes on a quantized input's encoding.
Types infer_types(const Op& op, const Operands& in);
/// Throws unless `results` are what the operator gives, in encodings that it can read and write.
void check_types(const Op& op, const Operands& in, const Types& results);

/// Null unless the operator is a layer.
const Layer* as_layer(const Op& op);
Layer* as_layer(Op& op);
/// Requires a layer.
LayerGeometry layer_geometry(const Op& op, const Operands& in);
int64_t multiply_accumulates(const Op& op, const Operands& in);

/// An operator as a container holds it: its attributes flattened, in order, into integers and floats.
struct FlatOp {
  uint32_t code = 0;
  std::vector<int64_t> ints;
  std::vector<float> floats;
};

FlatOp flatten(const Op& op);
/// Attributes missing at the end keep their defaults. Throws on a code, value or extra attribute it does not know.
Op unflatten(const FlatOp& flat);

}  // namespace omf
