#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "optimizer/builder.h"

/// Finds an expression in a graph by its structure. This finds x * Sigmoid(x):
///
///     const Wildcard x;
///     match(builder, node, binary(BinaryKind::kMul, x, unary(UnaryKind::kSigmoid, x)))
namespace omf::pattern {

/// Stands for any value: the same one, wherever it appears in a pattern. It must outlive its patterns and matches.
struct Wildcard {
  Wildcard() = default;
  Wildcard(const Wildcard&) = delete;
  Wildcard& operator=(const Wildcard&) = delete;
};

struct Pattern {
  Pattern() = default;
  Pattern(const Wildcard& wildcard) : name(&wildcard) {}  // Implicit, so that patterns read as formulas.

  const Wildcard* name = nullptr;            ///< What the value is known as, if anything.
  std::function<bool(const Node&)> accepts;  ///< Tests the value's producer. Empty for a bare wildcard.
  std::vector<Pattern> operands;
};

Pattern unary(UnaryKind kind, Pattern x);
/// With the operands in this order, and no fused activation.
Pattern binary(BinaryKind kind, Pattern a, Pattern b);
Pattern mean_of(Pattern x);
/// Lets `name` stand for the value that `pattern` matches.
Pattern named(const Wildcard& name, Pattern pattern);

/// The value of each wildcard.
struct Match {
  std::map<const Wildcard*, ValueId> values;

  ValueId operator[](const Wildcard& wildcard) const { return values.at(&wildcard); }
};

/// Whether `root` computes the pattern from the nodes that `builder` has so far. None of those may round its result.
std::optional<Match> match(const Builder& builder, const Node& root, const Pattern& pattern);

}  // namespace omf::pattern
