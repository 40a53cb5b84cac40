#pragma once

#include <map>
#include <optional>

#include "optimizer/builder.h"

namespace omf {

/// Proves of a float tensor that it holds nothing but zero and one other value, whatever the model's inputs are. That
/// is what exporters make of a boolean mask, each in its own way.
class MaskProver {
 public:
  /// That other value, or 0 if all elements are zero. Nothing if there is no proof.
  std::optional<float> other_value(const Builder& builder, ValueId id) { return prove(builder, id, 0); }

 private:
  std::optional<float> prove(const Builder& builder, ValueId id, int depth);
  std::optional<float> prove_of_node(const Builder& builder, const Node& node, int depth);

  std::map<ValueId, std::optional<float>> known_;
};

}  // namespace omf
