#include "runtime-lite/backends/cpu/kernel.h"
#include "runtime-lite/strided.h"

namespace omf {
namespace {

Kernel copy_view(const StridedView& view, int64_t first_element, const TensorType& result) {
  return {[view, first_element, size = result.element_bytes(), count = result.elements()](const Call& call) {
    call.parallel(count, count / 2, [&](int64_t begin, int64_t end, uint8_t*) {
      view.gather(call.in(0) + first_element * size, size, begin, end - begin, call.out() + begin * size);
    });
  }};
}

/// Transposes a [cols, rows] matrix in strips, so that both sides use whole cache lines.
template <class T>
void transpose_matrix(const T* from, int64_t rows, int64_t cols, T* to) {
  constexpr int64_t kStrip = 32;
  for (int64_t first = 0; first < cols; first += kStrip) {
    const int64_t end = std::min(cols, first + kStrip);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t col = first; col < end; ++col) to[row * cols + col] = from[col * rows + row];
    }
  }
}

Kernel transpose_matrices(int64_t rows, int64_t cols, const KernelSetup& setup) {
  const int64_t size = setup.result().element_bytes();
  const int64_t count = setup.result().elements();
  return {[=, &simd = setup.simd](const Call& call) {
    call.parallel(count / (rows * cols), count, [&](int64_t begin, int64_t end, uint8_t*) {
      for (int64_t matrix = begin; matrix < end; ++matrix) {
        const int64_t first = matrix * rows * cols;
        if (cols == 3 && (size == 1 || size == 4)) {
          simd.interleave3(call.in(0) + first * size, size, call.out() + first * size, rows);
          continue;
        }
        if (size == 4 && std::min(rows, cols) >= simd::kTransposeBlock) {
          simd.transpose32(call.in<uint32_t>(0) + first, rows, cols, call.out<uint32_t>() + first);
          continue;
        }
        with_element_size(size, [&](auto element) {
          using T = decltype(element);
          transpose_matrix(call.in<T>(0) + first, rows, cols, call.out<T>() + first);
        });
      }
    });
  }};
}

}  // namespace

void StridedView::gather(const uint8_t* source, int64_t element_bytes, int64_t first, int64_t count,
                         uint8_t* target) const {
  if (step() == 1) {
    return for_each_run(first, count, [=](int64_t done, int64_t offset, int64_t length) {
      copy_bytes(target + done * element_bytes, source + offset * element_bytes, length * element_bytes);
    });
  }
  with_element_size(element_bytes, [&](auto element) {
    const auto* from = reinterpret_cast<const decltype(element)*>(source);
    auto* to = reinterpret_cast<decltype(element)*>(target);
    for_each_run(first, count, [=, stride = step()](int64_t done, int64_t offset, int64_t length) {
      if (stride == 0) return void(std::fill_n(to + done, length, from[offset]));
      for (int64_t i = 0; i < length; ++i) to[done + i] = from[offset + i * stride];
    });
  });
}

Kernel make_kernel(const Reshape& /*op*/, const KernelSetup& setup) {
  return {[bytes = setup.result().bytes()](const Call& call) {
    if (call.out() != call.in(0)) std::memcpy(call.out(), call.in(0), bytes);
  }};
}

Kernel make_kernel(const Broadcast& op, const KernelSetup& setup) {
  return copy_view(StridedView::broadcast(setup.input(0).shape, op.shape), 0, setup.result());
}

Kernel make_kernel(const Transpose& op, const KernelSetup& setup) {
  const StridedView view(setup.result().shape, permuted(strides_of(setup.input(0).shape), op.order));
  const Shape& shape = view.shape();
  const size_t rank = shape.size();
  const bool swaps_last_two =
      (rank == 2 || rank == 3) && view.strides()[rank - 2] == 1 && view.step() == shape[rank - 2];
  return swaps_last_two ? transpose_matrices(shape[rank - 2], shape[rank - 1], setup)
                        : copy_view(view, 0, setup.result());
}

Kernel make_kernel(const Slice& op, const KernelSetup& setup) {
  Shape strides = strides_of(setup.input(0).shape);
  int64_t first = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    first += op.starts[axis] * strides[axis];
    strides[axis] *= op.steps[axis];
  }
  return copy_view({op.shape, strides}, first, setup.result());
}

}  // namespace omf
