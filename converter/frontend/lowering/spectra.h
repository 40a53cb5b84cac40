#pragma once

#include "converter/frontend/lowering/import_builder.h"

// Fourier transforms as products with a constant matrix. That takes n^2 steps for the n log n of a fast transform, but
// runs on the layers' kernels and on an NPU, which pays at the frame lengths of speech.
//
// A signal's last axis holds its real part and, if it has length 2, its imaginary part.

namespace omf {

struct FourierTransform {
  int64_t length;  ///< Of the signal, which is cut or padded with zeros to fit.
  bool inverse = false;
  bool one_sided = false;  ///< The spectrum has only the bins up to length / 2, and the signal is real.
};

ValueId lower_fourier_transform(ImportBuilder& b, ValueId x, int64_t axis, const FourierTransform& transform);

/// From [batch, samples, parts] to [batch, frames, bins, 2]. `window` is optional.
ValueId lower_short_time_transform(ImportBuilder& b, ValueId signal, ValueId window, int64_t step,
                                   const FourierTransform& transform);

/// The window whose element i is the sum of weights[k] * cos(2 pi k i / period).
Tensor cosine_window(int64_t size, int64_t period, const std::vector<double>& weights);

struct MelBands {
  int64_t count, transform_length, sample_rate;
  double lowest_hertz, highest_hertz;
};

/// [bins of the spectrum, bands]: triangles whose corners are whole bins.
Tensor mel_weights(const MelBands& bands);

}  // namespace omf
