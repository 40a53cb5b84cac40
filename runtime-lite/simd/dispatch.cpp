#include <cstdlib>

#include "runtime-lite/built_kernels.h"
#include "runtime-lite/simd/routines.h"

#if defined(__aarch64__) || defined(__arm__)
#include <sys/auxv.h>
#endif

namespace omf::simd {

extern const Routines portable, avx2, avx512, neon;
extern const Multiply neon_fp16;

namespace integer {
extern const IntegerRoutines avx512_vnni, neon_dot, neon_i8mm;
}

namespace {

/// A path that has only its INT8 routines to itself, and perhaps FP16 products.
[[maybe_unused]] Routines extend(Routines base, const char* name, const IntegerRoutines& integer,
                                 Multiply halves = nullptr) {
  base.multiply_halves = halves;
  base.name = name;
  base.integer = &integer;
  return base;
}

std::vector<const Routines*> detect() {
  std::vector<const Routines*> paths;
#if defined(__x86_64__)
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq");
  static const Routines avx512_vnni = extend(avx512, "avx512_vnni", integer::avx512_vnni);
  if (has_avx512 && __builtin_cpu_supports("avx512vnni")) paths.push_back(&avx512_vnni);
  if (has_avx512) paths.push_back(&avx512);
  if (has_avx2) paths.push_back(&avx2);
#elif defined(__aarch64__)
  // HWCAP_ASIMDHP, HWCAP_ASIMDDP and HWCAP2_I8MM, which older headers lack.
  const Multiply halves = kHasFloatProducts && (getauxval(AT_HWCAP) & (1UL << 10)) != 0 ? neon_fp16 : nullptr;
  const bool has_dot_product = (getauxval(AT_HWCAP) & (1UL << 20)) != 0;
  const bool has_i8mm = has_dot_product && (getauxval(AT_HWCAP2) & (1UL << 13)) != 0;
  static const Routines neon_i8mm = extend(neon, "neon_i8mm", integer::neon_i8mm, halves);
  static const Routines neon_dot = extend(neon, "neon_dot", integer::neon_dot, halves);
  if (has_i8mm) paths.push_back(&neon_i8mm);
  if (has_dot_product) paths.push_back(&neon_dot);
  paths.push_back(&neon);
  // Every such CPU has NEON, so only tests would run the portable path.
  if (!kChosenKernels.empty()) return paths;
#elif defined(OMFORGE_NEON32)
  constexpr unsigned long kNeonAndVfp4 = (1UL << 12) | (1UL << 16);  // HWCAP_NEON and HWCAP_VFPv4.
  if ((getauxval(AT_HWCAP) & kNeonAndVfp4) == kNeonAndVfp4) paths.push_back(&neon);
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
