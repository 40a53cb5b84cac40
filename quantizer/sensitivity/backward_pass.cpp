#include "quantizer/sensitivity/backward_pass.h"

#include <algorithm>
#include <set>
#include <utility>

#include "optimizer/spelled_out.h"

namespace omf {
namespace {

bool has_gradient(const Graph& graph, ValueId id) {
  return id != kAbsent && graph.constant(id) == nullptr && graph.type(id).is_real() && graph.type(id).elements() > 0;
}

/// The slope of a function depends on its argument, which a fused node does not keep. This gives each function a node
/// of its own, and leaves every value its id. A last Clip stays fused, since its slope shows in its result.
/// Attention is taken apart too, since its derivatives need its weights.
Graph with_functions_unfused(Graph graph) {
  struct Step {
    Op op;
    ValueId constant = kAbsent;
  };
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.as<Attention>() != nullptr) {
      Builder builder(graph);
      spell_out_attention(builder, node);
      graph.nodes.back().outputs = node.outputs;
      continue;
    }
    const Activation activation = node.fused_activation();
    const auto of_layer = [&](Layer::Operand operand) { return node.is_layer() ? node.input(operand) : kAbsent; };
    const bool is_last = of_layer(Layer::kGain) == kAbsent && of_layer(Layer::kShift) == kAbsent;
    const bool stays_fused = activation.kind == UnaryKind::kClip && is_last && node.is_layer();

    std::vector<Step> steps;
    if (of_layer(Layer::kSlope) != kAbsent) {
      steps.push_back({.op = Binary{.kind = BinaryKind::kPRelu}, .constant = of_layer(Layer::kSlope)});
    } else if (!activation.is_identity() && !stays_fused) {
      steps.push_back({.op = Unary{.function = activation}});
    }
    for (const auto& [operand, kind] : {std::pair(Layer::kGain, BinaryKind::kMul), {Layer::kShift, BinaryKind::kAdd}}) {
      if (of_layer(operand) != kAbsent) steps.push_back({.op = Binary{.kind = kind}, .constant = of_layer(operand)});
    }

    const ValueId result = node.output();
    if (!steps.empty() && node.is_layer()) {
      as_layer(node.op)->activation = {};
      node.inputs.resize(std::min<size_t>(node.inputs.size(), Layer::kSlope));
    } else if (!steps.empty()) {
      std::get<Binary>(node.op).activation = {};
    }
    graph.nodes.push_back(std::move(node));
    for (const Step& step : steps) {
      const ValueId between = graph.add_value({.type = graph.type(result)});
      graph.nodes.back().outputs = {between};
      Node& next = graph.nodes.emplace_back(Node{.op = step.op, .inputs = {between}, .outputs = {result}});
      if (step.constant != kAbsent) next.inputs.push_back(step.constant);
    }
  }
  return graph;
}

Tensor through_clip(const Activation& clip, const Tensor& result, const Tensor& gradient) {
  const auto write = [&, lowest = clip.alpha, highest = clip.beta](uint8_t* bytes) {
    const float* __restrict values = result.data<float>();
    const float* __restrict from = gradient.data<float>();
    auto* __restrict to = reinterpret_cast<float*>(bytes);
    const int64_t count = result.elements();
    for (int64_t index = 0; index < count; ++index) {
      const float inside = values[index] < highest ? 1 : 0;
      to[index] = from[index] * (values[index] > lowest ? inside : 0);
    }
  };
  return {gradient.type(), Bytes::create(gradient.type().bytes(), write)};
}

void add_to(Tensor& total, const Tensor& part) {
  if (!total) {
    total = part;
    return;
  }
  const auto write = [&](uint8_t* bytes) {
    simd::preferred().binary(BinaryKind::kAdd, total.data<float>(), part.data<float>(), reinterpret_cast<float*>(bytes),
                             part.elements());
  };
  total = {part.type(), Bytes::create(part.type().bytes(), write)};
}

}  // namespace

BackwardPass::BackwardPass(const Graph& graph, const Workers& workers)
    : original_values_(graph.values.size()),
      graph_(with_functions_unfused(graph)),
      edges_(graph_.nodes.size()),
      runner_(graph_, workers.threads) {
  // A comparison that only chooses between two branches is a part of a function, and no result of the model.
  std::set<ValueId> conditions;
  for (const Node& node : graph_.nodes) {
    if (node.as<Where>() != nullptr) conditions.insert(node.inputs[0]);
  }
  workers.for_each("", graph_.nodes.size(), [&](size_t index, int /*thread*/) {
    const Node& node = graph_.nodes[index];
    if (conditions.contains(node.output()) || graph_.type(node.output()).elements() == 0) return;
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      if (!has_gradient(graph_, node.inputs[operand])) continue;
      edges_[index].push_back({.operand = operand, .adjoint = make_adjoint(graph_, node, operand)});
    }
  });
}

void BackwardPass::run(const std::vector<Tensor>& inputs, int thread, const Observer& observer) {
  std::vector<Tensor> values(graph_.values.size());
  runner_.run(inputs, thread,
              [&](ValueId id, const uint8_t* data) { values[id] = Tensor::copy_of(graph_.type(id), data); });

  std::vector<Tensor> gradients(values.size());
  for (const Port& port : graph_.outputs) {
    const ValueId id = port.tensor;
    if (has_gradient(graph_, id)) add_to(gradients[id], observer.seed(id, values[id]));
  }
  // Once all its readers have been passed, a gradient is complete.
  const auto complete = [&](ValueId id) {
    if (!has_gradient(graph_, id)) return;
    if (!gradients[id]) gradients[id] = Tensor::zeros(graph_.type(id));
    if (static_cast<size_t>(id) < original_values_) observer.tensor(id, values[id], gradients[id]);
  };

  for (size_t index = graph_.nodes.size(); index-- > 0;) {
    const Node& node = graph_.nodes[index];
    std::ranges::for_each(node.outputs, complete);
    Tensor gradient = gradients[node.output()];
    if (gradient && !node.fused_activation().is_identity()) {
      gradient = through_clip(node.fused_activation(), values[node.output()], gradient);
    }
    for (const Edge& edge : edges_[index]) {
      const ValueId id = node.inputs[edge.operand];
      const Tensor part = edge.adjoint ? edge.adjoint(gradient, values) : observer.seed(id, values[id]);
      if (node.is_layer() && edge.operand == Layer::kInput) observer.layer(node, gradient, part);
      add_to(gradients[id], part);
    }
    for (const ValueId id : node.outputs) values[id] = gradients[id] = {};
  }
  for (const Port& port : graph_.inputs) complete(port.tensor);
}

}  // namespace omf
