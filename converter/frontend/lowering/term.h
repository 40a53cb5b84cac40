#pragma once

#include "optimizer/builder.h"

// Arithmetic on the values of a graph, written as in the formula that it comes from: (x - mean) / deviation. Each
// operation adds a node, with NumPy's broadcasting.

namespace omf {

/// A number that takes the element type of the Term it meets. It cannot be an int, which is what a ValueId is.
struct Literal {
  double value;

  Literal(double number) : value(number) {}                        // NOLINT(google-explicit-constructor)
  Literal(int64_t number) : value(static_cast<double>(number)) {}  // NOLINT(google-explicit-constructor)
  Literal(ValueId) = delete;
};

class Term {
 public:
  Term(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  Builder& builder() const { return *builder_; }
  ValueId id() const { return id_; }
  const Shape& shape() const { return builder_->shape(id_); }

  /// A scalar of this term's element type.
  Term like(Literal number) const;
  Term apply(UnaryKind kind) const { return with(builder_->unary(kind, id_)); }
  Term combine(BinaryKind kind, Term other) const { return with(builder_->binary(kind, id_, other.id_)); }
  Term cast(DType dtype) const { return with(builder_->cast(id_, dtype)); }
  Term reshape(Shape shape) const { return with(builder_->reshape(id_, std::move(shape))); }
  Term transpose(Shape order) const { return with(builder_->transpose(id_, std::move(order))); }
  Term slice(int64_t axis, int64_t start, int64_t count, int64_t step = 1) const {
    return with(builder_->slice(id_, axis, start, count, step));
  }
  Term gather(int64_t axis, Term indices) const { return with(builder_->add(Gather{{axis}}, {id_, indices.id_})); }
  Term at_least(Literal bound) const { return combine(BinaryKind::kMax, like(bound)); }
  Term at_most(Literal bound) const { return combine(BinaryKind::kMin, like(bound)); }

 private:
  Term with(ValueId id) const { return {*builder_, id}; }

  Builder* builder_;
  ValueId id_;
};

/// condition ? chosen : otherwise
Term choose(Term condition, Term chosen, Term otherwise);
/// 0, 1, ..., count - 1 as int64, with `axes_after` axes of length 1 after them.
Term index_ramp(Builder& b, int64_t count, int64_t axes_after = 0);

inline Term operator+(Term a, Term b) { return a.combine(BinaryKind::kAdd, b); }
inline Term operator-(Term a, Term b) { return a.combine(BinaryKind::kSub, b); }
inline Term operator*(Term a, Term b) { return a.combine(BinaryKind::kMul, b); }
inline Term operator/(Term a, Term b) { return a.combine(BinaryKind::kDiv, b); }
inline Term operator%(Term a, Term b) { return a.combine(BinaryKind::kMod, b); }
inline Term operator<(Term a, Term b) { return a.combine(BinaryKind::kLess, b); }
inline Term operator<=(Term a, Term b) { return a.combine(BinaryKind::kLessOrEqual, b); }
inline Term operator&(Term a, Term b) { return a.combine(BinaryKind::kMin, b); }
inline Term equal(Term a, Term b) { return a.combine(BinaryKind::kEqual, b); }
/// Whether it is zero, or false.
inline Term operator!(Term a) { return equal(a, a.like(0.0)); }

inline Term operator+(Term a, Literal b) { return a + a.like(b); }
inline Term operator-(Term a, Literal b) { return a - a.like(b); }
inline Term operator*(Term a, Literal b) { return a * a.like(b); }
inline Term operator/(Term a, Literal b) { return a / a.like(b); }
inline Term operator%(Term a, Literal b) { return a % a.like(b); }
inline Term operator-(Literal a, Term b) { return b.like(a) - b; }
inline Term operator<(Term a, Literal b) { return a < a.like(b); }
inline Term operator<=(Term a, Literal b) { return a <= a.like(b); }
inline Term operator>(Term a, Literal b) { return a.like(b) < a; }
inline Term operator>=(Term a, Literal b) { return a.like(b) <= a; }

}  // namespace omf
