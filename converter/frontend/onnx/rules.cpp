#include "converter/frontend/onnx/rules.h"

#include <array>

namespace omf {
namespace {

constexpr std::array<std::pair<const char*, const char*>, 4> kHints{{
    {"RandomNormal RandomUniform RandomNormalLike RandomUniformLike Bernoulli Multinomial",
     "it draws random numbers; export in evaluation mode, or pass the random values as an input"},
    {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", "a loss is for training; cut before it with --outputs"},
    {"ImageDecoder", "decode pictures before the model, and export it from its pixels on"},
    {"TfIdfVectorizer StringNormalizer StringConcat StringSplit RegexFullMatch",
     "prepare text before the model, and export it from its numbers on"},
}};

}  // namespace

const std::map<std::string, ImportRule>& import_rules() {
  static const auto rules = [] {
    std::map<std::string, ImportRule> all;
    for (const auto group :
         {activation_rules, attention_rules, control_flow_rules, einsum_rules,    elementwise_rules,
          fused_rules,      indexing_rules,  integer_rules,      layer_rules,     normalization_rules,
          pool_rules,       qlinear_rules,   quantization_rules, recurrent_rules, reduction_rules,
          resampling_rules, selection_rules, sequence_rules,     shape_rules,     spectrum_rules}) {
      for (const ImportRule& rule : group()) all.emplace(rule.op_type, rule);
    }
    return all;
  }();
  return rules;
}

std::string hint_for_unknown(const std::string& domain, const std::string& op_type) {
  if (domain == "com.microsoft.nchwc")
    return "ONNX Runtime has laid it out for one kind of CPU; save the model with ORT_ENABLE_EXTENDED or less";
  if (domain.starts_with("com.microsoft"))
    return "an ONNX Runtime extension; give the model from before ONNX Runtime optimized it";
  if (!domain.empty())
    return cat("a custom operator of domain '", domain,
               "'; export it as standard operators, or cut before it with --outputs");
  for (const auto& [operators, hint] : kHints) {
    if (cat(" ", operators, " ").find(cat(" ", op_type, " ")) != std::string::npos) return hint;
  }
  return "not implemented; spell it in the operators of docs/operators.md, or cut before it with --outputs";
}

ValueId lower_as(ImportBuilder& b, const SourceNode& node, const std::string& op_type, std::vector<ValueId> inputs) {
  SourceNode standard = node;
  standard.op_type = op_type;
  standard.opset = kNewestOpset;
  standard.inputs = std::move(inputs);
  standard.wanted = {true};
  return import_rules().at(op_type).lower(b, standard).values.front();
}

ValueId lower_standard(ImportBuilder& b, const std::string& op_type, std::vector<ValueId> inputs,
                       SourceNode::Attributes attributes) {
  SourceNode node;
  node.attributes = std::move(attributes);
  node.graph = &b.graph();
  node.builder = &b;
  return lower_as(b, node, op_type, std::move(inputs));
}

}  // namespace omf
