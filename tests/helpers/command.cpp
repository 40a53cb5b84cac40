#include "helpers/command.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/commands.h"
#include "helpers/catch.h"
#include "helpers/files.h"

namespace omf::test {

Outcome omforge(Words arguments) {
  std::ostringstream out;
  std::ostringstream err;
  const ExitStatus status = run_command(std::move(arguments), {out, err});
  return {static_cast<int>(status), out.str(), err.str()};
}

Outcome succeed(Words arguments) {
  Outcome outcome = omforge(std::move(arguments));
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome;
}

Outcome spawn(const Words& command, const std::string& prelude) {
  constexpr int kSignalled = 128;
  const TempFolder logs;
  Words words =
      Words{"/bin/sh", "-c", R"(exec >"$0/out" 2>"$0/err"; )" + prelude + "\nexec \"$@\"", logs.path()} + command;
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  pid_t child = 0;
  int status = 0;
  REQUIRE(::posix_spawn(&child, argv[0], nullptr, nullptr, argv.data(), environ) == 0);
  REQUIRE(::waitpid(child, &status, 0) == child);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : kSignalled + WTERMSIG(status), content_of(logs / "out"),
          content_of(logs / "err")};
}

nlohmann::json read_json(const std::string& path) { return nlohmann::json::parse(content_of(path)); }

}  // namespace omf::test
