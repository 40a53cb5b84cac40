#pragma once

#include <cstdint>
#include <vector>

namespace omf {

/// The power spectrum of real samples, by a mixed-radix Stockham FFT. Any length works, as Whisper's 400 needs, and
/// those with small prime factors are quick. Only the constructor allocates.
class PowerSpectrum {
 public:
  explicit PowerSpectrum(int64_t size);

  /// Takes `count` samples, which are followed by zeros up to the size, and writes size / 2 + 1 values.
  void compute(const float* samples, int64_t count, float* power);

 private:
  /// Complex numbers.
  struct Values {
    std::vector<float> real, imaginary;
    explicit Values(int64_t size) : real(size), imaginary(size) {}
  };

  /// One pass of the transform, which combines `radix` transforms of length `done` into one, many times over.
  void combine(int64_t radix, int64_t done, const Values& from, Values& to) const;

  int64_t size_;
  Values roots_;  ///< exp(-2 pi i n / size)
  Values first_, second_;
};

}  // namespace omf
