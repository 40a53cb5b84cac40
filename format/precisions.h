#pragma once

#include <string_view>

#include "format/program.h"

/// One container may hold a model in several precisions. The first is the model itself, and the others its
/// alternatives.
namespace omf {

/// Their names, the model's own first. That of a lone one is its kind of quantization.
std::vector<std::string> precision_names(const Model& model);
/// The position of one among those, or 0 for an empty name. Throws a usage error that lists them if there is none.
size_t find_precision(const std::vector<std::string>& names, std::string_view name);
/// Each precision as a model of its own.
std::vector<Model> split_precisions(Model model);
Model with_only_precision(Model model, std::string_view name);

/// The part of Model::validate() that is about them.
void validate_alternatives(const Model& model);

}  // namespace omf
