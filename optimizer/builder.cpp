#include "optimizer/builder.h"

#include <numeric>

#include "format/limits.h"
#include "optimizer/lower.h"
#include "runtime-lite/session.h"

namespace omf {
namespace {

/// Runs one node whose inputs are all constant.
std::vector<Tensor> evaluate(const Graph& graph, Node node, const Types& results) {
  if (node.as<Reshape>() != nullptr) return {graph.constant(node.inputs[0])->decoded().reshaped(results[0].shape)};
  Graph single;
  for (ValueId& id : node.inputs) {
    if (id != kAbsent) id = single.add_value(graph.values[id]);
  }
  for (const TensorType& type : results) {
    node.outputs.push_back(single.add_value({type}));
    single.outputs.push_back({"", node.outputs.back()});
  }
  single.nodes.push_back(std::move(node));
  const Executable executable(lower(single).program);
  return Session(executable).infer({});
}

}  // namespace

Shape iota(int64_t count) {
  Shape values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

const Node* Builder::producer(ValueId id) const { return position(id) < 0 ? nullptr : &graph_.nodes[position(id)]; }

std::optional<float> Builder::scalar_value(ValueId id) const {
  const Tensor* tensor = graph_.constant(id);
  if (tensor == nullptr || !tensor->type().is_real() || tensor->elements() != 1) return std::nullopt;
  return tensor->to_floats().front();
}

ValueId Builder::input(const std::string& name, const TensorType& type) {
  type.validate();
  graph_.inputs.push_back({name, graph_.add_value({type})});
  return graph_.inputs.back().tensor;
}

ValueId Builder::scalar(float value, DType dtype) { return cast(constant(Tensor::of_floats({}, {value})), dtype); }

void Builder::append(Node node) {
  require(graph_.nodes.size() < 2 * limits::kNodes, "the graph grows past the limit of ", limits::kNodes, " nodes");
  positions_.resize(graph_.values.size(), -1);
  for (const ValueId id : node.outputs) positions_[id] = std::ssize(graph_.nodes);
  graph_.nodes.push_back(std::move(node));
}

bool Builder::worth_folding(const Node& node, const Types& results) {
  if (!bodies_of(node.op).empty()) return false;  // Nothing bounds the time that loops within loops take.
  int64_t growth = 0;
  for (const ValueId id : node.inputs) {
    if (id == kAbsent) continue;
    if (graph_.constant(id) == nullptr || graph_.values[id].is_pinned) return false;
    growth -= type(id).decoded().bytes();
  }
  for (const TensorType& result : results) growth += result.decoded().bytes();
  // What would bloat the file is left for the device to compute.
  constexpr int64_t kAlwaysFolded = 1024;
  const bool budget_is_spent = growth > kAlwaysFolded && folded_growth_ > limits::kFoldTotal;
  if (growth > limits::kFoldGrowth || budget_is_spent) return false;
  folded_growth_ += std::max<int64_t>(growth, 0);
  return true;
}

std::vector<ValueId> Builder::add_all(const Op& op, std::vector<ValueId> inputs, const Encoding& encoding) {
  while (!inputs.empty() && inputs.back() == kAbsent) inputs.pop_back();
  Types results = infer_types(op, graph_.operands(inputs));
  if (!encoding.plain()) results.front().encoding = encoding;
  Node node = label_;
  node.op = op;
  node.inputs = std::move(inputs);
  std::vector<ValueId> ids;
  if (worth_folding(node, results)) {
    for (const Tensor& result : evaluate(graph_, node, results)) ids.push_back(constant(result));
    node.outputs = ids;
    graph_.folded_nodes.push_back(std::move(node));
    return ids;
  }
  for (const TensorType& result : results) ids.push_back(graph_.add_value({result}));
  node.outputs = ids;
  append(std::move(node));
  return ids;
}

ValueId Builder::cast(ValueId x, DType dtype) { return type(x).dtype == dtype ? x : add(Cast{dtype}, {x}); }

ValueId Builder::reshape(ValueId x, Shape shape) {
  if (this->shape(x) == shape) return x;
  if (const Node* inner = producer_of<Reshape>(x)) x = inner->inputs[0];
  return this->shape(x) == shape ? x : add(Reshape{{std::move(shape)}}, {x});
}

ValueId Builder::transpose(ValueId x, Shape order) {
  Transpose{order}.infer(graph_.operands({x}));
  if (const Node* inner = producer_of<Transpose>(x)) {
    order = permuted(inner->as<Transpose>()->order, order);
    x = inner->inputs[0];
  }
  return std::ranges::is_sorted(order) ? x : add(Transpose{std::move(order)}, {x});
}

ValueId Builder::broadcast(ValueId x, Shape shape) {
  Broadcast op{{std::move(shape)}};
  return op.infer(graph_.operands({x}))[0].elements() == type(x).elements() ? reshape(x, op.shape) : add(op, {x});
}

ValueId Builder::slice(ValueId x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  check_axis(axis, type(x));
  if (count == shape(x)[axis] && (step == 1 || count <= 1) && start == 0) return x;
  Slice op{Shape(rank(x), 0), Shape(rank(x), 1), shape(x)};
  const Node* inner = producer_of<Slice>(x);
  const bool inner_cuts_other_axes = inner != nullptr && graph_.source_axis(*inner, 0, axis) == axis;
  if (inner_cuts_other_axes) {
    op = *inner->as<Slice>();
    x = inner->inputs[0];
  }
  op.starts[axis] = count == 0 ? 0 : start;
  op.steps[axis] = count <= 1 ? 1 : step;
  op.shape[axis] = count;
  return add(op, {x});
}

ValueId Builder::concat(std::vector<ValueId> parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to join");
  const ValueId first = parts.front();
  // Old exporters join empty tensors of any rank.
  std::erase_if(parts,
                [&](ValueId id) { return type(id).elements() == 0 && (rank(id) <= axis || shape(id)[axis] == 0); });
  if (parts.size() <= 1) return parts.empty() ? first : parts.front();
  return add(Concat{{axis}}, std::move(parts));
}

}  // namespace omf
