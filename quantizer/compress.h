#pragma once

#include "optimizer/graph.h"
#include "quantizer/precision.h"

/// Quantization of constants alone. It needs no samples, and makes the file smaller while activations stay in float.
namespace omf {

/// Rounds the weights of every layer and recurrent cell to `format`, except for nodes that a glob in `keep_float`
/// matches.
void compress_layers(Graph& graph, NumberFormat format, const std::vector<std::string>& keep_float);

/// The same for large tables that are looked up by row, such as embeddings.
void compress_tables(Graph& graph, NumberFormat format, const std::vector<std::string>& keep_float);

}  // namespace omf
