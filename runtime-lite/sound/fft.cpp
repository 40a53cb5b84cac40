#include "runtime-lite/sound/fft.h"

#include <algorithm>
#include <cmath>

namespace omf {
namespace {

int64_t smallest_factor(int64_t number) {
  int64_t factor = 2;
  while (number % factor != 0) ++factor;
  return factor;
}

}  // namespace

PowerSpectrum::PowerSpectrum(int64_t size) : size_(size), roots_(size), first_(size), second_(size) {
  for (int64_t index = 0; index < size; ++index) {
    const double angle = -2 * M_PI * static_cast<double>(index) / static_cast<double>(size);
    roots_.real[index] = static_cast<float>(std::cos(angle));
    roots_.imaginary[index] = static_cast<float>(std::sin(angle));
  }
}

// The values are [frequency][subsequence], where a subsequence takes every n-th sample. Each pass has `radix` times as
// many frequencies as the last, and as many times fewer subsequences.
void PowerSpectrum::combine(int64_t radix, int64_t done, const Values& from, Values& to) const {
  const int64_t length = done * radix;
  const int64_t subsequences = size_ / length;
  for (int64_t frequency = 0, within = 0; frequency < length; ++frequency, ++within) {
    if (within == done) within = 0;  // A shorter transform repeats.
    const float* real = from.real.data() + within * radix * subsequences;
    const float* imaginary = from.imaginary.data() + within * radix * subsequences;
    for (int64_t index = 0; index < subsequences; ++index) {
      float sum_real = real[index];
      float sum_imaginary = imaginary[index];
      for (int64_t part = 1, root = 0; part < radix; ++part) {
        root += frequency * subsequences;
        if (root >= size_) root -= size_;
        const int64_t at = part * subsequences + index;
        sum_real += real[at] * roots_.real[root] - imaginary[at] * roots_.imaginary[root];
        sum_imaginary += real[at] * roots_.imaginary[root] + imaginary[at] * roots_.real[root];
      }
      to.real[frequency * subsequences + index] = sum_real;
      to.imaginary[frequency * subsequences + index] = sum_imaginary;
    }
  }
}

void PowerSpectrum::compute(const float* samples, int64_t count, float* power) {
  Values* from = &first_;
  Values* to = &second_;
  std::fill(std::copy_n(samples, count, from->real.begin()), from->real.end(), 0.0F);
  std::fill(from->imaginary.begin(), from->imaginary.end(), 0.0F);
  for (int64_t done = 1; done < size_;) {
    const int64_t radix = smallest_factor(size_ / done);
    combine(radix, done, *from, *to);
    std::swap(from, to);
    done *= radix;
  }
  for (int64_t bin = 0; bin <= size_ / 2; ++bin)
    power[bin] = from->real[bin] * from->real[bin] + from->imaginary[bin] * from->imaginary[bin];
}

}  // namespace omf
