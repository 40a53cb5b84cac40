#pragma once

#include <vector>

#include "optimizer/graph.h"

namespace omf {

/// What an output's type does not tell, but the operators in front of it do.
enum class OutputTrait : uint8_t {
  kPlain,
  kProbability,  ///< From a sigmoid or a softmax, so that its scale is known.
  kQuantity,     ///< Floats rounded to 8 bits, such as pixels, for which a near miss is no wrong answer.
};

/// One per output.
std::vector<OutputTrait> output_traits(const Graph& graph);

}  // namespace omf
