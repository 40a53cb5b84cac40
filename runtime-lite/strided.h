#pragma once

#include <array>
#include <cstring>

#include "format/limits.h"
#include "format/types.h"

namespace omf {

/// Calls `use` with a value of an unsigned type of that size.
template <class Use>
void with_element_size(int64_t bytes, Use&& use) {
  if (bytes == 1) return use(uint8_t{});
  if (bytes == 2) return use(uint16_t{});
  if (bytes == 4) return use(uint32_t{});
  use(uint64_t{});
}

/// Copies a few bytes without the cost of a call.
inline void copy_bytes(uint8_t* to, const uint8_t* from, int64_t bytes) {
  const auto both_ends = [=](auto width) {
    std::memcpy(to, from, width);
    std::memcpy(to + bytes - width, from + bytes - width, width);
  };
  if (bytes > 64) return void(std::memcpy(to, from, bytes));
  if (bytes >= 32) return both_ends(std::integral_constant<size_t, 32>());
  if (bytes >= 16) return both_ends(std::integral_constant<size_t, 16>());
  if (bytes >= 8) return both_ends(std::integral_constant<size_t, 8>());
  if (bytes >= 4) return both_ends(std::integral_constant<size_t, 4>());
  for (int64_t i = 0; i < bytes; ++i) to[i] = from[i];
}

/// A row-major walk over a shape whose elements lie at arbitrary strides, with adjacent axes merged where they can be.
class StridedView {
 public:
  StridedView(const Shape& shape, const Shape& strides) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      if (!shape_.empty() && strides_.back() == strides[axis] * shape[axis]) {
        shape_.back() *= shape[axis];
        strides_.back() = strides[axis];
      } else {
        shape_.push_back(shape[axis]);
        strides_.push_back(strides[axis]);
      }
    }
    if (shape_.empty()) shape_ = {1}, strides_ = {0};
  }

  /// A dense tensor of shape `from`, seen as shape `to`.
  static StridedView broadcast(const Shape& from, const Shape& to) {
    Shape strides(to.size());
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (from[axis] != 1) strides[to.size() - from.size() + axis] = product(from, axis + 1);
    }
    return {to, strides};
  }

  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }
  /// The distance between the elements of a run.
  int64_t step() const { return strides_.back(); }
  bool dense() const { return shape_.size() == 1 && step() == 1; }
  /// After how many elements the walk repeats itself.
  int64_t period() const { return product(shape_, strides_[0] == 0 ? 1 : 0); }

  /// Covers elements [first, first + count) with calls of run(elements done so far, offset, length).
  template <class Run>
  void for_each_run(int64_t first, int64_t count, Run&& run) const {
    if (count == 0) return;
    std::array<int64_t, limits::kRank> index{};
    const size_t last = shape_.size() - 1;
    int64_t offset = 0;
    for (size_t axis = last + 1; first > 0 && axis-- > 0; first /= shape_[axis]) {
      index[axis] = first % shape_[axis];
      offset += index[axis] * strides_[axis];
    }
    for (int64_t done = 0; done < count;) {
      const int64_t length = std::min(shape_[last] - index[last], count - done);
      run(done, offset, length);
      done += length;
      offset -= index[last] * strides_[last];
      index[last] = 0;
      for (size_t axis = last; axis-- > 0;) {
        offset += strides_[axis];
        if (++index[axis] < shape_[axis]) break;
        offset -= shape_[axis] * strides_[axis];
        index[axis] = 0;
      }
    }
  }

  /// Copies elements [first, first + count) of the walk over `source` to `target`.
  void gather(const uint8_t* source, int64_t element_bytes, int64_t first, int64_t count, uint8_t* target) const;

 private:
  Shape shape_, strides_;
};

}  // namespace omf
