#include "converter/frontend/lowering/linear_form.h"

#include "format/limits.h"

namespace omf {
namespace {

int64_t wrapping_multiply_add(int64_t sum, int64_t value, int64_t factor) {
  return static_cast<int64_t>(static_cast<uint64_t>(sum) + static_cast<uint64_t>(value) * factor);
}

/// Long enough for two pads on every axis.
bool is_short_integer_list(const TensorType& type) {
  const bool is_index = type.dtype == DType::kInt32 || type.dtype == DType::kInt64;
  return is_index && type.elements() <= static_cast<int64_t>(2 * limits::kRank);
}

class FormTracer {
 public:
  explicit FormTracer(const Builder& b) : b_(b) {}

  LinearForm trace(ValueId value, int64_t position) {
    if (is_short_integer_list(b_.type(value))) {
      if (const Tensor* known = b_.graph().constant(value)) return {.constant = known->to_ints().at(position)};
      const Node* node = b_.producer(value);
      const auto form = node != nullptr && steps_left_-- > 0 ? through(*node, position) : std::nullopt;
      const bool overflows =
          form && b_.type(value).dtype == DType::kInt32 && (form->constant < INT32_MIN || form->constant > INT32_MAX);
      if (form && !overflows) return *form;
    }
    return {.factors = {{{value, position}, 1}}};
  }

 private:
  std::optional<LinearForm> through(const Node& node, int64_t position) {
    const ValueId x = node.inputs[0];
    if (!is_short_integer_list(b_.type(x))) return std::nullopt;
    if (node.as<Reshape>() != nullptr || node.as<Cast>() != nullptr) return trace(x, position);
    if (node.as<Binary>() != nullptr) return through_arithmetic(node, position);
    if (b_.rank(x) != 1) return std::nullopt;
    if (const auto* slice = node.as<Slice>()) return trace(x, slice->starts[0] + position * slice->steps[0]);
    if (node.as<Gather>() != nullptr) {
      const LinearForm index = trace(node.inputs[1], position);
      const bool is_known = index.is_constant() && index.constant >= 0 && index.constant < b_.shape(x)[0];
      return is_known ? std::optional(trace(x, index.constant)) : std::nullopt;
    }
    if (node.as<Concat>() != nullptr) {
      for (const ValueId part : node.inputs) {
        if (position < b_.shape(part)[0]) return trace(part, position);
        position -= b_.shape(part)[0];
      }
    }
    return std::nullopt;
  }

  std::optional<LinearForm> through_arithmetic(const Node& node, int64_t position) {
    std::vector<LinearForm> sides;
    for (const ValueId operand : node.inputs) {
      const int64_t elements = b_.type(operand).elements();
      if (elements != 1 && elements != b_.type(node.output()).elements()) return std::nullopt;
      sides.push_back(trace(operand, elements == 1 ? 0 : position));
    }
    if (node.is(BinaryKind::kAdd)) return sides[0].plus(sides[1]);
    if (node.is(BinaryKind::kSub)) return sides[0].plus(sides[1], -1);
    if (sides[0].is_constant()) std::swap(sides[0], sides[1]);
    if (node.is(BinaryKind::kMul) && sides[1].is_constant()) return LinearForm{}.plus(sides[0], sides[1].constant);
    return std::nullopt;
  }

  const Builder& b_;
  int steps_left_ = 64;  // Far more than exporters take for a shape. Without a limit, a chain of x + x takes ages.
};

}  // namespace

LinearForm LinearForm::plus(const LinearForm& other, int64_t factor) const {
  LinearForm sum = *this;
  sum.constant = wrapping_multiply_add(constant, other.constant, factor);
  for (const auto& [element, own_factor] : other.factors) {
    sum.factors[element] = wrapping_multiply_add(sum.factors[element], own_factor, factor);
    if (sum.factors[element] == 0) sum.factors.erase(element);
  }
  return sum;
}

LinearForm linear_form(const Builder& b, ValueId value, int64_t position) {
  return FormTracer(b).trace(value, position);
}

ValueId resolve_known_integers(Builder& b, ValueId value) {
  const TensorType& type = b.type(value);
  if (b.producer(value) == nullptr || !is_short_integer_list(type)) return value;
  Shape values;
  for (int64_t position = 0; position < type.elements(); ++position) {
    const LinearForm form = linear_form(b, value, position);
    if (!form.is_constant()) return value;
    values.push_back(form.constant);
  }
  return b.constant(Tensor::of_ints(type.shape, values, type.dtype));
}

}  // namespace omf
