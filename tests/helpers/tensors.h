#pragma once

#include <random>

#include "format/tensor.h"

namespace omf::test {

/// Seeded values that are the same with every standard library.
class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}

  /// Both ends included.
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(engine_() % (high - low + 1)); }
  float real(float low = -1, float high = 1) {
    return low + (high - low) * static_cast<float>(engine_() >> 8) * 0x1p-24F;
  }
  bool coin() { return between(0, 1) == 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int64_t>(choices.size()) - 1)];
  }

  Tensor floats(const Shape& shape, float low = -1, float high = 1);
  /// Uniform over every byte, for uint8 activations or INT8 weights.
  Tensor bytes(const Shape& shape, const Encoding& encoding);

 private:
  std::mt19937 engine_;
};

/// The row-major position of `index`. Axes of length 1, and missing leading ones, broadcast.
int64_t position(const Shape& shape, const Shape& index);
/// Every index of a shape, in row-major order.
std::vector<Shape> indices(const Shape& shape);

/// The tensor whose element at each index is value(index).
template <class Value>
Tensor tabulate(const Shape& shape, Value value) {
  std::vector<float> values;
  for (const Shape& index : indices(shape)) values.push_back(static_cast<float>(value(index)));
  return Tensor::of_floats(shape, values);
}

/// Reads a tensor's values by index.
class Lookup {
 public:
  explicit Lookup(const Tensor& tensor) : shape_(tensor.shape()), values_(tensor.to_floats()) {}
  double operator()(const Shape& index) const { return values_.at(position(shape_, index)); }

 private:
  Shape shape_;
  std::vector<float> values_;
};

/// Empty if the tensors agree, and otherwise where they do not. `tolerance` is relative for values above 1. A quantized
/// `actual` may also be half a step away, after the expected value is clamped to its range.
std::string mismatch(const Tensor& actual, const Tensor& expected, double tolerance = 1e-5);

}  // namespace omf::test

#define CHECK_CLOSE(...) CHECK(omf::test::mismatch(__VA_ARGS__) == std::string())
