#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "optimizer/graph.h"

/// Tells whether a parameter file was made for a model. It has to be blind to the input shape, and to the last bits of
/// folded constants, which depend on the CPU. So no hash of the bytes will do.
namespace omf {

/// A hash of each layer's name and the signs of its weights.
std::string structure_fingerprint(const Graph& graph);

/// By the name of a node, a few numbers for each of its learnt constants. They are compared with a tolerance, and so
/// notice what the signs miss: new biases, or new statistics of a folded BatchNorm.
using Checksums = std::map<std::string, std::vector<float>>;

Checksums constant_checksums(const Graph& graph);

/// A hash of every node's name, operator and result shape. Another input shape or target gives another.
std::string form_fingerprint(const Graph& graph);

/// The same as constant_checksums() for all other constants, down to an epsilon or the limit of a Clip. Some of those
/// follow from the input shape, so they say something only of a graph with the same form_fingerprint().
Checksums other_checksums(const Graph& graph);

/// The name of a node that both have, with constants of the same sizes but other values.
std::optional<std::string> first_with_other_constants(const Checksums& saved, const Checksums& present);

}  // namespace omf
