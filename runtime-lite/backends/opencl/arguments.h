// What the kernels are given. This file is compiled as C++ and as OpenCL C, so it has only 32-bit numbers.

#ifndef OMFORGE_OPENCL_ARGUMENTS_H
#define OMFORGE_OPENCL_ARGUMENTS_H

#ifdef __cplusplus
namespace omf::opencl {
#endif

enum { kStoredFloat, kStoredHalf, kStoredUint8, kStoredInt8 };

enum {
  kQuad = 4,        // A work-item computes this many adjacent values at once, as a float4.
  kTilePixels = 4,  // In a layer it does so for this many pixels, which share each weight that it loads.
  kWalkAxes = 6,
};

// Where a tensor lies on the device, and how.
struct Place {
  int is_constant;  // Then it is among the constants, and not in the session's arena.
  int offset;       // In bytes.
  int storage;
  float scale, zero;  // For kStoredUint8.
};

// A sliding window along one axis.
struct WindowAxis {
  int inputs, outputs;
  int size, stride, dilation, pad;
};

// The rows of a layer's table, which has one column for each output channel.
enum { kScaleRow, kBiasRow, kAlphaRow, kGainRow, kShiftRow, kLayerRows };

// Each group's output channels are filled up to whole quads. The weights are [tap][input of the group][output].
struct LayerArguments {
  struct Place input, weights, table, residual, result;
  struct WindowAxis rows, cols;
  int pixels, in_channels, out_channels;
  int group_inputs, group_outputs, group_quads, quads;
  int has_residual;
  float beta;
};

// How a walk over some shape steps through a tensor, in elements.
struct Stepping {
  int first;
  int strides[kWalkAxes];
};

struct ElementwiseArguments {
  struct Place a, b, result;
  struct Stepping in_a, in_b, in_result;
  int sizes[kWalkAxes];
  float alpha, beta;
};

enum { kPoolMax, kPoolMean, kPoolSum };

struct PoolArguments {
  struct Place input, result;
  struct WindowAxis rows, cols;
  int channels, kind;
};

// Each index of one axis of the result is a weighted sum of indices of the input. Those of index i are taps
// first_taps[i] to first_taps[i + 1].
struct ResampleArguments {
  struct Place input, result;
  struct Place first_taps, tap_indices, tap_weights;
  int inputs, outputs, inner;
};

#ifdef __cplusplus
}  // namespace omf::opencl
#endif

#endif
