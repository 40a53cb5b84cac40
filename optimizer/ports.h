#pragma once

#include <functional>

#include "optimizer/graph.h"

/// Changes how a model's inputs and outputs are held.
namespace omf {

/// The shape of a 4-D tensor in the other layout.
Shape in_layout(const Shape& shape, Layout target);
/// Has a 4-D input arrive in `target`, which the model does not read. It runs before optimize(), which cancels the
/// transpose where it can.
void change_input_layout(Graph& graph, size_t input, Layout target);

/// Gives the float inputs or outputs another type. `encoding_of` is asked for those that become 8 bits.
void change_input_types(Graph& graph, DType dtype, const std::function<Encoding(const Port&)>& encoding_of);
void change_output_types(Graph& graph, DType dtype, const std::function<Encoding(const Port&)>& encoding_of);

}  // namespace omf
