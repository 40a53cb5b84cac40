// ACTIVATION(COMBINATION(x, y)) along a walk with any strides. That is all arithmetic with broadcasting, and every kind
// of copy: transposes, slices, padding and concatenation.

kernel void compute(KERNEL_PARAMETERS, struct ElementwiseArguments a) {
  int rest = get_global_id(0);
  if (rest >= count) return;
  const int last = kWalkAxes - 1;
  const int quads = (a.sizes[last] + kQuad - 1) / kQuad;
  const int along = rest % quads * kQuad;
  const int lanes = min((int)kQuad, a.sizes[last] - along);
  rest /= quads;

#define STRIDES(axis) (int3)(a.in_a.strides[axis], a.in_b.strides[axis], a.in_result.strides[axis])
  int3 at = (int3)(a.in_a.first, a.in_b.first, a.in_result.first) + along * STRIDES(last);
#pragma unroll
  for (int axis = last - 1; axis >= 0; --axis) {
    if (a.sizes[axis] == 1) continue;
    at += rest % a.sizes[axis] * STRIDES(axis);
    rest /= a.sizes[axis];
  }

  float4 x = load_strided(ADDRESS_OF(a.a), a.a, at.x, a.in_a.strides[last], lanes);
#ifdef COMBINATION
  const float4 y = load_strided(ADDRESS_OF(a.b), a.b, at.y, a.in_b.strides[last], lanes);
  x = COMBINATION;
#endif
  const float4 alpha = a.alpha;
  const float beta = a.beta;
  store_strided(arena, a.result, at.z, a.in_result.strides[last], lanes, ACTIVATION);
}
