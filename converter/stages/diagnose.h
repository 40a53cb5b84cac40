#pragma once

#include "converter/stages/measure.h"

namespace omf {

/// Warns, with the flags to use, if the float model does clearly better under another of the usual preprocessings.
void suggest_preprocessing(const LoadedContainer& container, const std::vector<ShapeCheck>& checks,
                           const Workers& workers, Warnings& warnings);

}  // namespace omf
