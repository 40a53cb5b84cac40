// Indices come from the data, so each is checked before use, on the calling thread, where a failure can be thrown.

#include "format/packed_layout.h"
#include "format/packed_operands.h"
#include "runtime-lite/backends/cpu/kernel.h"
#include "runtime-lite/strided.h"

namespace omf {
namespace {

int64_t checked(int64_t index, int64_t length) {
  if (index < -length || index >= length) fail("index ", index, " is out of range for an axis of length ", length);
  return index < 0 ? index + length : index;
}

/// Finds the element that each of a tensor of per-element indices addresses.
class ElementAddresses {
 public:
  ElementAddresses(const KernelSetup& setup, int64_t axis)
      : length_(setup.input(0).shape[axis]),
        stride_(product(setup.input(0).shape, axis + 1)),
        count_(setup.input(1).elements()),
        others_(setup.input(1).shape, strides_without(setup.input(0).shape, axis)) {}

  static int64_t slice_elements() { return 1; }

  template <class Visit>
  void for_each(const int64_t* indices, Visit visit) const {
    others_.for_each_run(0, count_, [&](int64_t done, int64_t offset, int64_t run) {
      for (int64_t i = 0; i < run; ++i) {
        visit(done + i, offset + i * others_.step() + checked(indices[done + i], length_) * stride_);
      }
    });
  }

 private:
  static Shape strides_without(const Shape& shape, int64_t axis) {
    Shape strides = strides_of(shape);
    strides[axis] = 0;
    return strides;
  }

  int64_t length_, stride_, count_;
  StridedView others_;
};

/// Finds the slice that each of a tensor of index tuples addresses.
class SliceAddresses {
 public:
  SliceAddresses(const KernelSetup& setup, int64_t batch_axes) {
    const Shape data = setup.input(0).shape;
    const Shape indices = setup.input(1).shape;
    lengths_.assign(data.begin() + batch_axes, data.begin() + batch_axes + indices.back());
    slice_elements_ = product(data, batch_axes + indices.back());
    count_ = product(indices, 0, indices.size() - 1);
    per_batch_ = product(indices, batch_axes, indices.size() - 1);
  }

  int64_t slice_elements() const { return slice_elements_; }

  template <class Visit>
  void for_each(const int64_t* indices, Visit visit) const {
    for (int64_t tuple = 0; tuple < count_; ++tuple) {
      int64_t slice = tuple / per_batch_;
      for (const int64_t length : lengths_) slice = slice * length + checked(*indices++, length);
      visit(tuple * slice_elements_, slice * slice_elements_);
    }
  }

 private:
  Shape lengths_;
  int64_t slice_elements_, count_, per_batch_;
};

template <class Addresses>
Kernel gather_kernel(const Addresses& addresses, const TensorType& result) {
  return {[addresses, size = result.element_bytes()](const Call& call) {
    addresses.for_each(call.in<int64_t>(1), [&](int64_t own, int64_t addressed) {
      copy_bytes(call.out() + own * size, call.in(0) + addressed * size, addresses.slice_elements() * size);
    });
  }};
}

template <class T>
void combine(ScatterMode mode, const T* updates, T* target, int64_t count) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  for (int64_t i = 0; i < count; ++i) {
    if (mode == ScatterMode::kAdd) target[i] = static_cast<T>(static_cast<Wrapping>(target[i]) + updates[i]);
    if (mode == ScatterMode::kMul) target[i] = static_cast<T>(static_cast<Wrapping>(target[i]) * updates[i]);
    if (mode == ScatterMode::kMin) target[i] = std::min(target[i], updates[i]);
    if (mode == ScatterMode::kMax) target[i] = std::max(target[i], updates[i]);
  }
}

template <class Addresses>
Kernel scatter_kernel(const Addresses& addresses, ScatterMode mode, const TensorType& result) {
  return {[=, size = result.element_bytes()](const Call& call) {
    const int64_t count = addresses.slice_elements();
    std::memcpy(call.out(), call.in(0), result.bytes());
    addresses.for_each(call.in<int64_t>(1), [&](int64_t own, int64_t addressed) {
      if (mode == ScatterMode::kReplace)
        return copy_bytes(call.out() + addressed * size, call.in(2) + own * size, count * size);
      if (result.is_real()) return combine(mode, call.in<float>(2) + own, call.out<float>() + addressed, count);
      combine(mode, call.in<int64_t>(2) + own, call.out<int64_t>() + addressed, count);
    });
  }};
}

/// Widens just the rows that are asked for.
Kernel packed_table_kernel(const Tensor& table, int64_t count) {
  return {[table, count, layout = PackedLayout::of(table.type())](const Call& call) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = checked(call.in<int64_t>(1)[i], layout.rows);
      layout.read_row(table.data<uint8_t>(), row, call.out<float>() + i * layout.depth);
    }
  }};
}

}  // namespace

Kernel make_kernel(const Gather& op, const KernelSetup& setup) {
  if (reads_packed(op, 0, setup.program.type(setup.operation.inputs[0]))) {
    return packed_table_kernel(setup.constant(0), setup.input(1).elements());
  }
  const AxisSplit split(setup.input(0).shape, op.axis);
  const int64_t count = setup.input(1).elements();
  const int64_t size = setup.result().element_bytes();
  const auto run = [=](const Call& call) {
    // The calling thread's scratch, which the others only read.
    auto* picks = call.scratch<int32_t>();
    for (int64_t i = 0; i < count; ++i) picks[i] = static_cast<int32_t>(checked(call.in<int64_t>(1)[i], split.length));
    const int64_t slice = split.inner * size;
    call.parallel(split.outer, split.outer * count * (slice / 8 + 1), [&](int64_t begin, int64_t end, uint8_t*) {
      if (split.inner == 1) {
        return with_element_size(size, [&](auto element) {
          const auto* in = call.in<decltype(element)>(0) + begin * split.length;
          auto* out = call.out<decltype(element)>() + begin * count;
          for (int64_t outer = begin; outer < end; ++outer, in += split.length) {
            out = std::transform(picks, picks + count, out, [in](int32_t pick) { return in[pick]; });
          }
        });
      }
      for (int64_t outer = begin; outer < end; ++outer) {
        const uint8_t* in = call.in(0) + outer * split.length * slice;
        uint8_t* out = call.out() + outer * count * slice;
        for (int64_t i = 0; i < count; ++i) copy_bytes(out + i * slice, in + picks[i] * slice, slice);
      }
    });
  };
  return {run, count * 4};
}

Kernel make_kernel(const GatherElements& op, const KernelSetup& setup) {
  return gather_kernel(ElementAddresses(setup, op.axis), setup.result());
}

Kernel make_kernel(const GatherND& op, const KernelSetup& setup) {
  return gather_kernel(SliceAddresses(setup, op.batch_axes), setup.result());
}

Kernel make_kernel(const ScatterElements& op, const KernelSetup& setup) {
  return scatter_kernel(ElementAddresses(setup, op.axis), op.mode, setup.result());
}

Kernel make_kernel(const ScatterND& op, const KernelSetup& setup) {
  return scatter_kernel(SliceAddresses(setup, 0), op.mode, setup.result());
}

}  // namespace omf
