#pragma once

#include "converter/benchmark.h"
#include "format/program.h"

namespace omf {

std::string to_json(const Benchmark& result);
/// In Chrome's trace format.
std::string to_trace(const Program& program, const Timeline& timeline);

}  // namespace omf
