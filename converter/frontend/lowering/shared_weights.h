#pragma once

#include <functional>
#include <map>
#include <set>
#include <tuple>

#include "format/tensor.h"

namespace omf {

/// A model's constants and their transposes, kept for its imports at other shapes. Making them is most of an import.
class SharedWeights {
 public:
  /// The constant that lies at `place` in the parsed file. `read` is called the first time.
  Tensor stored(const void* place, const std::function<Tensor()>& read);

  /// Whether these are the bytes of a large constant that came from here, and so are the same at every shape.
  bool holds(const Tensor& weights) const { return large_.contains(weights.data<void>()); }
  /// Requires holds().
  Tensor transposed(const Tensor& weights, const Shape& order);

 private:
  Tensor noted(Tensor constant);

  std::map<const void*, Tensor> stored_;
  std::map<std::tuple<const void*, Shape, Shape>, Tensor> transposed_;  ///< By bytes, shape and order.
  std::set<const void*> large_;
};

}  // namespace omf
