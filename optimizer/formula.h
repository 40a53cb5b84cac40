#pragma once

#include "optimizer/builder.h"
#include "optimizer/polynomial.h"

// Exporters write one activation in many ways: x * clip(x + 3, 0, 6) / 6, or x * clip(x / 6 + 0.5, 0, 1). Multiplied
// out by algebra, all of them have one form, which a pass can compare term by term. No function is ever evaluated at
// sample points: what happens between the points, or far out in a tail, would go unseen.

namespace omf {

/// A polynomial in x, a parameter, and at most one call of another function.
struct Formula {
  struct Call {
    UnaryKind function;  ///< kClip clips to [0, 1].
    Polynomial argument;

    bool operator==(const Call&) const = default;
  };

  Polynomial value;
  std::optional<Call> call;  ///< What Polynomial::kCall stands for.
};

/// The values of x that a formula is to hold for. On one side of zero, Relu, Abs, Max and Where are polynomials too.
enum class Domain : uint8_t { kAll, kNegative, kZero, kPositive };

/// Elementwise nodes that compute a root from one tensor x. It grows backward from the root, a node at a time.
class ElementwiseExpression {
 public:
  ElementwiseExpression(const Builder& builder, const Node& root);

  /// Takes in the node that computes its latest input. False when it can grow no further.
  bool grow();

  /// The tensor x, or kAbsent if it does not have just one float input of the root's shape.
  ValueId input() const;
  /// Its one constant that is not a scalar, or kAbsent.
  ValueId parameter() const { return parameter_; }
  /// The root first.
  const std::vector<const Node*>& nodes() const { return nodes_; }

  /// Nothing if the root is no Formula of input() there.
  std::optional<Formula> formula(Domain domain) const;

 private:
  bool take(const Node& node);
  bool take_operand(ValueId id);

  const Builder& builder_;
  const Shape& shape_;
  std::vector<const Node*> nodes_;
  std::vector<ValueId> inputs_;
  ValueId parameter_ = kAbsent;
  bool can_grow_;
};

}  // namespace omf
