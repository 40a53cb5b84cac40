#pragma once

#include <cstdint>
#include <string>

namespace omf {

// `root` stands for / in tests.

/// The cores that this process may use, by its affinity and its cgroups' quotas.
int available_cores(const std::string& root = "");

/// The bytes that it can take before the machine or one of its cgroups runs out.
int64_t available_memory(const std::string& root = "");

/// How many processes the kernel has killed for want of memory: in this process's cgroup, or else on the machine.
int64_t out_of_memory_kills(const std::string& root = "");

}  // namespace omf
