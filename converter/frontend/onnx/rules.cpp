#include "converter/frontend/onnx/rules.h"

#include <array>

namespace omf {
namespace {

constexpr std::array<std::pair<const char*, const char*>, 6> kHints{{
    {"Loop Scan", "unroll the loop when exporting"},
    {"NonZero Unique Compress", "its shape depends on the data; use a mask or TopK, or cut before it with --outputs"},
    {"QLinearConv QLinearMatMul ConvInteger MatMulInteger DynamicQuantizeLinear",
     "give the float model, or one quantized in QDQ form"},
    {"RandomNormal RandomUniform RandomNormalLike RandomUniformLike Bernoulli Multinomial",
     "export in evaluation mode, or pass the random values as an input"},
    {"SequenceAt SequenceConstruct SequenceEmpty SequenceInsert SplitToSequence ConcatFromSequence",
     "export with fixed shapes, so that lists become plain tensors"},
    {"Attention RotaryEmbedding RMSNormalization", "export with opset 22 or lower, which spells it out"},
}};

}  // namespace

const std::map<std::string, ImportRule>& import_rules() {
  static const auto rules = [] {
    std::map<std::string, ImportRule> all;
    for (const auto group :
         {elementwise_rules, shape_rules, indexing_rules, layer_rules, einsum_rules, resampling_rules, reduction_rules,
          normalization_rules, recurrent_rules, quantization_rules}) {
      for (const ImportRule& rule : group()) all.emplace(rule.op_type, rule);
    }
    return all;
  }();
  return rules;
}

std::string hint_for_unknown(const std::string& domain, const std::string& op_type) {
  if (domain == "com.microsoft")
    return "an ONNX Runtime extension; give the model from before ONNX Runtime optimized it";
  if (!domain.empty())
    return cat("a custom operator of domain '", domain,
               "'; export it as standard operators, or cut before it with --outputs");
  for (const auto& [operators, hint] : kHints) {
    if (cat(" ", operators, " ").find(cat(" ", op_type, " ")) != std::string::npos) return hint;
  }
  return "not implemented; spell it in the operators of docs/operators.md, or cut before it with --outputs";
}

}  // namespace omf
