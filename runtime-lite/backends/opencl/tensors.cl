// Loads and stores for all kernels. They compute in FP32, however a tensor is stored.

// Every kernel has these parameters and then its own arguments. Work-items from `count` on only fill up the last group.
#define KERNEL_PARAMETERS global uchar *arena, global const uchar *constants, int count
#define ADDRESS_OF(place) (((place).is_constant ? constants : arena) + (place).offset)

// It may read up to three values past a tensor's end. Both buffers have room for that.
float4 load_quad_as(int storage, global const uchar* data, struct Place place, int index) {
  if (storage == kStoredFloat) return vload4(0, (global const float*)data + index);
  if (storage == kStoredHalf) return vload_half4(0, (global const half*)data + index);
  if (storage == kStoredInt8) return convert_float4(vload4(0, (global const char*)data + index));
  return (convert_float4(vload4(0, data + index)) - place.zero) * place.scale;
}

float4 load_quad(global const uchar* data, struct Place place, int index) {
  return load_quad_as(place.storage, data, place, index);
}

// The first `lanes` of four values that are `stride` apart.
float4 load_strided(global const uchar* data, struct Place place, int index, int stride, int lanes) {
  const float4 adjacent = load_quad(data, place, index);
  if (stride == 1) return adjacent;
  if (stride == 0) return adjacent.xxxx;
  const int4 at = index + stride * min((int4)(0, 1, 2, 3), lanes - 1);
  return (float4)(adjacent.x, load_quad(data, place, at.y).x, load_quad(data, place, at.z).x,
                  load_quad(data, place, at.w).x);
}

void store_strided(global uchar* arena, struct Place place, int index, int stride, int lanes, float4 values) {
  global uchar* data = arena + place.offset;
  if (place.storage == kStoredUint8) values = rint(values / place.scale) + place.zero;
  if (stride == 1 && lanes == kQuad) {
    if (place.storage == kStoredFloat) vstore4(values, 0, (global float*)data + index);
    if (place.storage == kStoredHalf) vstore_half4(values, 0, (global half*)data + index);
    if (place.storage == kStoredUint8) vstore4(convert_uchar4_sat(values), 0, data + index);
    return;
  }
  for (int lane = 0; lane < lanes; ++lane, index += stride, values = values.yzwx) {
    if (place.storage == kStoredFloat) ((global float*)data)[index] = values.x;
    if (place.storage == kStoredHalf) vstore_half(values.x, index, (global half*)data);
    if (place.storage == kStoredUint8) data[index] = convert_uchar_sat(values.x);
  }
}

void store_lanes(global uchar* arena, struct Place place, int index, int lanes, float4 values) {
  store_strided(arena, place, index, 1, lanes, values);
}
