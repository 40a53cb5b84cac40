#include "runtime-lite/api/frame.h"

#include "format/limits.h"
#include "runtime-lite/api/handles.h"

namespace omf::api {
namespace {

static_assert(OMF_PIXELS_GRAY == static_cast<int>(PixelFormat::kGray));

struct Plane {
  int64_t rows, row_bytes, stride;

  /// The last row needs no gap after it.
  uint64_t bytes() const { return (rows - 1) * stride + row_bytes; }
};

const uint8_t* plane_at(const omf_frame& frame, uint64_t offset, const Plane& plane) {
  check_argument(plane.bytes() <= frame.bytes - offset, "the frame needs ", offset + plane.bytes(), " bytes, but has ",
                 frame.bytes);
  return static_cast<const uint8_t*>(frame.pixels) + offset;
}

/// NV21 and NV12 have a pair of bytes for each two by two pixels.
void add_chroma(const omf_frame& frame, const Plane& luma, ImageView& image) {
  const int64_t row_bytes = round_up(frame.width, 2);
  check_argument(frame.chroma_stride == 0 ||
                     (frame.chroma_stride >= static_cast<size_t>(row_bytes) && frame.chroma_stride <= INT32_MAX),
                 "chroma_stride must be from ", row_bytes, " to ", INT32_MAX);
  image.chroma_row_bytes =
      frame.chroma_stride != 0 ? static_cast<int64_t>(frame.chroma_stride) : std::max(luma.stride, row_bytes);
  const Plane chroma{ceil_div(frame.height, 2), row_bytes, image.chroma_row_bytes};

  const uint64_t offset = frame.chroma_offset != 0 ? frame.chroma_offset : luma.rows * luma.stride;
  check_argument(offset >= luma.bytes(), "chroma_offset is inside the first plane, which has ", luma.bytes(), " bytes");
  check_argument(offset <= frame.bytes, "the second plane would start beyond the frame's ", frame.bytes,
                 " bytes; check chroma_offset");
  image.chroma = plane_at(frame, offset, chroma);
  image.video_range = frame.video_range != 0;
}

/// From one axis of the model's input to that of the frame.
float to_frame(float position, int32_t start, int32_t length, int32_t frame_length) {
  const double mapped = (static_cast<double>(position) - start) * frame_length / length;
  return static_cast<float>(std::clamp<double>(mapped, 0, frame_length));
}

}  // namespace

ImageView view_of(const omf_frame& frame) {
  check_argument(frame.format >= OMF_PIXELS_RGB && frame.format <= OMF_PIXELS_GRAY, "unknown pixel format");
  check_argument(frame.width > 0 && frame.height > 0 && int64_t{frame.width} * frame.height <= limits::kImagePixels,
                 "the frame is empty or above the limit of ", limits::kImagePixels, " pixels");
  required(frame.pixels, "pixels");
  ImageView image{nullptr, frame.width, frame.height, static_cast<PixelFormat>(frame.format)};

  const int64_t row_bytes = frame.width * image.pixel_bytes();
  const int64_t default_stride = image.is_yuv() ? round_up(row_bytes, 2) : row_bytes;
  image.row_bytes = frame.row_stride == 0 ? default_stride : frame.row_stride;
  check_argument(image.row_bytes >= row_bytes, "row_stride must be at least ", row_bytes);

  const Plane first{frame.height, row_bytes, image.row_bytes};
  image.pixels = plane_at(frame, 0, first);
  if (image.is_yuv()) add_chroma(frame, first, image);
  return image;
}

}  // namespace omf::api

omf_status omf_map_boxes(const omf_mapping* mapping, int32_t frame_width, int32_t frame_height, const float* boxes,
                         size_t count, float* mapped) {
  using namespace omf::api;
  return guarded([&] {
    const omf_mapping& place = *required(mapping, "mapping");
    check_argument(place.width > 0 && place.height > 0, "the mapping is empty; get it from omf_session_set_frame");
    check_argument(frame_width > 0 && frame_height > 0, "the frame is empty");
    if (count == 0) return;
    required(boxes, "boxes");
    required(mapped, "mapped");
    for (size_t corner = 0; corner < 2 * count; ++corner) {
      mapped[2 * corner] = to_frame(boxes[2 * corner], place.left, place.width, frame_width);
      mapped[2 * corner + 1] = to_frame(boxes[2 * corner + 1], place.top, place.height, frame_height);
    }
  });
}
