#include "converter/frontend/lowering/shared_weights.h"

#include "optimizer/builder.h"

namespace omf {

Tensor SharedWeights::stored(const void* place, const std::function<Tensor()>& read) {
  Tensor& constant = stored_[place];
  if (!constant) constant = noted(read());
  return constant;
}

Tensor SharedWeights::transposed(const Tensor& weights, const Shape& order) {
  Tensor& result = transposed_[{weights.data<void>(), weights.shape(), order}];
  if (result) return result;
  Graph scratch;
  Builder builder(scratch);
  const ValueId folded = builder.transpose(builder.constant(weights), order);
  return result = noted(*scratch.constant(folded));
}

Tensor SharedWeights::noted(Tensor constant) {
  constexpr size_t kLeastBytes = 1 << 12;
  if (constant.bytes().size() >= kLeastBytes) large_.insert(constant.data<void>());
  return constant;
}

}  // namespace omf
