#pragma once

#include "optimizer/graph.h"
#include "quantizer/precision.h"

/// Quantization of constants alone. It needs no samples, and makes the file smaller while activations stay in float.
namespace omf {

/// Rounds the weights of every layer and recurrent cell to `format`, except for nodes that a glob in `keep_float`
/// matches. The format is FP16 or INT8. INT8 weights are packed wherever a kernel can read them so.
void compress_layers(Graph& graph, NumberFormat format, const std::vector<std::string>& keep_float);

/// The same for large tables that are looked up by row, such as embeddings.
void compress_tables(Graph& graph, NumberFormat format, const std::vector<std::string>& keep_float);

/// Both of those, within the bodies of loops and branches, whose activations are never quantized.
void compress_bodies(Graph& graph, NumberFormat format, const std::vector<std::string>& keep_float);

/// Whether the node looks up rows of a constant that is large enough to be taken for learnt embeddings.
bool reads_rows_of_large_table(const Graph& graph, const Node& node);

}  // namespace omf
