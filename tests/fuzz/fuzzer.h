#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "format/error.h"
#include "format/program.h"
#include "helpers/files.h"

namespace omf::test {

/// Each fuzzer defines this. It may refuse its input with an Error, or run out of memory. Anything else, such as an
/// InternalError, is a finding.
void fuzz(std::string_view input);

/// Writes a file into this process's scratch folder, and gives its path.
std::string scratch_file(const std::string& name, std::string_view content);
/// Runs a valid program on every SIMD path, with each port in a block of its own, where the sanitizer sees its bounds.
void exercise(const Program& program);

/// Does `action`, and passes over a refusal.
template <class Action>
void attempt(const Action& action) {
  try {
    action();
  } catch (const Error&) {
    return;
  } catch (const std::bad_alloc&) {
    return;
  }
}

void attempt_in_little_memory(const std::function<void()>& action);

}  // namespace omf::test
