// Pooling, and with a window as long as an axis, reductions.

kernel void compute(KERNEL_PARAMETERS, struct PoolArguments a) {
  const int item = get_global_id(0);
  if (item >= count) return;
  const int quads = (a.channels + kQuad - 1) / kQuad;
  const int channel = item % quads * kQuad;
  const int pixel = item / quads;
  const int line = pixel / a.cols.outputs;
  const int picture = line / a.rows.outputs;

  float4 total = a.kind == kPoolMax ? -INFINITY : 0.0f;
  int taps = 0;
  for (int tap_row = 0; tap_row < a.rows.size; ++tap_row) {
    const int row = line % a.rows.outputs * a.rows.stride + tap_row * a.rows.dilation - a.rows.pad;
    for (int tap_col = 0; tap_col < a.cols.size; ++tap_col) {
      const int col = pixel % a.cols.outputs * a.cols.stride + tap_col * a.cols.dilation - a.cols.pad;
      if (row < 0 || row >= a.rows.inputs || col < 0 || col >= a.cols.inputs) continue;
      const int source = (picture * a.rows.inputs + row) * a.cols.inputs + col;
      const float4 x = load_quad(ADDRESS_OF(a.input), a.input, source * a.channels + channel);
      total = a.kind == kPoolMax ? fmax(total, x) : total + x;
      ++taps;
    }
  }
  if (a.kind == kPoolMean) total /= (float)max(taps, 1);
  store_lanes(arena, a.result, pixel * a.channels + channel, min((int)kQuad, a.channels - channel), total);
}
