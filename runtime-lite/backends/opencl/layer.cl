// Convolutions of every kind, and fully connected layers, with all that is fused behind them.
//
// It is built with INPUT_STORAGE, WEIGHT_STORAGE, IS_DEPTHWISE, IS_TRANSPOSED and ACTIVATION defined, so that the inner
// loop has no choice to make. Adjacent work-items take adjacent channels: they read the same inputs, and adjacent
// weights.

// The input row or column that a tap brings to an output's, or -1.
int source_of(struct WindowAxis axis, int output, int tap) {
#if IS_TRANSPOSED
  const int reached = output + axis.pad - tap * axis.dilation;
  const int source = reached % axis.stride == 0 ? reached / axis.stride : -1;
#else
  const int source = output * axis.stride + tap * axis.dilation - axis.pad;
#endif
  return source >= 0 && source < axis.inputs ? source : -1;
}

// Where the channels that a tap brings to an output pixel start, or -1 in the padding.
int source_pixel(struct LayerArguments a, int3 output, int tap_row, int tap_col) {
  const int row = source_of(a.rows, output.y, tap_row);
  const int col = source_of(a.cols, output.x, tap_col);
  return row < 0 || col < 0 ? -1 : ((output.z * a.rows.inputs + row) * a.cols.inputs + col) * a.in_channels;
}

#define INPUT_AT(source, channel) \
  ((source) < 0 ? (float4)0 : load_quad_as(INPUT_STORAGE, input, a.input, (source) + (channel)))
#define WEIGHTS_AT(row) load_quad_as(WEIGHT_STORAGE, weights, a.weights, ((row) * a.quads + quad) * kQuad)
#define FOR_EACH_PIXEL _Pragma("unroll") for (int p = 0; p < kTilePixels; ++p)

kernel void compute(KERNEL_PARAMETERS, struct LayerArguments a) {
  const int item = get_global_id(0);
  if (item >= count) return;
  const int quad = item % a.quads;
  const int first_pixel = item / a.quads * kTilePixels;
  const int group = quad / a.group_quads;
  const int within_group = quad % a.group_quads * kQuad;
  global const uchar* input = ADDRESS_OF(a.input);
  global const uchar* weights = ADDRESS_OF(a.weights);

  int3 outputs[kTilePixels];  // Column, row and picture.
  float4 sums[kTilePixels];
  FOR_EACH_PIXEL {
    const int pixel = min(first_pixel + p, a.pixels - 1);
    const int line = pixel / a.cols.outputs;
    outputs[p] = (int3)(pixel % a.cols.outputs, line % a.rows.outputs, line / a.rows.outputs);
    sums[p] = 0;
  }

  for (int tap = 0; tap < a.rows.size * a.cols.size; ++tap) {
    int sources[kTilePixels];
    FOR_EACH_PIXEL sources[p] = source_pixel(a, outputs[p], tap / a.cols.size, tap % a.cols.size);
#if IS_DEPTHWISE
    const float4 w = WEIGHTS_AT(tap);
    FOR_EACH_PIXEL sums[p] += INPUT_AT(sources[p], within_group) * w;
#else
    const int first_input = group * a.group_inputs;
    const int first_row = tap * a.group_inputs;
    int channel = 0;
    for (; channel + kQuad <= a.group_inputs; channel += kQuad) {
      const int row = first_row + channel;
      const float4 w0 = WEIGHTS_AT(row), w1 = WEIGHTS_AT(row + 1), w2 = WEIGHTS_AT(row + 2), w3 = WEIGHTS_AT(row + 3);
      FOR_EACH_PIXEL {
        const float4 x = INPUT_AT(sources[p], first_input + channel);
        sums[p] += x.x * w0 + x.y * w1 + x.z * w2 + x.w * w3;
      }
    }
    for (; channel < a.group_inputs; ++channel) {
      const float4 w = WEIGHTS_AT(first_row + channel);
      FOR_EACH_PIXEL sums[p] += INPUT_AT(sources[p], first_input + channel).x * w;
    }
#endif
  }

  global const float4* column = (global const float4*)ADDRESS_OF(a.table) + quad;
  const float4 alpha = column[kAlphaRow * a.quads];
  const float beta = a.beta;
  FOR_EACH_PIXEL {
    if (first_pixel + p >= a.pixels) continue;
    const int index = (first_pixel + p) * a.out_channels + group * a.group_outputs + within_group;
    float4 x = sums[p] * column[kScaleRow * a.quads] + column[kBiasRow * a.quads];
    if (a.has_residual) x += load_quad(ADDRESS_OF(a.residual), a.residual, index);
    x = (ACTIVATION) * column[kGainRow * a.quads] + column[kShiftRow * a.quads];
    store_lanes(arena, a.result, index, min((int)kQuad, a.group_outputs - within_group), x);
  }
}
