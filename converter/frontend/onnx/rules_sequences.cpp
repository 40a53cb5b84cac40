// Sequences and optional values. Both are resolved during import, so lengths and positions must be known by then.

#include "converter/frontend/onnx/rules.h"
#include "format/limits.h"

namespace omf {
namespace {

using N = const SourceNode&;

/// A position among `count` items, which may count from the end and be at most `last`.
int64_t sequence_position(N node, size_t input, int64_t count, int64_t last) {
  const int64_t given = node.has(input) ? node.constant_int(input) : last;
  const int64_t position = given < 0 ? given + count : given;
  require(position >= 0 && position <= last, "position ", given, " is out of range for a sequence of ", count);
  return position;
}

ValueId sequence_empty(Builder& /*b*/, N node) {
  node.ignore("dtype");
  return node.sequences->add({});
}

ValueId sequence_construct(Builder& /*b*/, N node) { return node.sequences->add(node.tensors()); }

ValueId sequence_at(ImportBuilder& b, N node) {
  const std::vector<ValueId>& items = node.sequence(0);
  const auto is_like_first = [&](ValueId item) { return b.type(item) == b.type(items.front()); };
  if (!node.is_constant(1) && !items.empty() && std::ranges::all_of(items, is_like_first))
    return lower_standard(b, "Gather", {stack(b, items, 0), b.reshape(node[1], {})});
  return items[sequence_position(node, 1, std::ssize(items), std::ssize(items) - 1)];
}

ValueId sequence_insert(Builder& /*b*/, N node) {
  std::vector<ValueId> items = node.sequence(0);
  items.insert(items.begin() + sequence_position(node, 2, std::ssize(items), std::ssize(items)), node[1]);
  return node.sequences->add(items);
}

ValueId sequence_erase(Builder& /*b*/, N node) {
  std::vector<ValueId> items = node.sequence(0);
  items.erase(items.begin() + sequence_position(node, 1, std::ssize(items), std::ssize(items) - 1));
  return node.sequences->add(items);
}

ValueId sequence_length(Builder& b, N node) { return b.constant(Tensor::of_ints({}, {std::ssize(node.sequence(0))})); }

ValueId split_to_sequence(ImportBuilder& b, N node) {
  const int64_t axis = resolve_axis(node.integer("axis", 0), b.rank(node[0]));
  const auto counted = b.counted_axis(node[0]);
  if (counted && counted->axis == axis) refuse_data_dependent();
  const int64_t length = b.shape(node[0])[axis];
  const bool drops_axis = !node.flag("keepdims", true) && !node.has(1);
  Shape sizes;
  if (node.has(1) && b.rank(node[1]) > 0) {
    sizes = node.constant(1).to_ints();
  } else {
    const int64_t size = node.has(1) ? node.constant_int(1) : 1;
    require(size >= 1 && length / size <= static_cast<int64_t>(limits::kNodes),
            "the size of the parts is out of range");
    sizes.assign(length / size, size);
    if (length % size != 0) sizes.push_back(length % size);
  }
  std::vector<ValueId> parts = split_into(b, node[0], axis, sizes);
  for (ValueId& part : parts) {
    if (drops_axis) part = erase_axes(b, part, {axis});
  }
  return node.sequences->add(parts);
}

ValueId concat_from_sequence(Builder& b, N node) {
  const std::vector<ValueId>& items = node.sequence(0);
  require(!items.empty(), "the sequence is empty");
  const bool stacks = node.flag("new_axis");
  const int64_t axis = resolve_axis(node.required<int64_t>("axis"), b.rank(items[0]) + (stacks ? 1 : 0));
  return stacks ? stack(b, items, axis) : b.concat(items, axis);
}

/// An optional value that is there is just that value.
ValueId optional_value(Builder& /*b*/, N node) {
  node.ignore("type");
  if (!node.has(0)) unsupported("an empty optional value is not supported; export the model without it");
  return node.inputs[0];
}

}  // namespace

ImportRules sequence_rules() {
  constexpr const char* kKnownPosition = "The position must be known at conversion";
  return {
      {"ConcatFromSequence", 1, concat_from_sequence},
      {"Optional", 1, optional_value, "Not empty"},
      {"OptionalGetElement", 1, optional_value},
      {"OptionalHasElement", 1, [](Builder& b, N node) { return b.scalar(node.has(0) ? 1 : 0, DType::kBool); }},
      {"SequenceAt", 2, sequence_at, "Unless the items have one shape, the position must be known at conversion"},
      {"SequenceConstruct", kAnyNumber, sequence_construct},
      {"SequenceEmpty", 0, sequence_empty},
      {"SequenceErase", 2, sequence_erase, kKnownPosition},
      {"SequenceInsert", 3, sequence_insert, kKnownPosition},
      {"SequenceLength", 1, sequence_length},
      {"SplitToSequence", 2, split_to_sequence},
  };
}

}  // namespace omf
