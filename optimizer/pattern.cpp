#include "optimizer/pattern.h"

namespace omf::pattern {
namespace {

Pattern computed_by(std::function<bool(const Node&)> accepts, std::vector<Pattern> operands) {
  Pattern pattern;
  pattern.accepts = std::move(accepts);
  pattern.operands = std::move(operands);
  return pattern;
}

bool matches(const Builder& builder, ValueId value, const Node* producer, const Pattern& pattern, Match& found) {
  if (pattern.name != nullptr) {
    const ValueId known = found.values.try_emplace(pattern.name, value).first->second;
    if (known != value) return false;
  }
  if (!pattern.accepts) return true;
  if (producer == nullptr || !pattern.accepts(*producer) || builder.type(value).is_quantized()) return false;
  for (size_t index = 0; index < pattern.operands.size(); ++index) {
    const ValueId operand = producer->inputs[index];
    if (!matches(builder, operand, builder.producer(operand), pattern.operands[index], found)) return false;
  }
  return true;
}

}  // namespace

Pattern unary(UnaryKind kind, Pattern x) {
  return computed_by([kind](const Node& node) { return node.is(kind); }, {std::move(x)});
}

Pattern binary(BinaryKind kind, Pattern a, Pattern b) {
  return computed_by([kind](const Node& node) { return node.is(kind); }, {std::move(a), std::move(b)});
}

Pattern mean_of(Pattern x) {
  const auto is_mean = [](const Node& node) {
    return node.as<Reduce>() != nullptr && node.as<Reduce>()->kind == ReduceKind::kMean;
  };
  return computed_by(is_mean, {std::move(x)});
}

Pattern named(const Wildcard& name, Pattern pattern) {
  pattern.name = &name;
  return pattern;
}

std::optional<Match> match(const Builder& builder, const Node& root, const Pattern& pattern) {
  Match found;
  if (!matches(builder, root.output(), &root, pattern, found)) return std::nullopt;
  return found;
}

}  // namespace omf::pattern
