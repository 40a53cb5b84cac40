#include "converter/lengths/unfold.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "converter/lengths/alike.h"
#include "optimizer/builder.h"

namespace omf {
namespace {

/// first, first + step, and so on.
struct Progression {
  int64_t first = 0, step = 0, count = 1;
};

/// Positions are one progression, and the indices that pad by reflection are three.
std::vector<Progression> progressions_in(const Shape& numbers) {
  std::vector<Progression> found;
  for (const int64_t number : numbers) {
    Progression* last = found.empty() ? nullptr : &found.back();
    if (last != nullptr && last->count == 1) last->step = number - last->first;
    if (last != nullptr && number == last->first + last->count * last->step) {
      ++last->count;
    } else {
      found.push_back({.first = number});
    }
  }
  return found;
}

/// How often each number stands in a row, if that is the same for all, as in the indices that enlarge a picture.
/// Otherwise 1.
int64_t repeats_in(const Shape& numbers) {
  const int64_t repeats = std::ranges::adjacent_find(numbers, std::not_equal_to()) - numbers.begin() + 1;
  if (repeats >= std::ssize(numbers) || std::ssize(numbers) % repeats != 0) return 1;
  for (int64_t index = 0; index < std::ssize(numbers); ++index) {
    if (numbers[index] != numbers[index - index % repeats]) return 1;
  }
  return repeats;
}

bool is_uniform(const Tensor& tensor) {
  const std::string_view bytes = tensor.bytes().view();
  const auto size = static_cast<size_t>(tensor.type().element_bytes());
  return !bytes.empty() && bytes.substr(size) == bytes.substr(0, bytes.size() - size);
}

/// Builds nodes in front of those of the graph.
class Unfolder : private Builder {
 public:
  Unfolder(Graph& graph, const VaryingConstants& varying) : Builder(graph), varying_(varying) {
    for (Node& node : std::exchange(graph.folded_nodes, {})) {
      for (const ValueId id : node.outputs) folded_[id] = node;
    }
  }

  void run() {
    // Most arithmetic on shapes ends in attributes, and has no node that reads it.
    std::deque<Value> values = graph_.values;
    graph_.remove_dead_nodes();
    graph_.values = std::move(values);

    for (Node& node : std::exchange(graph_.nodes, {})) {
      compute_operands(node);
      append(std::move(node));
    }
    for (Port& port : graph_.outputs) port.tensor = computed(port.tensor, {.name = port.name});
    graph_.remove_dead_nodes();
  }

 private:
  void compute_operands(Node& node) {
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      ValueId& id = node.inputs[operand];
      if (varying_.contains(id) && node.role(operand) == OperandRole::kPackedConstant)
        unsupported(node.name, ": its weights change with the length");
      id = computed(id, node);
    }
  }

  /// `id` itself unless it is a varying constant, and then the result of nodes that compute it.
  ValueId computed(ValueId id, const Node& reader) {
    if (!varying_.contains(id)) return id;
    if (replacements_.contains(id)) return replacements_.at(id);
    if (!folded_.contains(id)) {
      attribute_to({.name = cat(reader.name, "/length"), .origins = reader.origins});
      const Tensor value = graph_.values[id].constant;
      return replacements_[id] = with_context(reader.name, [&] { return spell_out(value, varying_.at(id)); });
    }
    Node node = folded_.at(id);
    compute_operands(node);
    const auto is_constant = [&](ValueId operand) { return operand == kAbsent || graph_.constant(operand) != nullptr; };
    if (std::ranges::all_of(node.inputs, is_constant)) node.inputs[0] = pinned(*graph_.constant(node.inputs[0]));
    attribute_to(node);
    const std::vector<ValueId> results = add_all(node.op, node.inputs, type(node.output()).encoding);
    for (size_t index = 0; index < results.size(); ++index) replacements_[node.outputs[index]] = results[index];
    return replacements_.at(id);
  }

  /// For a constant that an import rule has made from a shape, and not by an operator.
  ValueId spell_out(const Tensor& value, Variation variation) {
    constexpr size_t kMostParts = 32;
    const TensorType& type = value.type();
    if (type.dtype != DType::kInt64) {
      if (variation != Variation::kInShape || !type.encoding.plain() || !is_uniform(value)) refuse();
      return add(Broadcast{{type.shape}}, {pinned(Tensor::copy_of(type.with_shape({}), value.data<void>()))});
    }
    const Shape numbers = value.to_ints();
    const int64_t repeats = variation == Variation::kInShape ? repeats_in(numbers) : 1;
    Shape once;
    for (int64_t index = 0; index < std::ssize(numbers); index += repeats) once.push_back(numbers[index]);
    std::vector<Progression> progressions;
    if (variation == Variation::kInShape) {
      progressions = progressions_in(once);
    } else {
      for (const int64_t number : once) progressions.push_back({.first = number});
    }
    if (progressions.size() > kMostParts) refuse();
    if (progressions.empty()) return repeated(0, type.shape);
    std::vector<ValueId> parts;
    parts.reserve(progressions.size());
    for (const Progression& progression : progressions) parts.push_back(spell_out(progression));
    ValueId joined = concat(parts, 0);
    if (repeats > 1) joined = broadcast(reshape(joined, {std::ssize(once), 1}), {std::ssize(once), repeats});
    return reshape(joined, type.shape);
  }

  ValueId spell_out(const Progression& progression) {
    if (progression.count == 1) return number(progression.first);
    const ValueId offsets =
        add(CumSum{.axis = 0, .exclusive = true}, {repeated(progression.step, {progression.count})});
    return progression.first == 0 ? offsets : binary(BinaryKind::kAdd, offsets, number(progression.first));
  }

  /// A number as the sum of that many ones, which puts it into an attribute. It takes no longer than any pass over an
  /// axis of that length.
  ValueId number(int64_t value) {
    const ValueId ones = repeated(value < 0 ? -1 : 1, {std::abs(value)});
    return add(Reduce{.kind = ReduceKind::kSum, .axes = {.first = 0, .count = 1}}, {ones});
  }

  ValueId repeated(int64_t value, const Shape& shape) {
    return add(Broadcast{{shape}}, {pinned(Tensor::of_ints({}, {value}))});
  }

  ValueId pinned(const Tensor& tensor) {
    return graph_.add_value({.type = tensor.type(), .constant = tensor, .is_pinned = true});
  }

  [[noreturn]] static void refuse() { unsupported("it needs a table that is made anew for each length"); }

  const VaryingConstants& varying_;
  std::map<ValueId, Node> folded_;  ///< By each of its results.
  std::map<ValueId, ValueId> replacements_;
};

}  // namespace

bool were_built_alike(const Graph& a, const Graph& b) {
  return a.values.size() == b.values.size() && first_unlike(a.nodes, b.nodes) == nullptr &&
         first_unlike(a.folded_nodes, b.folded_nodes) == nullptr;
}

VaryingConstants find_varying_constants(const std::vector<const Graph*>& graphs) {
  VaryingConstants varying;
  const Graph& first = *graphs.front();
  for (ValueId id = 0; id < std::ssize(first.values); ++id) {
    if (first.constant(id) == nullptr) continue;
    for (const Graph* other : graphs) {
      if (other->shape(id) != first.shape(id)) {
        varying[id] = Variation::kInShape;
      } else if (!are_equal(other->values[id].constant, first.values[id].constant)) {
        varying.emplace(id, Variation::kInValues);
      }
    }
  }
  return varying;
}

Graph unfold(Graph graph, const VaryingConstants& varying) {
  Unfolder(graph, varying).run();
  ensure_passes("invalid graph after unfolding", [&] { graph.verify(); });
  return graph;
}

}  // namespace omf
