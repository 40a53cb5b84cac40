// Reduce, CumSum and TopK.

#include <numeric>

#include "runtime-lite/backends/cpu/codec.h"
#include "runtime-lite/backends/cpu/kernel.h"

namespace omf {
namespace {

/// Integers add and multiply as unsigned, where overflow is defined.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

template <class T, class Element>
T fold(ReduceKind kind, int64_t count, Element element) {
  if (kind == ReduceKind::kMax || kind == ReduceKind::kMin) {
    using Range = std::numeric_limits<T>;
    const bool largest = kind == ReduceKind::kMax;
    T best = Range::has_infinity ? Range::infinity() : Range::max();
    if (largest) best = Range::has_infinity ? -best : Range::lowest();
    for (int64_t i = 0; i < count; ++i) best = largest ? std::max(best, element(i)) : std::min(best, element(i));
    return best;
  }
  Wrapping<T> total = kind == ReduceKind::kProd ? 1 : 0;
  for (int64_t i = 0; i < count; ++i) total = kind == ReduceKind::kProd ? total * element(i) : total + element(i);
  if (kind != ReduceKind::kMean || (std::is_integral_v<T> && count == 0)) return static_cast<T>(total);
  return static_cast<T>(total) / static_cast<T>(count);
}

class RealReduction {
 public:
  RealReduction(const Reduce& op, const KernelSetup& setup)
      : kind_(op.kind),
        split_(op.axes.split(setup.input(0).shape)),
        in_(setup.input(0), setup.simd),
        out_(setup.result(), setup.simd),
        simd_(&setup.simd) {}

  void operator()(const Call& call) const {
    const int64_t chunks = ceil_div(split_.inner, kChunk);
    const int64_t cycles = split_.outer * split_.length * split_.inner / 8;
    call.parallel(split_.outer * chunks, cycles, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      auto* values = reinterpret_cast<float*>(scratch);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t outer = task / chunks;
        const int64_t first = task % chunks * kChunk;
        const int64_t count = std::min(kChunk, split_.inner - first);
        reduce(call.in(0) + (outer * split_.length * split_.inner + first) * in_.element_bytes(), count, values);
        out_.write(values, call.out(), outer * split_.inner + first, count);
      }
    });
  }

  static constexpr int64_t kChunk = 64;

 private:
  void reduce(const uint8_t* first, int64_t count, float* values) const {
    const int64_t length = split_.length;
    const simd::PixelWindow window{first, 1, length, 0, split_.inner, count};
    const bool contiguous = split_.inner == 1 && !in_.quantized();
    const bool adds_up = kind_ == ReduceKind::kSum || kind_ == ReduceKind::kMean;
    if (adds_up && (contiguous || length < simd::kMaxQuantizedWindow)) {
      if (contiguous) {
        values[0] = simd_->sum(reinterpret_cast<const float*>(first), length);
      } else {
        simd_->window_sum(window, in_.quantized(), values);
      }
      const float divisor = kind_ == ReduceKind::kMean ? static_cast<float>(length) : 1;
      simd_->shift_and_scale(values, static_cast<float>(-length * in_.zero()), in_.scale() / divisor, values, count);
    } else if (kind_ == ReduceKind::kMax && contiguous) {
      values[0] = simd_->max(reinterpret_cast<const float*>(first), length);
    } else if (kind_ == ReduceKind::kMax && !in_.quantized()) {
      simd_->window_max(window, false, values);
    } else {
      for (int64_t c = 0; c < count; ++c) {
        values[c] = fold<float>(kind_, length, [&](int64_t i) { return in_.at(first, i * split_.inner + c); });
      }
    }
  }

  ReduceKind kind_;
  AxisSplit split_;
  Codec in_, out_;
  const simd::Routines* simd_;
};

/// Calls visit(outer, inner) for every line along the split's middle axis.
template <class Visit>
void for_each_line(const AxisSplit& split, Visit visit) {
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (int64_t inner = 0; inner < split.inner; ++inner) visit(outer, inner);
  }
}

template <class T>
Kernel cumulative_sum(const CumSum& op, const AxisSplit& split) {
  return {[=](const Call& call) {
    for_each_line(split, [&](int64_t outer, int64_t inner) {
      Wrapping<T> total = 0;
      for (int64_t step = 0; step < split.length; ++step) {
        const int64_t at = (outer * split.length + (op.reverse ? split.length - 1 - step : step)) * split.inner + inner;
        const Wrapping<T> before = total;
        total += call.in<T>(0)[at];
        call.out<T>()[at] = static_cast<T>(op.exclusive ? before : total);
      }
    });
  }};
}

template <class T>
Kernel top_k(const TopK& op, const AxisSplit& split) {
  const auto run = [=](const Call& call) {
    auto* order = call.scratch<int64_t>();
    for_each_line(split, [&](int64_t outer, int64_t inner) {
      const T* line = call.in<T>(0) + outer * split.length * split.inner + inner;
      // NaN counts as the largest, which keeps the order strict.
      const auto less = [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
      const auto comes_first = [&](int64_t i, int64_t j) {
        const T a = line[i * split.inner];
        const T b = line[j * split.inner];
        if (less(a, b) || less(b, a)) return less(b, a) == op.largest;
        return op.last_of_equals ? i > j : i < j;
      };
      std::iota(order, order + split.length, 0);
      std::partial_sort(order, order + op.count, order + split.length, comes_first);
      for (int64_t rank = 0; rank < op.count; ++rank) {
        const int64_t at = (outer * op.count + rank) * split.inner + inner;
        call.out<T>(0)[at] = line[order[rank] * split.inner];
        call.out<int64_t>(1)[at] = order[rank];
      }
    });
  };
  return {run, split.length * 8};
}

}  // namespace

Kernel make_kernel(const Reduce& op, const KernelSetup& setup) {
  if (setup.result().is_real()) return {RealReduction(op, setup), RealReduction::kChunk * 4};
  return {[kind = op.kind, split = op.axes.split(setup.input(0).shape)](const Call& call) {
    for_each_line(split, [&](int64_t outer, int64_t inner) {
      const int64_t* line = call.in<int64_t>(0) + outer * split.length * split.inner + inner;
      call.out<int64_t>()[outer * split.inner + inner] =
          fold<int64_t>(kind, split.length, [&](int64_t i) { return line[i * split.inner]; });
    });
  }};
}

Kernel make_kernel(const CumSum& op, const KernelSetup& setup) {
  const AxisSplit split(setup.result().shape, op.axis);
  return setup.result().is_real() ? cumulative_sum<float>(op, split) : cumulative_sum<int64_t>(op, split);
}

Kernel make_kernel(const TopK& op, const KernelSetup& setup) {
  const AxisSplit split(setup.input(0).shape, op.axis);
  return setup.result().is_real() ? top_k<float>(op, split) : top_k<int64_t>(op, split);
}

}  // namespace omf
