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

  /// A program with ranges prepares its kernels again at each new length, so its cache forgets nothing.
  enum class Keeps : uint8_t { kWhatIsInUse, kAll };
  WeightCache() = default;
  explicit WeightCache(Keeps keeps) : keeps_(keeps) {}

  /// `variant` tells apart the ways in which one constant is packed.
  Packed get(const Tensor& weights, const std::string& variant, const std::function<Packed()>& pack);

  /// What `make` gives, which must neither depend on a length nor use this cache. A cache that keeps all serves one
  /// program, and calls it only once for each type and operation. `result` is that operation's first result.
  template <class Make>
  auto once(int32_t result, const Make& make) {
    using Made = decltype(make());
    if (keeps_ != Keeps::kAll) return make();
    static const char type_key = 0;
    const auto make_shared = [&] { return std::make_shared<const Made>(make()); };
    return Made(*static_cast<const Made*>(remembered(&type_key, result, make_shared)));
  }

 private:
  const void* remembered(const void* type_key, int32_t result,
                         const std::function<std::shared_ptr<const void>()>& make);

  struct Entry {
    Tensor source;  ///< Keeps the address, which is the key, from being reused.
    std::weak_ptr<const PackedMatrix> packed;
    Packed kept;
  };
  Keeps keeps_ = Keeps::kWhatIsInUse;
  std::mutex mutex_;
  std::map<std::pair<const void*, std::string>, Entry> entries_;
  std::map<std::pair<const void*, int32_t>, std::shared_ptr<const void>> remembered_;
};

}  // namespace omf
