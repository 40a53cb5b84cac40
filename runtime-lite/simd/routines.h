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

/// The furthest from 0 that a value may be when it is rounded to a level. With a zero point added, it fits int16.
constexpr float kMostSteps = 32000;

/// The epilogues that most layers have. Each has a faster routine, which gives the same values as the general one.
///
/// They take integer sums to uint8. The last three also, or only, take floats to floats, where the scales are 1.
enum class Shortcut : uint8_t {
  kNone,
  kScale,       ///< Linear, with no residual, a zero point of 0, and no bounds but 0 and 255: what follows a Relu.
  kRequantize,  ///< Linear, with no residual.
  kResidual,    ///< Linear, with a uint8 residual.
  kHardSwish,   ///< No residual.
  kLeakyRelu,   ///< No residual.
  kClampFloats  ///< Linear, from float to float, with no residual but a float one.
};

// See sequence_routines.h.
struct DynamicEpilogue;
struct SequenceRoutines;

/// What turns the sums of a layer into its result. The arrays are indexed by output channel.
struct Epilogue {
  /// Whether the result is just clamp(sum * scale + residual * residual_scale, lowest, highest). Otherwise it is
  /// clamp(activation(sum * scale + residual * residual_scale) * gain + shift, lowest, highest).
  bool linear = true;
  Activation activation;
  void (*unary)(const Activation&, const float* in, float* out, int64_t count) = nullptr;  ///< Routines::unary
  const float *scale = nullptr, *residual_scale = nullptr, *lowest = nullptr, *highest = nullptr;
  const float *slope = nullptr, *gain = nullptr, *shift = nullptr;
  bool quantized_residual = false, quantized_result = false;
  int32_t residual_zero = 0, result_zero = 0;

  Shortcut shortcut = Shortcut::kNone;
  bool bounded = false;  ///< Whether no input can take a value past kMostSteps, which saves a clamp.
  const uint8_t *lowest_level = nullptr, *highest_level = nullptr;  ///< `lowest` and `highest`, quantized.

  const DynamicEpilogue* dynamic = nullptr;  ///< If set, it alone finishes integer sums.
};

/// Where results go. Row r, channel c is element `first + r * stride + c` of both arrays.
struct Destination {
  void* result = nullptr;
  const void* residual = nullptr;
  int64_t first = 0, stride = 0;
};

/// What packed weights hold for one channel in one step of a product, and so what they take from a row of A.
enum class Packing : uint8_t {
  kFloat,     ///< One float.
  kQuads,     ///< Four int8, against four bytes.
  kPairs,     ///< Two int16, against two int16.
  kOctets,    ///< Eight int8, against eight bytes: for Arm's matrix instructions.
  kShuffled,  ///< Eight int8, against eight bytes: for plain NEON, in the order that kShuffles describes.
  kHalf,      ///< One FP16, against one FP16.
};

/// In Packing::kHalf, each run of this many steps is summed in FP16, in order and from zero, by fused multiply-adds.
/// The runs are added to the bias in FP32, so that a deep layer rounds no worse than a shallow one.
constexpr int64_t kHalfRun = 128;

/// In Packing::kShuffled, two steps of four channels make four vectors. In vector t, either half belongs to one step,
/// and its pair of bytes j holds pair `j ^ kShuffles[t]` of channel j. A panel is [steps / 2][t][vectors].
constexpr int kShuffles[] = {0, 1, 3, 2};

constexpr int kMaxPanelVectors = 4;

/// What is subtracted from a uint8 to make it an int8.
constexpr int32_t kSignedOffset = 128;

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

/// How a depthwise convolution stages its input for one group of channels.
///
/// The window's rows go into planes. A plane is as wide as the padded image, and each of its entries holds
/// `rows_per_entry` rows of one column and channel, so that one multiply-add covers them all. A new plane starts every
/// `pitch` input rows. Output rows whose windows start within one pitch share their planes, and differ in where their
/// weights sit in the entries. This is 3x3 at stride 1, with four rows to an entry:
///
///     input row      0   1   2   3   4   5
///     plane 0      [ a   b   c   d ]
///     output row 0   w0  w1  w2  0             phase 0
///     output row 1   0   w0  w1  w2            phase 1
///     plane 1              [ c   d   e   f ]
struct DepthwisePlanes {
  static constexpr int64_t kMostPixels = 8;  ///< That are computed together, and so may lie past the end of a row.
  int64_t pitch;
  int64_t per_window;  ///< How many planes a window reads.
  int64_t spacing;     ///< From one of those to the next, in planes.
  int64_t columns;     ///< Per plane.

  /// How many planes scratch memory holds, as a ring.
  int64_t ring() const { return (per_window - 1) * spacing + 1; }
};

/// One group of channels of a depthwise convolution, over some output rows of one image.
struct DepthwiseBand {
  const LayerGeometry* geometry;
  DepthwisePlanes planes;
  const uint8_t* image;
  int32_t input_zero;
  const uint8_t* weights;  ///< Entries, as [phase][plane of the window][column of the window][vectors][lanes].
  const int32_t* bias;     ///< Indexed by channel.
  int vectors;             ///< A power of two, from DepthwiseRoutine::least_vectors to Routines::panel_vectors.
  int64_t channel, first_row, end_row;
  uint8_t* scratch;  ///< Room for the ring of planes.
};

struct DepthwiseRoutine {
  int rows_per_entry;
  int value_bytes;  ///< Of one row's share of an entry: 4 for a float, 2 for an int16, 1 for a byte.
  int least_vectors;
  int32_t input_offset;  ///< What it subtracts from every input byte. The bias has to make up for that.
  void (*run)(const DepthwiseBand&, const Epilogue&, const Destination&);
};

constexpr int kWinogradPoints = 16;

/// One row of outputs, from the products of adjacent Winograd tiles.
struct WinogradRow {
  const float* products;  ///< [points][tiles][vectors of the panel][lanes]
  int64_t point_stride;   ///< In floats.
  int64_t pixels;
  bool lower;  ///< Whether it is the second row of its tiles.
};

/// Fewer pixels than this, summed as uint8, fit 32 bits.
constexpr int64_t kMaxQuantizedWindow = 1 << 23;

/// A rectangle of pixels. Strides count elements.
struct PixelWindow {
  const void* first;
  int64_t rows, cols, row_stride, col_stride, channels;
};

constexpr int64_t kTransposeBlock = 4;

constexpr int kFilterBits = 22;
constexpr int kFilterStep = 4;  ///< Taps that are taken together.

/// The fixed-point weights that one output pixel gives to consecutive input pixels.
struct Filter {
  int64_t first, taps;
  const int32_t* weights;  ///< Followed by zeros, up to a multiple of kFilterStep.
};

/// Writes epilogue(a * panel + bias). `bias` is indexed by channel, and is float for kFloat and kHalf.
using Multiply = void (*)(const Matrix& a, const Panel& panel, const int32_t* bias, const Epilogue&,
                          const Destination&);

/// The routines of INT8 layers. Several instruction sets differ only in these, and share all the others.
struct IntegerRoutines {
  /// Where it is kShuffled, or quads saturate, `multiply` also takes kPairs, which is exact for any weights.
  Packing packing;
  bool quads_saturate;
  /// Whether the bytes of A are int8, as Routines::to_signed leaves them, and not uint8. It does not apply to kPairs.
  bool signed_input;
  Multiply multiply;
  DepthwiseRoutine depthwise;
};

struct Routines {
  const char* name;
  const IntegerRoutines* integer;
  const SequenceRoutines* sequence;
  int lanes;          ///< Floats per vector.
  int panel_vectors;  ///< The widest panel.

  /// For Packing::kFloat.
  Multiply multiply;
  DepthwiseRoutine depthwise;
  /// For Packing::kHalf. The first is null without FP16 arithmetic. The second gives the same bits on any CPU, slowly.
  Multiply multiply_halves, imitate_halves;
  /// Transforms the 4x4 pixels of one tile. It writes whole vectors of channels, `point_stride` floats apart.
  void (*winograd_input)(const float* const* pixels, int64_t channels, float* points, int64_t point_stride);
  /// Writes epilogue(transformed products + bias), for the panel's channels.
  void (*winograd_output)(const WinogradRow&, const Panel&, const float* bias, const Epilogue&, const Destination&);

  /// Covers the kinds that have no scalar_function() in the CPU backend.
  void (*unary)(const Activation&, const float* in, float* out, int64_t count);
  /// Covers Add, Sub, Mul, Div, Min, Max and PRelu.
  void (*binary)(BinaryKind, const float* a, const float* b, float* out, int64_t count);
  /// out = (in + offset) * factor
  void (*shift_and_scale)(const float* in, float offset, float factor, float* out, int64_t count);
  void (*quantize)(const float* in, float inverse_scale, int32_t zero, uint8_t* out, int64_t count);
  void (*dequantize)(const uint8_t* in, float scale, int32_t zero, float* out, int64_t count);
  void (*widen)(const uint8_t* in, int16_t* out, int64_t count);
  /// Subtracts kSignedOffset from each byte. May work in place.
  void (*to_signed)(const uint8_t* in, uint8_t* out, int64_t count);
  /// out = table[in], with a table of 256 bytes.
  void (*look_up)(const uint8_t* table, const uint8_t* in, uint8_t* out, int64_t count);
  void (*round_to_half)(float* values, int64_t count);
  /// Gives the bits of FP16. May work in place.
  void (*to_halves)(const float* in, uint16_t* out, int64_t count);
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

  // Both require a panel from plan_panels(), and read only which channels it has.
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
