#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "calibration/samples/image_formats.h"
#include "format/error.h"

namespace omf {
namespace {

std::string webp_chunk(const WebPDemuxer* chunks, const char* name) {
  WebPChunkIterator found{};
  if (WebPDemuxGetChunk(chunks, name, 1, &found) == 0) return "";
  std::string content(found.chunk.bytes, found.chunk.bytes + found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return content;
}

}  // namespace

StoredImage decode_webp(const Bytes& file) {
  const WebPData data{.bytes = file.data(), .size = file.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&data), WebPDemuxDelete);
  WebPBitstreamFeatures features{};
  require(chunks != nullptr && WebPGetFeatures(data.bytes, data.size, &features) == VP8_STATUS_OK,
          "the WebP is damaged or cut short");
  require(features.has_animation == 0, "the WebP is an animation; save its frames as pictures");

  StoredImage stored{.exif = webp_chunk(chunks.get(), "EXIF"), .xmp = webp_chunk(chunks.get(), "XMP ")};
  stored.image.allocate(features.width, features.height, 3);
  std::vector<uint8_t>& pixels = stored.image.pixels;
  require(WebPDecodeRGBInto(data.bytes, data.size, pixels.data(), pixels.size(), 3 * features.width) != nullptr,
          "the WebP is damaged");
  return stored;
}

}  // namespace omf
