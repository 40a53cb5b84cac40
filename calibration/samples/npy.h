#pragma once

#include <string>

#include "format/tensor.h"

namespace omf {

/// An array as a NumPy file or a raw one stores it.
struct StoredArray {
  char kind = 'f';  ///< NumPy's: f, i, u or b.
  int element_bytes = 4;
  bool big_endian = false, fortran_order = false;
  Shape shape;
  Bytes data;

  /// Row-major elements from `first` on, as a tensor of `type`. Throws if a value does not fit the type.
  Tensor extract(int64_t first, const TensorType& type) const;
};

/// `data` holds whatever follows the header, so the first bytes of a file are enough to learn its shape.
StoredArray parse_npy(const Bytes& file);
/// Headerless elements of one type.
StoredArray raw_array(const Bytes& file, DType dtype);
std::string to_npy(const Tensor& tensor);

}  // namespace omf
