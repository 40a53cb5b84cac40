#pragma once

#include <cstdint>

namespace omf::test {

/// How often any thread has called operator new.
int64_t allocation_count();

}  // namespace omf::test
