#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "converter/frontend/lowering/axes.h"
#include "converter/frontend/tflite/source_operator.h"

namespace omf::tflite {

/// The values of an operator's outputs.
struct Results {
  std::vector<ValueId> values;

  Results(ValueId only) : values{only} {}                        // NOLINT(google-explicit-constructor)
  Results(std::vector<ValueId> all) : values(std::move(all)) {}  // NOLINT(google-explicit-constructor)
};

/// What an operator does with complex tensors, which have their real and imaginary parts on one more axis.
enum class OnComplex : uint8_t {
  kRefuses,
  kRearranges,  ///< Its rule is applied to each part of its first input.
  kComputes,    ///< Its rule knows of that axis.
};

/// Lowers one TFLite operator onto the operator core. It reads and gives real values, whatever their types in the file.
struct ImportRule {
  const char* name;
  /// Null for the operators that the walker handles: control flow and variables.
  std::function<Results(ImportBuilder&, SourceOperator&)> lower;
  const char* limits = "";  ///< What is refused, for the docs.
  OnComplex complex = OnComplex::kRefuses;
  bool is_custom = false;
};

using ImportRules = std::vector<ImportRule>;

ImportRules elementwise_rules();
ImportRules shape_rules();
ImportRules indexing_rules();
ImportRules layer_rules();
ImportRules reduction_rules();
ImportRules recurrent_rules();
ImportRules detection_rules();
ImportRules spectrum_rules();

/// All of the above, by name.
const std::map<std::string, ImportRule>& import_rules();
/// Why an operator has no rule, and what to do about it.
std::string hint_for_unknown(const std::string& name, bool is_custom);

/// `x` after the activation that an operator's options name.
ValueId activated(Builder& b, ValueId x, schema::Activation activation);
/// [..., I] times [O, I], which may be computed, plus a bias, which may be kAbsent.
ValueId project(ImportBuilder& b, ValueId x, ValueId weights, ValueId bias);

enum class ComplexPart : uint8_t { kReal, kImaginary };
ValueId complex_part(Builder& b, ValueId x, ComplexPart part);

}  // namespace omf::tflite
