#pragma once

#include <exception>

#include "optimizer/builder.h"

namespace omf {

/// For a refusal: how the user can make a value known at conversion. Where it depends only on a few small inputs, such
/// as a sample rate or a switch, this gives the very flags.
std::string how_to_fix(const Builder& b, ValueId value);

/// An input, and a value for it as --set-input spells it. It is thrown where the model runs with no other value, so
/// that the import starts again with that input fixed.
struct ForcedSetting : std::exception {
  std::string input, value;

  ForcedSetting(std::string name, std::string text) : input(std::move(name)), value(std::move(text)) {}
};

/// The one value of one input under which a bool scalar is `wanted`, if the scalar is that input, or compares it with
/// an integer.
std::optional<ForcedSetting> setting_that_gives(const Builder& b, ValueId condition, bool wanted);

}  // namespace omf
