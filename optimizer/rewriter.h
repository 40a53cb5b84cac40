#pragma once

#include <functional>

#include "optimizer/builder.h"

namespace omf {

class Rewriter;

/// Looks at a node and, through the rewriter, at what precedes it. Returns a value that is to stand for the node's
/// first result, or kAbsent to keep the node. A rule never edits: it only builds, so a value that others still need
/// cannot be damaged.
using Rule = std::function<ValueId(Rewriter&, const Node&)>;

/// Offers every node to the rule, in order and once, so the cost is linear. Then removes what has become dead, and
/// verifies the graph. Returns whether anything was replaced.
bool rewrite(Graph& graph, const Rule& rule);

class Rewriter : public Builder {
 public:
  /// The producer of a value that nothing else reads. Fusing any other would compute it twice.
  const Node* sole_producer(ValueId id) const { return id != kAbsent && uses(id) <= 1 ? producer(id) : nullptr; }
  /// Whether `a` is computed after `b`.
  bool is_later(ValueId a, ValueId b) const { return position(a) > position(b); }

  /// Notes that the nodes that follow also do the work of `earlier`, whose name they take.
  void absorb(const Node& earlier);
  /// Adds a node in place of `node`, with the same result encoding.
  ValueId rebuild(const Node& node, const Op& op, std::vector<ValueId> inputs);
  /// Keeps `node` as it is, for a rule that wants to build on its result.
  ValueId keep(const Node& node);

 private:
  friend bool rewrite(Graph&, const Rule&);
  explicit Rewriter(Graph& graph) : Builder(graph), uses_(graph.use_counts()) {}

  int uses(ValueId id) const { return id < std::ssize(uses_) ? uses_[id] : 0; }
  void inherit_uses(ValueId replaced, ValueId replacement, ValueId first_new);

  std::vector<int> uses_;
};

}  // namespace omf
