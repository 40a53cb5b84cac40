#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "format/tensor.h"

namespace omf {

class PackedMatrix;

/// Lets programs that use the same constant share its packed form, for as long as one of them lives.
class WeightCache {
 public:
  using Packed = std::shared_ptr<const PackedMatrix>;

  /// `variant` tells apart the ways in which one constant is packed.
  Packed get(const Tensor& weights, const std::string& variant, const std::function<Packed()>& pack);

 private:
  struct Entry {
    Tensor source;  ///< Keeps the address, which is the key, from being reused.
    std::weak_ptr<const PackedMatrix> packed;
  };
  std::mutex mutex_;
  std::map<std::pair<const void*, std::string>, Entry> entries_;
};

}  // namespace omf
