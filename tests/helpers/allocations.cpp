#include "helpers/allocations.h"

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

std::atomic<int64_t> allocations{0}, allowed{INT64_MAX};

std::atomic<size_t> largest{SIZE_MAX};

void* allocate(size_t size, size_t alignment) noexcept {
  ++allocations;
  if (allowed-- <= 0 || size > largest) return nullptr;
  void* block = nullptr;
  return ::posix_memalign(&block, alignment, size) == 0 ? block : nullptr;
}

void* or_throw(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

}  // namespace

int64_t omf::test::allocation_count() { return allocations; }
void omf::test::limit_allocations(int64_t count) { allowed = count; }

void omf::test::limit_allocation_size(size_t bytes) { largest = bytes; }

void* operator new(size_t size) { return or_throw(allocate(size, alignof(std::max_align_t))); }
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return allocate(size, alignof(std::max_align_t));
}
void* operator new(size_t size, std::align_val_t alignment) {
  return or_throw(allocate(size, static_cast<size_t>(alignment)));
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { std::free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/, std::align_val_t /*alignment*/) noexcept { std::free(block); }
