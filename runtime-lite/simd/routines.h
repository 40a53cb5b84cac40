#pragma once

#include <cstdint>
#include <vector>

#include "format/ops/elementwise.h"
#include "format/ops/layers.h"

/// The inner loops of the kernels, compiled once per instruction set.
///
/// Every routine may read up to kSlackBytes past its inputs and writes exactly its outputs. Integer sums are exact, and
/// the float arithmetic that follows them is never fused, so INT8 layers give the same bytes on every path.
namespace omf::simd {

/// What turns the sums of a layer into its result. The arrays are indexed by output channel.
struct Epilogue {
  /// Whether the result is just clamp(sum * scale + residual * residual_scale, lowest, highest). Otherwise it is
  /// clamp(activation(sum * scale + residual * residual_scale) * gain + shift, lowest, highest).
  bool linear = true;
  Activation activation;
  const float *scale = nullptr, *residual_scale = nullptr, *lowest = nullptr, *highest = nullptr;
  const float *slope = nullptr, *gain = nullptr, *shift = nullptr;
  bool quantized_residual = false, quantized_result = false;
  int32_t residual_zero = 0, result_zero = 0;
};

/// Where results go. Row r, channel c is element `first + r * stride + c` of both arrays.
struct Destination {
  void* result = nullptr;
  const void* residual = nullptr;
  int64_t first = 0, stride = 0;
};

/// What one 32-bit lane of packed weights holds, and so what four bytes of a row of A are.
enum class Packing : uint8_t {
  kFloat,  ///< One float.
  kQuads,  ///< Four int8, against four uint8.
  kPairs,  ///< Two int16, against two int16.
};

constexpr int kMaxPanelVectors = 4;

/// The weights of up to `vectors * lanes` adjacent output channels, as [steps][vectors][lanes].
struct Panel {
  Packing packing = Packing::kFloat;
  const int32_t* weights = nullptr;
  int64_t steps = 0;
  int vectors = 0, channels = 0;
  int64_t first_channel = 0;

  /// Where quads saturate, a pair of weights that could reach 16 bits has one of the two moved into a correction: an
  /// extra step in which each lane picks its own quad from one vector's worth of the row.
  const int32_t* corrections = nullptr;          ///< Per correction, a vector of picks and a vector of weights.
  const int32_t* correction_steps = nullptr;     ///< Per correction, the step at which its vector of the row starts.
  int correction_counts[kMaxPanelVectors] = {};  ///< Per vector of the panel.
};

/// Weights in Storage::kPacked, with the measures of their PackedLayout.
struct GroupedWeights {
  const uint8_t* data;
  int64_t depth, bits, group, block_bytes, strip_bytes;
};

struct Matrix {
  const uint8_t* data;
  int64_t rows, row_bytes;
};

/// One vector of channels of a depthwise convolution, over some output rows of one image.
struct DepthwiseBand {
  const LayerGeometry* geometry;
  const uint8_t* image;
  int32_t input_zero;
  const int32_t* weights;  ///< [rows.size][steps per row][lanes]: a step is one float or two int16.
  const int32_t* bias;     ///< Indexed by channel.
  int64_t channel, first_row, end_row;
  uint8_t* scratch;  ///< DepthwiseRows::scratch_bytes
};

/// The ring of padded input rows that the depthwise routines keep in scratch memory.
struct DepthwiseRows {
  static constexpr int64_t kPixels = 8;          ///< The most output pixels computed together.
  static constexpr int64_t kWaitingPixels = 64;  ///< The 3x3 routine gathers this many sums, and up to two rows more.
  int64_t steps;                                 ///< Per row of the window.
  int64_t spacing;                               ///< Input pixels from one entry to the next.
  int64_t entries;                               ///< Vectors per row.
  int64_t ring;                                  ///< Rows.
  int64_t ring_offset;  ///< Bytes before the ring, which hold one offset per step of the window.
  int64_t scratch_bytes;
};

DepthwiseRows depthwise_rows(const LayerGeometry& geometry, bool integer, int64_t lanes);

/// Fewer pixels than this, summed as uint8, fit 32 bits.
constexpr int64_t kMaxQuantizedWindow = 1 << 23;

/// A rectangle of pixels. Strides count elements.
struct PixelWindow {
  const void* first;
  int64_t rows, cols, row_stride, col_stride, channels;
};

constexpr int64_t kTransposeBlock = 4;

constexpr int kFilterBits = 22;

/// The fixed-point weights that one output pixel gives to consecutive input pixels.
struct Filter {
  int64_t first, taps;
  const int32_t* weights;
};

struct Routines {
  const char* name;
  int lanes;          ///< Floats per vector.
  int panel_vectors;  ///< The widest panel.
  bool quads_saturate;
  int32_t quad_offset;  ///< What the product of quads subtracts from every input byte.

  /// Writes epilogue(a * panel + bias). `bias` is indexed by channel, and is float for Packing::kFloat.
  void (*multiply)(const Matrix& a, const Panel& panel, const int32_t* bias, const Epilogue&, const Destination&);
  void (*depthwise_float)(const DepthwiseBand&, const DepthwiseRows&, const Epilogue&, const Destination&);
  void (*depthwise_integer)(const DepthwiseBand&, const DepthwiseRows&, const Epilogue&, const Destination&);

  /// INT8 at stride 1 or 2, without dilation. Its weights are a quad per column of the window. Null on most paths.
  void (*depthwise3x3)(const DepthwiseBand&, const DepthwiseRows&, const Epilogue&, const Destination&);
  /// Covers the kinds that have no scalar_function() in the CPU backend.
  void (*unary)(const Activation&, const float* in, float* out, int64_t count);
  /// Covers Add, Sub, Mul, Div, Min, Max and PRelu.
  void (*binary)(BinaryKind, const float* a, const float* b, float* out, int64_t count);
  /// out = (in + offset) * factor
  void (*shift_and_scale)(const float* in, float offset, float factor, float* out, int64_t count);
  void (*quantize)(const float* in, float inverse_scale, int32_t zero, uint8_t* out, int64_t count);
  void (*dequantize)(const uint8_t* in, float scale, int32_t zero, float* out, int64_t count);
  void (*widen)(const uint8_t* in, int16_t* out, int64_t count);
  void (*round_to_half)(float* values, int64_t count);
  /// Three planes of `count` elements, of 1 or 4 bytes, become `count` pixels.
  void (*interleave3)(const uint8_t* planes, int64_t element_bytes, uint8_t* pixels, int64_t count);
  /// A [cols, rows] matrix becomes [rows, cols]. Both are at least kTransposeBlock.
  void (*transpose32)(const uint32_t* from, int64_t rows, int64_t cols, uint32_t* to);

  float (*sum)(const float* values, int64_t count);
  float (*dot)(const float* a, const float* b, int64_t count);
  float (*max)(const float* values, int64_t count);
  /// Per channel, over a window.
  void (*window_sum)(const PixelWindow&, bool quantized, float* out);
  void (*window_max)(const PixelWindow&, bool quantized, void* out);
  /// Folds `rows` rows of `channels` values into per-channel extremes, sums and sums of squares.
  void (*moments)(const float* values, int64_t rows, int64_t channels, float* lowest, float* highest, float* sums,
                  float* squares);

  /// Gives four bytes for each filter, whatever the size of an input pixel.
  void (*filter_across)(const uint8_t* row, int64_t pixel_bytes, const Filter* filters, int64_t count, uint8_t* out);
  /// `rows` starts at the filter's first.
  void (*filter_down)(const uint8_t* rows, int64_t row_bytes, const Filter& filter, uint8_t* out);
  /// Unlike the others, it may also write up to kSlackBytes too many.
  void (*yuv_to_rgbx)(const uint8_t* luma, const uint8_t* chroma, int64_t pairs, bool v_first, bool video_range,
                      uint8_t* out);

  // Both require a panel that starts at a multiple of `lanes`. They read only which channels it has.
  /// Writes the panel's weights in Packing::kFloat, with the very values of Tensor::decoded().
  void (*widen_grouped)(const GroupedWeights&, const Panel& panel, float* out);
  /// As `multiply`, for one row of floats, without widening the weights in memory.
  void (*multiply_grouped)(const float* row, const GroupedWeights&, const Panel& panel, const int32_t* bias,
                           const Epilogue&, const Destination&);
};

/// The paths that this CPU can run, fastest first.
const std::vector<const Routines*>& available();
/// The fastest path, or the one that the environment variable OMFORGE_SIMD names.
const Routines& preferred();

}  // namespace omf::simd
