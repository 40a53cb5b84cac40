// The activation functions of neural networks.

#include "converter/frontend/onnx/rules.h"

namespace omf {
namespace {

using U = UnaryKind;
using N = const SourceNode&;

ImportRule plain_activation(const char* op_type, UnaryKind kind) {
  return {op_type, 1, [kind](Builder& b, N node) { return b.unary(kind, node[0]); }};
}

ValueId gelu(Builder& b, N node) {
  return b.unary(node.choice<U>("approximate", {{"none", U::kGelu}, {"tanh", U::kGeluTanh}}), node[0]);
}

ValueId hard_sigmoid(Builder& b, N node) {
  return b.unary(U::kHardSigmoid, node[0], node.real("alpha", 0.2F), node.real("beta", 0.5F));
}

Term mish(Builder& b, N node) {
  const Term x(b, node[0]);
  return x * x.apply(U::kSoftplus).apply(U::kTanh);
}

Term selu(Builder& b, N node) {
  return Term(b, b.unary(U::kElu, node[0], node.real("alpha", 1.67326319F))) * node.real("gamma", 1.05070102F);
}

Term celu(Builder& b, N node) {
  const float alpha = node.real("alpha", 1);
  if (alpha <= 0) unsupported("alpha must be positive");
  return Term(b, b.unary(U::kElu, (Term(b, node[0]) / alpha).id(), 1)) * alpha;
}

Term swish(Builder& b, N node) {
  const Term x(b, node[0]);
  const float alpha = node.real("alpha", 1);
  return alpha == 1 ? x.apply(U::kSilu) : x * (x * alpha).apply(U::kSigmoid);
}

Term softsign(Builder& b, N node) {
  const Term x(b, node[0]);
  return x / (x.apply(U::kAbs) + 1.0);
}

Term thresholded_relu(Builder& b, N node) {
  const Term x(b, node[0]);
  return choose(x > node.real("alpha", 1), x, x.like(0.0));
}

Term shrink(Builder& b, N node) {
  const Term x = Term(b, node[0]).cast(DType::kFloat32);
  const float threshold = node.real("lambd", 0.5F);
  const float bias = node.real("bias", 0);
  const Term lowered = x - bias;
  const Term raised = x + bias;
  const Term upper = choose(x > threshold, lowered, x.like(0.0));
  return choose(x < -threshold, raised, upper).cast(b.type(node[0]).dtype);
}

}  // namespace

std::function<Term(Term)> named_activation(ImportBuilder& b, const std::string& name, std::span<const float>& alphas,
                                           std::span<const float>& betas) {
  static const std::map<std::string, int> kParameterCounts{
      {"Relu", 0},      {"Tanh", 0}, {"Sigmoid", 0},         {"Softsign", 0},    {"Softplus", 0}, {"HardSwish", 0},
      {"LeakyRelu", 1}, {"Elu", 1},  {"ThresholdedRelu", 1}, {"HardSigmoid", 2}, {"Affine", 2},   {"ScaledTanh", 2}};
  if (!kParameterCounts.contains(name)) unsupported("the activation ", name, " is not supported");
  SourceNode function;
  function.graph = &b.graph();
  const auto take = [&](const char* parameter, std::span<const float>& values) {
    if (values.empty()) return;
    function.attributes[parameter] = values.front();
    values = values.subspan(1);
  };
  if (kParameterCounts.at(name) >= 1) take("alpha", alphas);
  if (kParameterCounts.at(name) == 2) take("beta", betas);
  return [&b, name, function](Term x) {
    if (name == "Affine") return x * function.real("alpha", 1) + function.real("beta", 0);
    if (name == "ScaledTanh")
      return (x * function.required<float>("beta")).apply(U::kTanh) * function.required<float>("alpha");
    return Term(b, lower_as(b, function, name, {x.id()}));
  };
}

ImportRules activation_rules() {
  return {
      plain_activation("HardSwish", U::kHardSwish),
      plain_activation("Sigmoid", U::kSigmoid),
      plain_activation("Softplus", U::kSoftplus),
      plain_activation("Tanh", U::kTanh),
      {"Celu", 1, celu},
      {"Elu", 1, [](Builder& b, N node) { return b.unary(U::kElu, node[0], node.real("alpha", 1)); }},
      {"Gelu", 1, gelu},
      {"HardSigmoid", 1, hard_sigmoid},
      {"LeakyRelu", 1, [](Builder& b, N node) { return b.unary(U::kLeakyRelu, node[0], node.real("alpha", 0.01F)); }},
      {"Mish", 1, mish},
      {"PRelu", 2, [](Builder& b, N node) { return b.binary(BinaryKind::kPRelu, node[0], node[1]); }, "", 7},
      {"Relu", 1, [](Builder& b, N node) { return Term(b, node[0]).at_least(0.0); }},
      {"Selu", 1, selu, "", 6},
      {"Shrink", 1, shrink},
      {"Softsign", 1, softsign},
      {"Swish", 1, swish},
      {"ThresholdedRelu", 1, thresholded_relu},
  };
}

}  // namespace omf
