#pragma once

#include <map>

#include "calibration/samples/npy.h"

namespace omf {

/// The arrays of a NumPy archive by name. With `shapes_only` their data is not unpacked.
std::map<std::string, StoredArray> parse_npz(const Bytes& file, bool shapes_only = false);

/// One file of a ZIP archive, which may follow other data. Throws unless it is there, and no larger than `most_bytes`.
Bytes unzip_file(const Bytes& archive_file, const std::string& name, int64_t most_bytes);

/// An uncompressed archive, with the arrays in the given order.
std::string to_npz(const std::vector<std::pair<std::string, Tensor>>& arrays);

}  // namespace omf
