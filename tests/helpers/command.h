#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace omf::test {

using Words = std::vector<std::string>;

struct Outcome {
  int status = 0;
  std::string out, err;
};

/// Runs the command line in this process.
Outcome omforge(Words arguments);
/// The same, and fails the test unless it succeeds.
Outcome succeed(Words arguments);
/// Runs a program. `prelude` is shell code that goes first, such as a ulimit.
Outcome spawn(const Words& command, const std::string& prelude = "");

nlohmann::json read_json(const std::string& path);

inline Words operator+(Words first, const Words& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

}  // namespace omf::test
