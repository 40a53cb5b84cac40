#pragma once

#include <functional>

#include "converter/frontend/onnx/source_node.h"

namespace omf {

/// The values of a node's outputs.
struct Results {
  std::vector<ValueId> values;

  Results(ValueId only) : values{only} {}                        // NOLINT(google-explicit-constructor)
  Results(std::vector<ValueId> all) : values(std::move(all)) {}  // NOLINT(google-explicit-constructor)
};

/// Lowers one ONNX operator, in all its versions, onto the operator core.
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

// Lowerings that several groups of rules use.

/// NumPy's matmul. A constant right-hand matrix makes it a FullyConnected.
ValueId lower_matmul(ImportBuilder& b, ValueId left, ValueId right);
/// Reduces any axes of any type, keeping them with length 1.
ValueId lower_reduce(Builder& b, ReduceKind kind, ValueId x, Shape axes);
/// Runs `lower` on `x` as float32 or int64, and casts its result back.
ValueId widened(Builder& b, ValueId x, const std::function<ValueId(ValueId)>& lower);

/// [N, C, H, W] or [N, C, W] as NHWC, and back.
ValueId to_channels_last(Builder& b, ValueId x);
ValueId to_channels_first(Builder& b, ValueId x, int64_t rank);

}  // namespace omf
