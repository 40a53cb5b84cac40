// Prints one x86 core's peak in billions of multiply-accumulates per second, from loops that never leave the registers.
// Build it with -march=native.

#include <immintrin.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

namespace {

#if defined(__AVX512VNNI__)
using Floats = __m512;
using Ints = __m512i;
Ints dot(Ints sums, Ints a, Ints b) { return _mm512_dpbusd_epi32(sums, a, b); }
#elif defined(__AVX512BW__)
using Floats = __m512;
using Ints = __m512i;
Ints dot(Ints sums, Ints a, Ints b) { return _mm512_add_epi32(sums, _mm512_madd_epi16(_mm512_maddubs_epi16(a, b), b)); }
#elif defined(__AVX2__)
using Floats = __m256;
using Ints = __m256i;
Ints dot(Ints sums, Ints a, Ints b) { return _mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_maddubs_epi16(a, b), b)); }
#else
using Floats = __m128;
using Ints = __m128i;
Ints dot(Ints sums, Ints a, Ints b) { return _mm_add_epi32(sums, _mm_madd_epi16(a, b)); }
#endif

template <class Vector, class Accumulate>
double billions_per_second(int products_per_step, Accumulate accumulate) {
  constexpr int kChains = 12;  // Enough to hide the latency of each instruction.
  constexpr int kSteps = 2'000'000;
  double best = 0;
  for (int attempt = 0; attempt < 30; ++attempt) {
    Vector sums[kChains] = {};
    Vector a{};
    Vector b{};
    const auto start = std::chrono::steady_clock::now();
    for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
      for (Vector& sum : sums) {
        asm volatile("" : "+v"(a), "+v"(b), "+v"(sum));  // Keeps the compiler from working anything out.
        sum = accumulate(sum, a, b);
      }
    }
    const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
    best = std::max(best, double{kChains} * kSteps * products_per_step / elapsed.count());
  }
  return best;
}

}  // namespace

int main() {
  const double in_float = billions_per_second<Floats>(sizeof(Floats) / sizeof(float),
                                                      [](Floats sum, Floats a, Floats b) { return sum + a * b; });
  const double in_int8 =
      billions_per_second<Ints>(sizeof(Ints), [](Ints sum, Ints a, Ints b) { return dot(sum, a, b); });
  std::printf("{\"float\": %.1f, \"int8\": %.1f}\n", in_float, in_int8);
}
