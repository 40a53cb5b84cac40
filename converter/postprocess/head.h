#pragma once

#include <optional>

#include "converter/postprocess/head_spec.h"
#include "optimizer/graph.h"

namespace omf {

struct Head {
  /// With what was left open filled in from the model: `classes`, `softmax` and `blank`. A container keeps its
  /// to_string() as Model::postprocess, so parse_head() of that tells what the outputs mean.
  HeadSpec spec;
  /// Its inputs are all the model's outputs, under their names. Its outputs are its own, and then those of the model
  /// that it does not read. A container keeps it, lowered, in Model::heads.
  Graph graph;
};

/// The head for a model's float graph, at one input shape. `picture` is the size of the model's input, if that is a
/// picture. Throws a usage error if the model's outputs are not what the head reads.
Head build_head(const HeadSpec& spec, const Graph& model, const std::optional<PictureSize>& picture);

/// Puts a head behind a graph, whose outputs become the head's. Call it after quantization, so that the head stays
/// float. Its nodes get `placement`, and names that start with "postprocess/".
void append_head(Graph& graph, const Graph& head, const Placement& placement = {});

}  // namespace omf
