#pragma once

#include <functional>
#include <optional>

#include "optimizer/graph.h"

/// Changes how a model's inputs and outputs are held.
namespace omf {

/// The shape of a 4-D tensor in the other layout.
Shape in_layout(const Shape& shape, Layout target);
/// Has a 4-D input arrive in `target`, which the model does not read. It runs before optimize(), which cancels the
/// transpose where it can.
void change_input_layout(Graph& graph, size_t input, Layout target);

/// The encoding of activations that have these levels.
Encoding encoding_of(const Levels& levels);

using PortEncoding = std::function<Encoding(const Port&)>;

/// Gives the float inputs or outputs the type `asked` or, without that, the 8-bit type that the source model gave them.
/// `calibrated` is asked for those that become 8 bits and have no source levels.
void change_input_types(Graph& graph, std::optional<DType> asked, const PortEncoding& calibrated);
void change_output_types(Graph& graph, std::optional<DType> asked, const PortEncoding& calibrated);

}  // namespace omf
