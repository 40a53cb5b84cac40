// Resizing along one axis, and gathering by constant indices, which is how nearest neighbours are taken.

kernel void compute(KERNEL_PARAMETERS, struct ResampleArguments a) {
  const int item = get_global_id(0);
  if (item >= count) return;
  const int quads = (a.inner + kQuad - 1) / kQuad;
  const int within = item % quads * kQuad;
  const int line = item / quads;
  const int output = line % a.outputs;
  const int outer = line / a.outputs;
  global const int* first_taps = (global const int*)ADDRESS_OF(a.first_taps);
  global const int* indices = (global const int*)ADDRESS_OF(a.tap_indices);
  global const float* weights = (global const float*)ADDRESS_OF(a.tap_weights);

  float4 sum = 0;
  for (int tap = first_taps[output]; tap < first_taps[output + 1]; ++tap) {
    const int source = (outer * a.inputs + indices[tap]) * a.inner + within;
    sum += weights[tap] * load_quad(ADDRESS_OF(a.input), a.input, source);
  }
  store_lanes(arena, a.result, line * a.inner + within, min((int)kQuad, a.inner - within), sum);
}
