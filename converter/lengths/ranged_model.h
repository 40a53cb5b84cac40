#pragma once

// Import and the passes work on fixed shapes. A model with ranged dimensions is therefore imported and optimized at
// several lengths, the probes, and formulas are found for the numbers in which the results differ. What the probes
// could miss is then sought out:
//
//   - The formulas must give every probe's program exactly, and there are more probes than they have numbers to fit.
//   - Each comparison and division that the model makes with a length is followed through the whole range. A length
//     with an outcome that no probe has had becomes a probe.
//   - So does a length at which the operators do not accept the program, or at which a stride leaves a new remainder.
//   - A probe may be irregular, in that it gives other operations than most do, as a length of 1 often does. There the
//     program must compute what that probe computes.

#include <functional>
#include <string>
#include <vector>

#include "format/lengths.h"
#include "optimizer/graph.h"

namespace omf {

/// Its states, if it has any, are open.
struct RangedModel {
  struct Probe {
    Lengths lengths;
    Graph graph;  ///< Optimized.
  };

  Program program;            ///< In float, for all lengths.
  std::vector<Probe> probes;  ///< The regular ones. Their graphs have the same nodes, and share their constants.

  /// The shortest probe that is at least as long as `lengths`, or else the longest.
  const Probe& probe_for(const Lengths& lengths) const;
};

struct ProbeSteps {
  /// Gives a graph that still has its folded nodes.
  std::function<Graph(const Lengths&)> import;
  std::function<Graph(Graph)> optimize;
};

/// Throws, with the name of a node, for a model that it cannot follow through the ranges.
RangedModel probe_model(const std::vector<Dimension>& dimensions, const ProbeSteps& steps);

/// One program for all lengths, out of what `lower` makes of each probe.
Program ranged_program(const RangedModel& model, const std::function<Program(const Graph&)>& lower);

}  // namespace omf
