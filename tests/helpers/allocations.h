#pragma once

#include <cstddef>
#include <cstdint>

namespace omf::test {

/// How often any thread has called operator new.
int64_t allocation_count();
/// Makes operator new fail after this many more calls.
void limit_allocations(int64_t count);
/// Makes larger ones fail.
void limit_allocation_size(size_t bytes);

}  // namespace omf::test
