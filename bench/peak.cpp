// Prints one x86 core's peak in billions of multiply-accumulates per second, from loops that never leave the registers.
// Build it with -march=native.

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <tuple>

namespace {

#if defined(__AVX512VNNI__)
using Floats = __m512;
using Ints = __m512i;
Ints accumulate(Ints sums, Ints a, Ints b) { return _mm512_dpbusd_epi32(sums, a, b); }
#elif defined(__AVX512BW__)
using Floats = __m512;
using Ints = __m512i;
Ints accumulate(Ints sums, Ints a, Ints b) {
  return _mm512_add_epi32(sums, _mm512_madd_epi16(_mm512_maddubs_epi16(a, b), b));
}
#elif defined(__AVX2__)
using Floats = __m256;
using Ints = __m256i;
Ints accumulate(Ints sums, Ints a, Ints b) {
  return _mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_maddubs_epi16(a, b), b));
}
#else
using Floats = __m128;
using Ints = __m128i;
Ints accumulate(Ints sums, Ints a, Ints b) { return _mm_add_epi32(sums, _mm_madd_epi16(a, b)); }
#endif

Floats accumulate(Floats sums, Floats a, Floats b) { return sums + a * b; }

/// Keeps the compiler from working anything out.
template <class Vector>
Vector opaque(Vector value) {
  asm volatile("" : "+v"(value));
  return value;
}

/// Each of `sums` is a chain of its own.
template <class Vector, class... Vectors>
[[gnu::noinline]] void run_chains(int steps, Vector a, Vectors... sums) {
  for (int step = 0; step < steps; ++step) ((sums = opaque(accumulate(sums, sums, a))), ...);
}

template <class Vector>
double billions_per_second(int products_per_step) {
  constexpr int kChains = 12;  // Enough to hide the latency of each instruction.
  constexpr int kSteps = 2'000'000;
  const Vector zero{};
  double best = 0;
  for (int attempt = 0; attempt < 30; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    std::apply([&](auto... sums) { run_chains(kSteps, opaque(zero), (static_cast<void>(sums), opaque(zero))...); },
               std::array<int, kChains>{});
    const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
    best = std::max(best, double{kChains} * kSteps * products_per_step / elapsed.count());
  }
  return best;
}

}  // namespace

int main() {
  std::printf("{\"float\": %.1f, \"int8\": %.1f}\n", billions_per_second<Floats>(sizeof(Floats) / sizeof(float)),
              billions_per_second<Ints>(sizeof(Ints)));
}
