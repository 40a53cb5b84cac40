#pragma once

#include <optional>
#include <string>
#include <vector>

#include "optimizer/graph.h"

namespace omf {

/// The results of the last layers in front of class probabilities or class numbers. A confident softmax hides nearly
/// all of their error, and a class number hides all of it until it changes, so the quantizer measures the logits too.
class Logits {
 public:
  explicit Logits(const Graph& graph);

  /// The same graph, or one quantized from it, with the logits as further outputs.
  Graph added_to(Graph graph) const;
  /// The same, with them in the place of the outputs that they lead to.
  Graph substituted_in(Graph graph) const;

 private:
  std::vector<std::optional<std::string>> layers_;  ///< Per output.
};

}  // namespace omf
