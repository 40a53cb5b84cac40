#include "quantizer/epsilons.h"

#include <algorithm>
#include <vector>

namespace omf {
namespace {

bool is_non_negative_constant(const Graph& graph, ValueId id) {
  const Tensor* constant = graph.constant(id);
  if (constant == nullptr || !constant->type().is_real()) return false;
  return std::ranges::all_of(constant->to_floats(), [](float value) { return value >= 0; });
}

/// Whether adding this constant keeps an energy away from zero.
bool is_epsilon(const Graph& graph, ValueId id) {
  return is_non_negative_constant(graph, id) &&
         std::ranges::any_of(graph.constant(id)->to_floats(), [](float value) { return value > 0; });
}

/// Whether a small positive value comes out as a small positive value.
bool passes_small_values(const Activation& function) {
  const bool is_clip = function.kind == UnaryKind::kClip && function.alpha <= 0;
  return is_clip || function.commutes_with_scaling() || function.kind == UnaryKind::kSqrt ||
         function.kind == UnaryKind::kAbs;
}

bool is_never_negative(const Activation& function) {
  return (function.kind == UnaryKind::kClip && function.alpha >= 0) || function.kind == UnaryKind::kAbs;
}

Activation function_of(const Node& node) {
  return node.as<Unary>() != nullptr ? node.as<Unary>()->function : node.fused_activation();
}

bool is_square(const Node& node) {
  return node.is(BinaryKind::kPow) || (node.is(BinaryKind::kMul) && node.inputs[0] == node.inputs[1]);
}

/// Whether the node may sum, scale or move an energy that it gets as this operand.
bool passes_energy(const Graph& graph, const Node& node, size_t operand) {
  const ValueId id = node.inputs[operand];
  if (id == kAbsent || graph.constant(id) != nullptr || node.role(operand) != OperandRole::kData) return false;
  if (!passes_small_values(function_of(node)) || is_square(node)) return false;
  if (node.is_layer()) return operand != Layer::kInput || is_non_negative_constant(graph, node.inputs[Layer::kWeights]);
  if (const auto* binary = node.as<Binary>()) {
    using enum BinaryKind;
    const BinaryKind kind = binary->kind;
    return kind == kAdd || kind == kMul || kind == kMin || kind == kMax || (kind == kDiv && operand == 0);
  }
  return node.as<Unary>() != nullptr || node.as<Where>() != nullptr || graph.value_rule(node) != ValueRule::kComputed;
}

class EpsilonFinder {
 public:
  explicit EpsilonFinder(const Graph& graph)
      : graph_(graph), magnifiers_(graph.values.size()), is_silent_at_zero_(graph.values.size()) {}

  EpsilonPaths find() && {
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) trace_back(*node);
    follow_epsilons();
    return std::move(paths_);
  }

 private:
  void trace_back(const Node& node) {
    if (magnifiers_[node.output()] != nullptr) trace_energy(node);
    if (is_silent_at_zero_[node.output()]) trace_silence(node);
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      if (node.inputs[operand] == kAbsent || node.precision_need(operand) != PrecisionNeed::kTinyValues) continue;
      magnifiers_[node.inputs[operand]] = &node;
      is_silent_at_zero_[node.inputs[operand]] = true;
    }
  }

  void trace_energy(const Node& node) {
    const bool is_rectified = is_never_negative(function_of(node));
    if (node.is_layer() && !is_rectified && passes_small_values(function_of(node))) {
      paths_.exact_biases.insert(node.name);
      if (passes_energy(graph_, node, Layer::kInput)) paths_.non_negative_weights.insert(node.name);
    }
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      // Behind a Relu, a chain of residual connections would lead through the whole network.
      const bool is_rectified_sum = is_rectified && (node.as<Binary>() != nullptr || operand == Layer::kResidual);
      if (!is_rectified_sum && passes_energy(graph_, node, operand)) {
        magnifiers_[node.inputs[operand]] = magnifiers_[node.output()];
      }
    }
  }

  /// Silence also stays zero through squares, and through a layer without a bias, such as a Fourier transform.
  void trace_silence(const Node& node) {
    if (node.is_layer()) {
      const bool has_residual = node.input(Layer::kResidual) != kAbsent;
      if (has_residual || !is_non_negative_constant(graph_, node.inputs[Layer::kBias])) return;
      paths_.exact_biases.insert(node.name);
    }
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      const bool is_multiplied = operand == 0 && (node.is_layer() || is_square(node));
      if (is_multiplied || passes_energy(graph_, node, operand)) is_silent_at_zero_[node.inputs[operand]] = true;
    }
  }

  /// Whether the node puts an epsilon on its result, in float whatever the precision of its sums.
  bool adds_epsilon(const Node& node) const {
    const Activation function = function_of(node);
    if (function.kind == UnaryKind::kClip && function.alpha > 0) return true;
    if (node.is_layer()) return is_epsilon(graph_, node.input(Layer::kShift));
    const auto* binary = node.as<Binary>();
    return binary != nullptr && (binary->kind == BinaryKind::kAdd || binary->kind == BinaryKind::kMax) &&
           std::ranges::any_of(node.inputs, [&](ValueId id) { return is_epsilon(graph_, id); });
  }

  void follow_epsilons() {
    std::vector<bool> holds_epsilon(graph_.values.size());
    for (const Node& node : graph_.nodes) {
      const Node* magnifier = magnifiers_[node.output()];
      if (magnifier == nullptr) continue;
      const auto passes_on = [&](size_t operand) {
        return passes_energy(graph_, node, operand) && holds_epsilon[node.inputs[operand]];
      };
      const bool is_in_sums = node.is_layer() && passes_small_values(function_of(node)) &&
                              (is_epsilon(graph_, node.inputs[Layer::kBias]) || passes_on(Layer::kInput));
      if (is_in_sums) {
        paths_.exact_biases.insert(node.name);
        paths_.float_layers[node.name] = cat("integers would lose the constant that keeps ", name_of(magnifier->op),
                                             " '", magnifier->name, "' away from zero");
      }
      bool holds = is_in_sums || adds_epsilon(node);
      for (size_t operand = 0; operand < node.inputs.size(); ++operand) holds = holds || passes_on(operand);
      holds_epsilon[node.output()] = holds;
      if (holds) paths_.float_tensors.insert(node.name);
    }
  }

  const Graph& graph_;
  std::vector<const Node*> magnifiers_;  ///< Per value: the logarithm, root or division that it reaches as an energy.
  std::vector<bool> is_silent_at_zero_;  ///< Per value: whether its being zero may be what such an operator sees.
  EpsilonPaths paths_;
};

}  // namespace

EpsilonPaths find_epsilon_paths(const Graph& graph) { return EpsilonFinder(graph).find(); }

}  // namespace omf
