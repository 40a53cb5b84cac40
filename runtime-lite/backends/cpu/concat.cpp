// Concat and Pad: operators that place whole tensors inside a larger one.

#include <optional>

#include "runtime-lite/backends/cpu/codec.h"
#include "runtime-lite/backends/cpu/kernel.h"
#include "runtime-lite/strided.h"

namespace omf {
namespace {

/// Copies runs of elements from one tensor to another, converting them if the encodings differ.
class Transfer {
 public:
  Transfer(const TensorType& from, const TensorType& to, const simd::Routines& simd)
      : simd_(&simd), from_(from, simd), to_(to, simd), same_(from.encoding == to.encoding), size_(to.element_bytes()) {
    if (!same_ && from_.quantized() && to_.quantized()) {
      table_ = tabulate_levels(from.encoding, to.encoding, simd, [](float*, int64_t) {});
    }
  }

  static constexpr int64_t kScratchBytes = kBlock * sizeof(float);

  void operator()(const uint8_t* source, int64_t source_first, uint8_t* target, int64_t target_first, int64_t count,
                  uint8_t* scratch) const {
    if (same_) return copy_bytes(target + target_first * size_, source + source_first * size_, count * size_);
    if (table_) return simd_->look_up(table_->data(), source + source_first, target + target_first, count);
    for (int64_t done = 0; done < count; done += kBlock) {
      const int64_t length = std::min(kBlock, count - done);
      to_.write(from_.read(source, source_first + done, length, reinterpret_cast<float*>(scratch)), target,
                target_first + done, length);
    }
  }

 private:
  const simd::Routines* simd_;
  Codec from_, to_;
  std::optional<LevelTable> table_;
  bool same_;
  int64_t size_;
};

}  // namespace

Kernel make_kernel(const Concat& op, const KernelSetup& setup) {
  struct Part {
    Transfer transfer;
    int64_t length;
  };
  std::vector<Part> parts;
  for (size_t index = 0; index < setup.input_count(); ++index) {
    parts.push_back({{setup.input(index), setup.result(), setup.simd}, product(setup.input(index).shape, op.axis)});
  }
  const int64_t rows = product(setup.result().shape, 0, op.axis);
  const int64_t width = product(setup.result().shape, op.axis);
  const auto run = [parts, rows, width, bytes = setup.result().bytes()](const Call& call) {
    call.parallel(rows, bytes / 8, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      int64_t column = 0;
      uint8_t* out = call.out();
      for (size_t index = 0; index < parts.size(); ++index) {
        const auto& [transfer, length] = parts[index];
        const uint8_t* in = call.in(index);
        for (int64_t row = begin; row < end; ++row)
          transfer(in, row * length, out, row * width + column, length, scratch);
        column += length;
      }
    });
  };
  return {run, Transfer::kScratchBytes};
}

Kernel make_kernel(const Pad& op, const KernelSetup& setup) {
  const TensorType& result = setup.result();
  const Shape strides = strides_of(result.shape);
  int64_t corner = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) corner += op.before[axis] * strides[axis];
  const auto run = [corner, interior = StridedView(setup.input(0).shape, strides), count = setup.input(0).elements(),
                    copy = Transfer(setup.input(0), result, setup.simd),
                    fill = Transfer(setup.input(1), result, setup.simd), size = result.element_bytes(),
                    total = result.elements()](const Call& call) {
    fill(call.in(1), 0, call.out(), 0, 1, call.scratch());
    with_element_size(size, [&](auto element) {
      auto* out = call.out<decltype(element)>();
      element = out[0];
      std::fill_n(out, total, element);
    });
    interior.for_each_run(0, count, [&](int64_t done, int64_t offset, int64_t length) {
      const int64_t piece = interior.step() == 1 ? length : 1;
      for (int64_t i = 0; i < length; i += piece) {
        copy(call.in(0), done + i, call.out(), corner + offset + i * interior.step(), piece, call.scratch());
      }
    });
  };
  return {run, Transfer::kScratchBytes};
}

}  // namespace omf
