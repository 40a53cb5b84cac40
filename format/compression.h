#pragma once

#include "format/bytes.h"

/// compression_zstd.cpp implements these; a build without zstd has compression_none.cpp.
namespace omf {

Bytes compressed(const Bytes& raw);
Bytes decompressed(const Bytes& stored, uint64_t raw_bytes);

}  // namespace omf
