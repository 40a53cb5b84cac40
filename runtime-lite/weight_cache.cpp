#include "runtime-lite/weight_cache.h"

namespace omf {

WeightCache::Packed WeightCache::get(const Tensor& weights, const std::string& variant,
                                     const std::function<Packed()>& pack) {
  const std::lock_guard<std::mutex> lock(mutex_);
  Entry& entry = entries_[{weights.data<void>(), variant}];
  Packed packed = entry.packed.lock();
  // Equal bytes are stored once, so one address may stand for constants of different types.
  if (packed == nullptr || entry.source.type() != weights.type()) {
    packed = pack();
    entry = {weights, packed};
  }
  return packed;
}

}  // namespace omf
