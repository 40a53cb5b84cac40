#pragma once

#include <functional>

#include "converter/frontend/lowering/axes.h"
#include "converter/frontend/lowering/import_builder.h"
#include "converter/frontend/onnx/source_node.h"

namespace omf {

/// The values of a node's outputs.
struct Results {
  std::vector<ValueId> values;

  Results(ValueId only) : values{only} {}                        // NOLINT(google-explicit-constructor)
  Results(std::vector<ValueId> all) : values(std::move(all)) {}  // NOLINT(google-explicit-constructor)
};

/// Lowers one ONNX operator, in all its versions, onto the operator core. A rule reads ONNX's attributes and inputs;
/// what another format could need too is in ../lowering.
struct ImportRule {
  const char* op_type;
  size_t most_inputs;
  std::function<Results(ImportBuilder&, const SourceNode&)> lower;
  const char* limits = "";  ///< What is refused, for the docs.
  int64_t first_opset = 1;  ///< Before this the operator meant something else.
};

using ImportRules = std::vector<ImportRule>;
constexpr size_t kAnyNumber = SIZE_MAX;
constexpr int64_t kNewestOpset = 23;

ImportRules elementwise_rules();
ImportRules shape_rules();
ImportRules indexing_rules();
ImportRules layer_rules();
ImportRules einsum_rules();
ImportRules resampling_rules();
ImportRules reduction_rules();
ImportRules normalization_rules();
ImportRules recurrent_rules();
ImportRules quantization_rules();

/// All of the above, by operator type.
const std::map<std::string, ImportRule>& import_rules();
/// What to do about an operator that has no rule.
std::string hint_for_unknown(const std::string& domain, const std::string& op_type);

}  // namespace omf
