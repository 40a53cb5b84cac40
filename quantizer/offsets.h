#pragma once

#include <vector>

#include "quantizer/plan.h"

/// A tensor has one zero point, so a channel that lies off centre leaves many levels unused. An offset moves it in the
/// node that computes it, and the biases of the layers that read it take that off again. In float nothing changes.
namespace omf {

/// Tells which tensors can have offsets.
class OffsetRoutes {
 public:
  /// `graph` must outlive this.
  explicit OffsetRoutes(const Graph& graph);

  /// The tensors that would hold an offset which the producer of `id` adds: `id` itself, and its reshaped forms. Empty
  /// if the producer cannot add one, or some reader cannot take it off. A layer with padding cannot, since the padding
  /// would have to hold the offset too.
  std::vector<ValueId> holders(ValueId id) const;

 private:
  const Graph& graph_;
  std::vector<std::vector<const Node*>> readers_;  ///< Per value.
  std::vector<bool> can_start_;                    ///< Per value.
  std::vector<bool> is_output_;                    ///< Per value.
};

/// The same function, with these offsets added to the named tensors. Throws if they are not ones that the graph can
/// carry.
Graph with_offsets(Graph graph, const PerChannel& offsets);

}  // namespace omf
