#pragma once

#include <cstdint>
#include <string>

namespace omf {

/// As Linux names it. Arm kernels often do not, and then this is the machine's architecture.
std::string cpu_name();
/// The most memory that this process has held.
int64_t peak_resident_bytes();

}  // namespace omf
