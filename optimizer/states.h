#pragma once

#include <string>
#include <vector>

#include "optimizer/graph.h"

/// A state is a pair of ports that the session carries. These functions make such pairs and take them apart.
namespace omf {

/// What --state gives. Each * of `output` stands for what the * of the same number matched in `input`.
struct StatePattern {
  std::string input, output;

  /// Reads "h=h_next" or "past.*=present.*". Throws a usage error for anything else.
  static StatePattern parse(const std::string& text);
  std::string text() const { return input + "=" + output; }
};

/// Positions among a model's inputs and outputs.
struct StatePair {
  size_t input = 0, output = 0;
};

/// The pairs that the patterns name, in the order of the inputs. Throws if a pattern names none.
std::vector<StatePair> match_states(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                                    const std::vector<StatePattern>& patterns);

enum class StateShapes : uint8_t { kFixed, kMayGrow };

/// Turns the ports that the patterns name into states, which start from zeros.
void tie_states(Graph& graph, const std::vector<StatePattern>& patterns, StateShapes shapes = StateShapes::kFixed);

/// Patterns for the ports whose names and types plainly pair up, such as h0 and hn.
std::vector<StatePattern> likely_states(const Graph& graph);

/// What is left of a state while its ports are ordinary ones.
struct OpenState {
  std::string name, output_name;
  Tensor initial;
};

/// Makes each state one more input and one more output, after the others. Passes, calibration and the quantizer then
/// see one step of the model as a plain function.
std::vector<OpenState> open_states(Graph& graph);
/// Undoes that, on the same graph or on what passes have made of it.
void close_states(Graph& graph, const std::vector<OpenState>& states);

}  // namespace omf
