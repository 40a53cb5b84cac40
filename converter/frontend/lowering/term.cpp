#include "converter/frontend/lowering/term.h"

#include <cmath>

namespace omf {

Term Term::like(Literal number) const {
  const TensorType& type = builder_->type(id_);
  // A float cannot hold every length. What is beyond int64 saturates in the cast from one.
  const bool is_exact_integer = !type.is_real() && std::fabs(number.value) < 0x1p63;
  if (!is_exact_integer) return with(builder_->scalar(static_cast<float>(number.value), type.dtype));
  return with(builder_->constant(Tensor::of_ints({}, {static_cast<int64_t>(number.value)}, type.dtype)));
}

Term choose(Term condition, Term chosen, Term otherwise) {
  Builder& b = condition.builder();
  return {b, b.add(Where{}, {condition.id(), chosen.id(), otherwise.id()})};
}

Term index_ramp(Builder& b, int64_t count, int64_t axes_after) {
  Shape shape(axes_after + 1, 1);
  shape[0] = count;
  return {b, b.constant(Tensor::of_ints(shape, iota(count)))};
}

}  // namespace omf
