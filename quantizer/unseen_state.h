#pragma once

#include <map>
#include <optional>
#include <string>

#include "calibration/samples/samples.h"
#include "optimizer/graph.h"

namespace omf {

/// What to do about a float input that is zero in every calibration sample, while others are not. That is how people
/// save samples for a streaming model, each with the state that a stream starts from. Real states are larger, and
/// ranges from such samples would clip them and all that follows from them.
struct UnseenState {
  /// The same samples with likely values for those inputs: what the model gives a few steps into a stream if it has an
  /// output of the same type, and otherwise noise from -1 to 1.
  SampleSet samples;
  /// Those values are only a guess, so the layers that read them stay in float. The reason for each, by its name.
  std::map<std::string, std::string> float_layers;
};

/// Nothing if there is no such input.
std::optional<UnseenState> find_unseen_state(const Graph& graph, const SampleSet& samples);

}  // namespace omf
