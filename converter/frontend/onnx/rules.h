#pragma once

#include <functional>
#include <span>

#include "converter/frontend/lowering/axes.h"
#include "converter/frontend/lowering/import_builder.h"
#include "converter/frontend/lowering/term.h"
#include "converter/frontend/onnx/source_node.h"

namespace omf {

/// The values of a node's outputs. One that is kAbsent or missing is refused, if anything reads it.
struct Results {
  std::vector<ValueId> values;

  Results(ValueId only) : values{only} {}                        // NOLINT(google-explicit-constructor)
  Results(Term only) : values{only.id()} {}                      // NOLINT(google-explicit-constructor)
  Results(std::vector<ValueId> all) : values(std::move(all)) {}  // NOLINT(google-explicit-constructor)
};

/// Lowers one ONNX operator, in all its versions, onto the operator core. A rule reads ONNX's attributes and inputs;
/// what another format could need too is in ../lowering.
struct ImportRule {
  const char* op_type;  ///< With its domain in front, unless that is the default: "com.microsoft.Gelu".
  size_t most_inputs;
  std::function<Results(ImportBuilder&, const SourceNode&)> lower;
  const char* limits = "";  ///< What is refused, for the docs.
  int64_t first_opset = 1;  ///< Before this the operator meant something else.
};

using ImportRules = std::vector<ImportRule>;
constexpr size_t kAnyNumber = SIZE_MAX;
constexpr int64_t kNewestOpset = 27;

// One for each rules_*.cpp.
ImportRules activation_rules();
ImportRules attention_rules();
ImportRules control_flow_rules();
ImportRules einsum_rules();
ImportRules elementwise_rules();
ImportRules fused_rules();
ImportRules indexing_rules();
ImportRules integer_rules();
ImportRules layer_rules();
ImportRules normalization_rules();
ImportRules pool_rules();
ImportRules qlinear_rules();
ImportRules quantization_rules();
ImportRules recurrent_rules();
ImportRules reduction_rules();
ImportRules resampling_rules();
ImportRules selection_rules();
ImportRules sequence_rules();
ImportRules shape_rules();
ImportRules spectrum_rules();

/// All of the above, by operator type.
const std::map<std::string, ImportRule>& import_rules();
/// What to do about an operator that has no rule.
std::string hint_for_unknown(const std::string& domain, const std::string& op_type);

// For rules that are built from others. Both give the first result.

/// Lowers a standard operator of the newest opset.
ValueId lower_standard(ImportBuilder& b, const std::string& op_type, std::vector<ValueId> inputs,
                       SourceNode::Attributes attributes = {});
/// The same, with the attributes of `node`.
ValueId lower_as(ImportBuilder& b, const SourceNode& node, const std::string& op_type, std::vector<ValueId> inputs);

/// Lowers a node that works along a counted axis, or whose bounds are computed at run time. Gives nothing where the
/// operator's ordinary rule will do.
std::optional<Results> lower_with_counts(ImportBuilder& b, const SourceNode& node);

/// The axes that a Reduce operator names, or implies.
Shape reduced_axes(const SourceNode& node);

/// The function that a recurrent or fused operator names in an attribute. It takes the parameters that it has from the
/// front of `alphas` and `betas`, or else has its defaults.
std::function<Term(Term)> named_activation(ImportBuilder& b, const std::string& name, std::span<const float>& alphas,
                                           std::span<const float>& betas);

}  // namespace omf
