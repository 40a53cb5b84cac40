#include "converter/frontend/lowering/spectra.h"

#include <cmath>
#include <numbers>

#include "converter/frontend/lowering/channels_first.h"
#include "converter/frontend/lowering/layers.h"
#include "converter/frontend/lowering/term.h"
#include "format/limits.h"

namespace omf {
namespace {

/// The matrix of a real signal's one-sided transform then takes 64 MB.
constexpr int64_t kLongestTransform = 4096;
constexpr double kFullTurn = 2 * std::numbers::pi;

int64_t one_sided_bins(int64_t length) { return length / 2 + 1; }

/// [outputs, their parts, inputs, their parts]
Tensor fourier_matrix(const FourierTransform& transform, int64_t inputs, int64_t input_parts) {
  const int64_t length = transform.length;
  if (length < 1 || length > kLongestTransform) {
    unsupported("a transform must have 1 to ", kLongestTransform, " points; compute this one on the host");
  }
  require(input_parts == 1 || input_parts == 2, "the last axis must have length 1 (real) or 2 (complex)");
  const bool gives_real = transform.inverse && transform.one_sided;
  const int64_t outputs = transform.one_sided && !transform.inverse ? one_sided_bins(length) : length;
  const int64_t output_parts = gives_real ? 1 : 2;
  std::vector<float> matrix;
  for (int64_t row = 0; row < outputs * output_parts; ++row) {
    for (int64_t input = 0; input < inputs; ++input) {
      const double turns = static_cast<double>(row / output_parts * input % length) / static_cast<double>(length);
      const double angle = (transform.inverse ? kFullTurn : -kFullTurn) * turns;
      // Of a one-sided spectrum, all bins but the two at its ends also stand for their mirror images.
      const double copies = gives_real && input != 0 && 2 * input != length ? 2 : 1;
      const double gain = transform.inverse ? copies / static_cast<double>(length) : 1;
      const auto cosine = static_cast<float>(gain * std::cos(angle));
      const auto sine = static_cast<float>(gain * std::sin(angle));
      const bool is_real_part = row % output_parts == 0;
      matrix.push_back(is_real_part ? cosine : sine);
      if (input_parts == 2) matrix.push_back(is_real_part ? -sine : cosine);
    }
  }
  return Tensor::of_floats({outputs, output_parts, inputs, input_parts}, matrix);
}

}  // namespace

ValueId lower_fourier_transform(ImportBuilder& b, ValueId x, int64_t axis, const FourierTransform& transform) {
  const int64_t rank = b.rank(x);
  require(axis < rank - 1, "the last axis holds the real and imaginary parts, and cannot be transformed");
  const int64_t used = transform.inverse && transform.one_sided ? one_sided_bins(transform.length) : transform.length;
  const int64_t inputs = std::min(b.shape(x)[axis], used);
  const int64_t parts = b.shape(x).back();
  const Tensor matrix = fourier_matrix(transform, inputs, parts);

  Shape order = iota(rank);
  std::swap(order[axis], order[rank - 2]);
  const Term lines = Term(b, x).slice(axis, 0, inputs).transpose(order);
  Shape shape = lines.shape();
  const Term rows = lines.reshape({product(shape, 0, rank - 2), inputs * parts});
  const Term weights = Term(b, b.constant(matrix)).reshape({product(matrix.shape(), 0, 2), inputs * parts});
  std::copy_n(matrix.shape().begin(), 2, shape.end() - 2);
  return Term(b, lower_matmul(b, rows.id(), weights.transpose({1, 0}).id())).reshape(shape).transpose(order).id();
}

ValueId lower_short_time_transform(ImportBuilder& b, ValueId signal, ValueId window, int64_t step,
                                   const FourierTransform& transform) {
  check_rank(b.type(signal), 3);
  const Shape& in = b.shape(signal);
  const int64_t length = transform.length;
  require(step >= 1 && step <= limits::kWindowExtent, "the step between frames is out of range");
  const Term matrix(b, b.constant(fourier_matrix(transform, length, in[2])));
  const int64_t bins = matrix.shape()[0];
  Term weights = matrix.reshape({2 * bins, 1, length, in[2]});
  if (window != kAbsent) weights = weights * Term(b, window).reshape({length, 1});

  // Framing and transforming at once is a convolution with a stride.
  const ChannelsFirstConvolution convolution{
      .input = b.transpose(signal, {0, 2, 1}),
      .weights = weights.reshape({2 * bins, length, in[2]}).transpose({0, 2, 1}).id(),
      .windows = {{.size = length, .stride = step}}};
  const Term spectra = Term(b, lower_channels_first_convolution(b, convolution)).transpose({0, 2, 1});
  return spectra.reshape({in[0], spectra.shape()[1], bins, 2}).id();
}

Tensor cosine_window(int64_t size, int64_t period, const std::vector<double>& weights) {
  require(size >= 0 && size <= limits::kWindowExtent, "the size is out of range");
  std::vector<float> window;
  for (int64_t index = 0; index < size; ++index) {
    const double angle = kFullTurn * static_cast<double>(index) / static_cast<double>(period);
    double sum = 0;
    for (size_t k = 0; k < weights.size(); ++k) sum += weights[k] * std::cos(static_cast<double>(k) * angle);
    window.push_back(static_cast<float>(sum));
  }
  return Tensor::of_floats({size}, window);
}

Tensor mel_weights(const MelBands& bands) {
  require(bands.count >= 1 && bands.count <= kLongestTransform && bands.transform_length >= 1 &&
              bands.transform_length <= kLongestTransform && bands.sample_rate >= 1,
          "the number of bands, the transform's length or the sample rate is out of range");
  const auto rate = static_cast<double>(bands.sample_rate);
  require(0 <= bands.lowest_hertz && bands.lowest_hertz <= bands.highest_hertz && bands.highest_hertz <= rate / 2,
          "the bands must lie between 0 and half the sample rate");
  // Pitch in mels is proportional to log(1 + hertz / 700).
  constexpr double kCornerHertz = 700;
  const double lowest = std::log1p(bands.lowest_hertz / kCornerHertz);
  const double step = (std::log1p(bands.highest_hertz / kCornerHertz) - lowest) / static_cast<double>(bands.count + 2);
  const int64_t bins = one_sided_bins(bands.transform_length);
  const auto corner = [&](int64_t index) {
    const double hertz = kCornerHertz * std::expm1(lowest + step * static_cast<double>(index));
    return std::min(static_cast<int64_t>(static_cast<double>(bands.transform_length + 1) * hertz / rate), bins - 1);
  };
  std::vector<float> weights(bins * bands.count);
  for (int64_t band = 0; band < bands.count; ++band) {
    const int64_t peak = corner(band + 1);
    for (int64_t bin = corner(band); bin <= corner(band + 2); ++bin) {
      const int64_t foot = corner(bin < peak ? band : band + 2);
      weights[bin * bands.count + band] =
          bin == peak ? 1 : static_cast<float>(bin - foot) / static_cast<float>(peak - foot);
    }
  }
  return Tensor::of_floats({bins, bands.count}, weights);
}

}  // namespace omf
