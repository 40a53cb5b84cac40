#include <unistd.h>

#include <iostream>

#include "cli/commands.h"

int main(int argc, char** argv) {
  return static_cast<int>(
      omf::run_command({argv + 1, argv + argc}, {std::cout, std::cerr, ::isatty(STDERR_FILENO) != 0}));
}
