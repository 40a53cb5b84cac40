#pragma once

#include <type_traits>
#include <vector>

#include "format/bytes.h"
#include "format/types.h"

namespace omf {

/// An immutable array. Copies share their bytes.
class Tensor {
 public:
  Tensor() = default;
  /// Throws unless `bytes` has the size that `type` needs.
  Tensor(TensorType type, Bytes bytes);

  static Tensor copy_of(const TensorType& type, const void* data);
  static Tensor zeros(const TensorType& type);
  static Tensor of_floats(Shape shape, const std::vector<float>& values);
  static Tensor of_ints(Shape shape, const std::vector<int64_t>& values, DType dtype = DType::kInt64);

  /// False for a default-constructed tensor.
  explicit operator bool() const { return bytes_.data() != nullptr; }
  const TensorType& type() const { return type_; }
  const Shape& shape() const { return type_.shape; }
  int64_t elements() const { return type_.elements(); }
  const Bytes& bytes() const { return bytes_; }
  template <class T>
  const T* data() const {
    return reinterpret_cast<const T*>(bytes_.data());
  }

  /// Packed weights are decoded, unless their rows stay the same.
  Tensor reshaped(Shape shape) const;
  /// The same values in plain storage.
  Tensor decoded() const;
  std::vector<float> to_floats() const;
  std::vector<int64_t> to_ints() const;

 private:
  TensorType type_;
  Bytes bytes_;
};

/// Converts `count` plain elements, as ONNX's Cast does. Floats out of an integer's range saturate; NaN gives 0.
void cast_elements(DType from, const void* source, DType to, void* target, int64_t count);

}  // namespace omf
