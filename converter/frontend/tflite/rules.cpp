#include "converter/frontend/tflite/rules.h"

namespace omf::tflite {
namespace {

ImportRules rules_of_the_walker() {
  return {
      {"ASSIGN_VARIABLE", nullptr, "Every value has the same shape"},
      {"CALL_ONCE", nullptr, "It sets variables to constants"},
      {"DENSIFY", nullptr},
      {"IF", nullptr, "Unless the condition is known at conversion, the branches must give equal shapes"},
      {"READ_VARIABLE", nullptr},
      {"STABLEHLO_COMPOSITE", nullptr, "Its decomposition is converted"},
      {"VAR_HANDLE", nullptr},
      {"WHILE", nullptr, "Unrolled where that is small, and otherwise run as a body"},
  };
}

}  // namespace

const std::map<std::string, ImportRule>& import_rules() {
  static const std::map<std::string, ImportRule> kRules = [] {
    std::map<std::string, ImportRule> rules;
    for (const ImportRules& family :
         {elementwise_rules(), shape_rules(), indexing_rules(), layer_rules(), reduction_rules(), recurrent_rules(),
          detection_rules(), spectrum_rules(), rules_of_the_walker()}) {
      for (const ImportRule& rule : family) rules.emplace(rule.name, rule);
    }
    return rules;
  }();
  return kRules;
}

std::string hint_for_unknown(const std::string& name, bool is_custom) {
  if (name == "edgetpu-custom-op") {
    return "the model is compiled for the Edge TPU, and its layers are that chip's machine code; convert the .tflite "
           "file that edgetpu_compiler was given";
  }
  if (name == "ethos-u") {
    return "the model is compiled for Ethos-U, and its layers are that chip's commands; convert the .tflite file that "
           "Vela was given";
  }
  if (name.starts_with("Flex")) {
    return "it is a Flex operator, which runs in TensorFlow itself; export the model without SELECT_TF_OPS, or cut "
           "before it with --outputs";
  }
  if (is_custom) return "it is a custom operator, whose code is not in the file; cut before it with --outputs";
  if (name.starts_with("RANDOM_") || name == "MULTINOMIAL") {
    return "it draws random numbers; export the model with those as an input";
  }
  return "this operator is not supported; cut before it with --outputs, or export the model without it";
}

}  // namespace omf::tflite
