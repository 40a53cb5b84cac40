#pragma once

#include <map>
#include <set>
#include <string>

#include "optimizer/graph.h"

namespace omf {

/// What has to stay exact for `log(energy + 1e-10)` to be finite on a silent frame, and likewise for a root or a
/// division. Samples seldom show such a frame, so this is worked out from the graph. All are by name.
struct EpsilonPaths {
  /// The layers that have the epsilon folded into their bias, or that it passes through, each with the reason to give.
  /// Integers would round it to zero.
  std::map<std::string, std::string> float_layers;
  /// The tensors that hold it on its way.
  std::set<std::string> float_tensors;
  /// The layers whose result for silence is their bias, which a correction could make negative or far too large.
  std::set<std::string> exact_biases;
  /// Filter banks on the way. Their result is never negative, as long as no weight is rounded to below zero.
  std::set<std::string> non_negative_weights;
};

EpsilonPaths find_epsilon_paths(const Graph& graph);

}  // namespace omf
