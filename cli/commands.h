#pragma once

#include <string>
#include <vector>

#include "cli/terminal.h"

namespace omf {

enum class ExitStatus { kDone = 0, kFailed = 1, kUsage = 2, kGateMissed = 3, kNotVerified = 4 };

/// The message for a user.
std::string explain(const std::exception& error);

/// The whole command line, without the program's name.
ExitStatus run_command(std::vector<std::string> arguments, const Streams& streams);

}  // namespace omf
