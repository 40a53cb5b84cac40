#pragma once

#include "cli/flag.h"
#include "cli/terminal.h"

namespace omf {

constexpr const char* kPurpose =
    "Turns an ONNX or TFLite model into a signed, encrypted INT8 container, and measures what that cost.";

struct Invocation {
  const Command* command = nullptr;  ///< Null if help or the version was asked for, and has been printed.
  Settings settings;
};

/// Throws a usage error for words that fit no command or flag.
Invocation parse_command_line(std::vector<std::string> arguments, const Commands& commands, const Streams& streams);

}  // namespace omf
