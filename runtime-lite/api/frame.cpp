#include "runtime-lite/api/frame.h"

#include <array>

#include "format/limits.h"
#include "runtime-lite/api/handles.h"

namespace omf::api {
namespace {

/// In the order of omf_pixel_format.
constexpr std::array kPixelFormats{PixelFormat::kRgb, PixelFormat::kBgr,  PixelFormat::kRgba, PixelFormat::kYuv,
                                   PixelFormat::kYuv, PixelFormat::kGray, PixelFormat::kYuv};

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
void add_paired_chroma(const omf_frame& frame, const Plane& luma, ImageView& image) {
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
  const uint8_t* pairs = plane_at(frame, offset, chroma);
  image.u = frame.format == OMF_PIXELS_NV21 ? pairs + 1 : pairs;
  image.v = frame.format == OMF_PIXELS_NV21 ? pairs : pairs + 1;
  image.chroma_step = 2;
}

void add_separate_chroma(const omf_frame& frame, ImageView& image) {
  constexpr size_t kLongestStep = 4;
  check_argument(frame.chroma_step <= kLongestStep && frame.chroma_stride <= INT32_MAX,
                 "chroma_step or chroma_stride is too large");
  image.chroma_step = std::max<int64_t>(static_cast<int64_t>(frame.chroma_step), 1);
  const int64_t columns = ceil_div(frame.width, 2);
  image.chroma_row_bytes =
      frame.chroma_stride != 0 ? static_cast<int64_t>(frame.chroma_stride) : columns * image.chroma_step;
  const Plane chroma{ceil_div(frame.height, 2), (columns - 1) * image.chroma_step + 1, image.chroma_row_bytes};
  check_argument(chroma.stride >= chroma.row_bytes, "chroma_stride must be at least ", chroma.row_bytes);
  const auto start_of = [&](const omf_plane& plane, const char* name) {
    const size_t bytes = plane.data != nullptr ? plane.bytes : 0;
    check_argument(bytes >= chroma.bytes(), "the ", name, " plane needs ", chroma.bytes(), " bytes, but has ", bytes);
    return static_cast<const uint8_t*>(plane.data);
  };
  image.u = start_of(frame.u, "U");
  image.v = start_of(frame.v, "V");
}

AffineMap map_of(const omf_transform& transform) {
  return {transform.xx, transform.xy, transform.x0, transform.yx, transform.yy, transform.y0};
}

void check_arrays(const float* given, size_t count, const float* result) {
  if (count == 0) return;
  required(given, "the input");
  required(result, "the result");
}

/// From one axis of the model's input to that of the frame.
float to_frame(float position, int32_t start, int32_t length, int32_t frame_length) {
  const double mapped = (static_cast<double>(position) - start) * frame_length / length;
  return static_cast<float>(std::clamp<double>(mapped, 0, frame_length));
}

}  // namespace

ImageView view_of(const omf_frame& frame) {
  check_argument(frame.format >= OMF_PIXELS_RGB && frame.format <= OMF_PIXELS_YUV420, "unknown pixel format");
  check_argument(frame.width > 0 && frame.height > 0 && int64_t{frame.width} * frame.height <= limits::kImagePixels,
                 "the frame is empty or above the limit of ", limits::kImagePixels, " pixels");
  required(frame.pixels, "pixels");
  ImageView image{nullptr, frame.width, frame.height, kPixelFormats[frame.format]};

  const int64_t row_bytes = frame.width * image.pixel_bytes();
  const bool has_pairs = frame.format == OMF_PIXELS_NV21 || frame.format == OMF_PIXELS_NV12;
  const int64_t default_stride = has_pairs ? round_up(row_bytes, 2) : row_bytes;
  image.row_bytes = frame.row_stride == 0 ? default_stride : frame.row_stride;
  check_argument(image.row_bytes >= row_bytes, "row_stride must be at least ", row_bytes);

  const Plane first{frame.height, row_bytes, image.row_bytes};
  image.pixels = plane_at(frame, 0, first);
  if (has_pairs) add_paired_chroma(frame, first, image);
  if (frame.format == OMF_PIXELS_YUV420) add_separate_chroma(frame, image);
  image.video_range = frame.video_range != 0;
  return image;
}

PictureFraming framing_of(const omf_frame& frame, ImageSize size) {
  constexpr int kQuarter = 90;
  check_argument(frame.rotation % kQuarter == 0, "rotation must be a multiple of 90; a warp can turn by any angle");
  PictureFraming framing{Orientation::of((frame.rotation / kQuarter % 4 + 4) % 4, frame.mirror != 0)};

  const ImageRect crop{frame.crop.left, frame.crop.top, frame.crop.width, frame.crop.height};
  if ((crop.left | crop.top | crop.width | crop.height) != 0) {
    const ImageSize upright = framing.orientation.turned(size);
    check_argument(crop.left >= 0 && crop.top >= 0 && crop.width > 0 && crop.height > 0 &&
                       crop.left + crop.width <= upright.width && crop.top + crop.height <= upright.height,
                   "the crop must lie within the upright frame of ", upright.width, " x ", upright.height,
                   "; a warp may reach beyond it");
    framing.crop = crop;
  }
  const omf_transform& warp = frame.warp;
  for (const float value : {warp.xx, warp.xy, warp.x0, warp.yx, warp.yy, warp.y0}) {
    check_argument(std::isfinite(value), "a warp must be finite");
    if (value != 0) framing.warp = map_of(warp);
  }
  check_argument(!framing.crop || !framing.warp, "a frame may have a crop or a warp, but not both");
  return framing;
}

omf_transform transform_of(const AffineMap& map) {
  const auto narrow = [](double value) { return static_cast<float>(value); };
  return {narrow(map.xx), narrow(map.xy), narrow(map.x0), narrow(map.yx), narrow(map.yy), narrow(map.y0)};
}

}  // namespace omf::api

omf_status omf_map_boxes(const omf_mapping* mapping, int32_t frame_width, int32_t frame_height, const float* boxes,
                         size_t count, float* mapped) {
  using namespace omf::api;
  return guarded([&] {
    const omf_mapping& place = *required(mapping, "mapping");
    check_argument(place.width > 0 && place.height > 0, "the mapping is empty; get it from omf_session_set_frame");
    check_argument(frame_width > 0 && frame_height > 0, "the frame is empty");
    check_arrays(boxes, count, mapped);
    for (size_t corner = 0; corner < 2 * count; ++corner) {
      mapped[2 * corner] = to_frame(boxes[2 * corner], place.left, place.width, frame_width);
      mapped[2 * corner + 1] = to_frame(boxes[2 * corner + 1], place.top, place.height, frame_height);
    }
  });
}

omf_status omf_transform_points(const omf_transform* transform, const float* points, size_t count, float* moved) {
  using namespace omf::api;
  return guarded([&] {
    const omf::AffineMap map = map_of(*required(transform, "transform"));
    check_arrays(points, count, moved);
    for (size_t at = 0; at < 2 * count; at += 2) {
      const auto [x, y] = map({points[at], points[at + 1]});
      moved[at] = static_cast<float>(x);
      moved[at + 1] = static_cast<float>(y);
    }
  });
}

omf_status omf_transform_boxes(const omf_transform* transform, const float* boxes, size_t count, float* moved) {
  using namespace omf::api;
  return guarded([&] {
    const omf::AffineMap map = map_of(*required(transform, "transform"));
    check_arrays(boxes, count, moved);
    for (size_t at = 0; at < 4 * count; at += 4) {
      const float* box = boxes + at;
      const std::array corners{map({box[0], box[1]}), map({box[2], box[1]}), map({box[0], box[3]}),
                               map({box[2], box[3]})};
      const auto [left, right] = std::minmax({corners[0].x, corners[1].x, corners[2].x, corners[3].x});
      const auto [top, bottom] = std::minmax({corners[0].y, corners[1].y, corners[2].y, corners[3].y});
      const std::array bounds{left, top, right, bottom};
      std::copy(bounds.begin(), bounds.end(), moved + at);
    }
  });
}
