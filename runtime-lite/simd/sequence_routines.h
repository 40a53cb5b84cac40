#pragma once

#include "runtime-lite/simd/routines.h"

/// The inner loops of transformers and recurrent layers. What routines.h says of all routines holds for these too, and
/// all but dot_rows and weigh_rows give the same bits on every path.
namespace omf::simd {

/// `count` rows of `size` floats, which start `stride` floats apart.
struct Rows {
  const float* first;
  int64_t count, size, stride;

  const float* operator[](int64_t row) const { return first + row * stride; }
  Rows part(int64_t begin, int64_t length) const { return {(*this)[begin], length, size, stride}; }
};

/// In a row that has been rounded by itself, the level q stands for `lowest + q * step`.
struct RowScale {
  float lowest, step;
};

/// Integer sums that wait for their epilogue. `channels` of each row count, and they start at `channel`.
struct SumTile {
  const int32_t* sums;
  int64_t rows, stride, channel, channels;
};

/// Turns the sums of rows with a RowScale each into floats:
///
///     (sum * step + lowest * weight sum) * scale + bias + residual
///
/// The last three arrays are indexed by channel.
struct DynamicEpilogue {
  void (*finish)(const SumTile&, const DynamicEpilogue&, const Destination&);  ///< SequenceRoutines::finish
  const RowScale* rows;
  int64_t first;  ///< Destination::first of the first row.
  const float *weight_sums, *scale, *bias;
  bool applies_gelu = false;  ///< To within 0.0004, which is far less than the rounding of the products.
};

struct Powers {
  float largest, total;
};

struct SequenceRoutines {
  /// Layer normalization of one row. `gain` and `shift` may be null.
  void (*normalize)(const float* in, int64_t count, float epsilon, const float* gain, const float* shift, float* out);
  /// Writes exp(in - largest). May work in place.
  Powers (*exponentiate)(const float* in, int64_t count, float* out);
  /// Skips NaN.
  float (*largest)(const float* values, int64_t count);

  /// Rounds (in + shift) * gain to 256 levels from its lowest to its highest value. Both arrays may be null together.
  /// NaN gets the lowest level.
  RowScale (*quantize_row)(const float* in, const float* shift, const float* gain, int64_t count, uint8_t* out);
  void (*finish)(const SumTile&, const DynamicEpilogue&, const Destination&);

  /// Per row, its dot product with `query`, times `scale`.
  void (*dot_rows)(const float* query, const Rows& rows, float scale, float* out);
  /// The sum of the rows, each times its weight, and all times `scale`.
  void (*weigh_rows)(const float* weights, const Rows& rows, float scale, float* out);
  /// Adds `mask * mask_value` wherever the mask is not 0.
  void (*add_mask)(const float* mask, float mask_value, int64_t count, float* scores);

  /// Per row, the largest magnitude of `row - centre`.
  void (*row_peaks)(const Rows& rows, const float* centre, float* out);
  /// Writes (row - centre) * that row's factor, with no gap between the rows.
  void (*scale_rows)(const Rows& rows, const float* centre, const float* factors, float* out);
  /// Rounds floats from -127 to 127 into the weights of a panel of `vectors` vectors, where each column is a channel.
  /// It also gives the sum of each channel, in whole vectors. Requires kQuads, kPairs or kOctets.
  void (*pack_levels)(const Rows& levels, Packing packing, int vectors, int32_t* weights, int32_t* sums);
  /// Rounds 255 * exp(scores - largest) to levels, and gives the sum of those powers, unrounded and each times its
  /// factor. The powers are right to one part in 5,000. It writes whole vectors of levels.
  float (*quantize_powers)(const float* scores, float largest, const float* factors, int64_t count, uint8_t* out);
};

}  // namespace omf::simd
