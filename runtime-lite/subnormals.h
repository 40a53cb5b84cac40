#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace omf {

/// Treats subnormal floats as zero on this thread while it lives. They are too small to matter, and cost x86 about a
/// hundred cycles each: pruned weights produce them, and the spare lanes of a vector may hold anything.
class FlushSubnormals {
 public:
  FlushSubnormals() { set(saved_ | kFlush); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { set(saved_); }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kFlush = 0x8040;
  static uint64_t get() { return _mm_getcsr(); }
  static void set(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlush = 1 << 24;
  static uint64_t get() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#elif defined(__arm__) && defined(__ARM_FP)
  static constexpr uint64_t kFlush = 1 << 24;
  static uint64_t get() {
    uint32_t mode = 0;
    asm volatile("vmrs %0, fpscr" : "=r"(mode));
    return mode;
  }
  static void set(uint64_t mode) { asm volatile("vmsr fpscr, %0" : : "r"(static_cast<uint32_t>(mode))); }
#else
  static constexpr uint64_t kFlush = 0;
  static uint64_t get() { return 0; }
  static void set(uint64_t /*mode*/) {}
#endif

  uint64_t saved_ = get();
};

}  // namespace omf
