#include "format/compression.h"
#include "format/error.h"

namespace omf {

Bytes compressed(const Bytes& /*raw*/) { unsupported("this build has no zstd"); }

Bytes decompressed(const Bytes& /*stored*/, uint64_t /*raw_bytes*/) {
  unsupported("this build has no zstd; convert with --no-compress");
}

}  // namespace omf
