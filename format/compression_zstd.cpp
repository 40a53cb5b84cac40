#include <zstd.h>

#include "format/compression.h"
#include "format/error.h"

namespace omf {

Bytes compressed(const Bytes& raw) {
  constexpr int kCompressionLevel = 1;  // Weights have no matches to find; the gain is all entropy coding.
  const size_t bound = ZSTD_compressBound(raw.size());
  size_t size = 0;
  const Bytes block = Bytes::create(
      bound, [&](uint8_t* out) { size = ZSTD_compress(out, bound, raw.data(), raw.size(), kCompressionLevel); });
  require(ZSTD_isError(size) == 0, "compression failed: ", ZSTD_getErrorName(size));
  return block.slice(0, size);
}

Bytes decompressed(const Bytes& stored, uint64_t raw_bytes) {
  require(ZSTD_getFrameContentSize(stored.data(), stored.size()) == raw_bytes, "a segment has the wrong size");
  return Bytes::create(raw_bytes, [&](uint8_t* raw) {
    require(ZSTD_decompress(raw, raw_bytes, stored.data(), stored.size()) == raw_bytes,
            "a segment does not decompress");
  });
}

}  // namespace omf
