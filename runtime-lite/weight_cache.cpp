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
    entry = {weights, packed, keeps_ == Keeps::kAll ? packed : nullptr};
  }
  return packed;
}

const void* WeightCache::remembered(const void* type_key, int32_t result,
                                    const std::function<std::shared_ptr<const void>()>& make) {
  const std::lock_guard<std::mutex> lock(mutex_);
  std::shared_ptr<const void>& made = remembered_[{type_key, result}];
  if (made == nullptr) made = make();
  return made.get();
}

}  // namespace omf
