#include <cstdlib>

#include "runtime-lite/simd/routines.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace omf::simd {

extern const Routines portable, avx2, avx512, avx512_vnni, neon, neon_dot;

namespace {

std::vector<const Routines*> detect() {
  std::vector<const Routines*> paths;
#if defined(__x86_64__)
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq");
  if (has_avx512 && __builtin_cpu_supports("avx512vnni")) paths.push_back(&avx512_vnni);
  if (has_avx512) paths.push_back(&avx512);
  if (has_avx2) paths.push_back(&avx2);
#elif defined(__aarch64__)
  constexpr unsigned long kDotProduct = 1UL << 20;  // HWCAP_ASIMDDP, which older headers lack.
  if ((getauxval(AT_HWCAP) & kDotProduct) != 0) paths.push_back(&neon_dot);
  paths.push_back(&neon);
#endif
  paths.push_back(&portable);
  return paths;
}

const Routines& choose() {
  const char* wanted = std::getenv("OMFORGE_SIMD");
  if (wanted == nullptr || *wanted == 0) return *available().front();
  std::string names;
  for (const Routines* path : available()) {
    if (std::string_view(wanted) == path->name) return *path;
    names += cat(" ", path->name);
  }
  fail_as(ErrorKind::kUsage, "OMFORGE_SIMD is '", wanted, "', but this CPU offers:", names);
}

}  // namespace

const std::vector<const Routines*>& available() {
  static const std::vector<const Routines*> paths = detect();
  return paths;
}

const Routines& preferred() {
  static const Routines& chosen = choose();
  return chosen;
}

}  // namespace omf::simd
