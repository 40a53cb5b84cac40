#include "runtime-lite/backends/cpu/codec.h"
#include "runtime-lite/backends/cpu/kernel.h"

namespace omf {
namespace {

/// The part of a window that lies inside the input.
struct Extent {
  int64_t first, count;
};

std::vector<Extent> extents(const Window& window, int64_t inputs, int64_t outputs) {
  std::vector<Extent> result;
  for (int64_t index = 0; index < outputs; ++index) {
    const int64_t start = index * window.stride - window.pad_before;
    const int64_t skipped = ceil_div(std::max<int64_t>(0, -start), window.dilation);
    const int64_t end = std::min(window.size, ceil_div(std::max<int64_t>(0, inputs - start), window.dilation));
    result.push_back(end > skipped ? Extent{start + skipped * window.dilation, end - skipped} : Extent{0, 0});
  }
  return result;
}

/// Calls pool(window, index of the first output element, result, scratch) for every output pixel.
template <class Pool>
Kernel pooling_kernel(const Pool2d& op, const KernelSetup& setup, Pool pool) {
  const TensorType input = setup.input(0);
  const Shape& out = setup.result().shape;
  const auto run = [op, pool, in = input.shape, size = input.element_bytes(),
                    rows = extents(op.rows, input.shape[1], out[1]), cols = extents(op.cols, input.shape[2], out[2]),
                    out, bytes = input.bytes()](const Call& call) {
    const int64_t channels = in[3];
    call.parallel(out[0] * out[1], bytes / 8, [&](int64_t begin, int64_t end, uint8_t* scratch) {
      for (int64_t line = begin; line < end; ++line) {
        const Extent row = rows[line % out[1]];
        const uint8_t* top = call.in(0) + (line / out[1] * in[1] + row.first) * in[2] * channels * size;
        int64_t first_output = line * out[2] * channels;
        for (const Extent col : cols) {
          pool({top + col.first * channels * size, row.count, col.count, op.rows.dilation * in[2] * channels,
                op.cols.dilation * channels, channels},
               first_output, call.out(), scratch);
          first_output += channels;
        }
      }
    });
  };
  return {run, input.channels() * 4};
}

}  // namespace

Kernel make_kernel(const MaxPool2d& op, const KernelSetup& setup) {
  return pooling_kernel(op, setup,
                        [&simd = setup.simd, codec = Codec(setup.result(), setup.simd)](
                            const simd::PixelWindow& window, int64_t first, uint8_t* result, uint8_t*) {
                          simd.window_max(window, codec.quantized(), result + first * codec.element_bytes());
                        });
}

Kernel make_kernel(const AveragePool2d& op, const KernelSetup& setup) {
  const Codec in(setup.input(0), setup.simd);
  require(!in.quantized() || op.rows.size * op.cols.size < simd::kMaxQuantizedWindow,
          "the window is too large for INT8");
  return pooling_kernel(op, setup,
                        [&simd = setup.simd, in, out = Codec(setup.result(), setup.simd)](
                            const simd::PixelWindow& window, int64_t first, uint8_t* result, uint8_t* scratch) {
                          auto* sums = reinterpret_cast<float*>(scratch);
                          const auto count = static_cast<float>(window.rows * window.cols);
                          simd.window_sum(window, in.quantized(), sums);
                          simd.shift_and_scale(sums, -count * static_cast<float>(in.zero()),
                                               in.scale() / std::max(count, 1.0F), sums, window.channels);
                          out.write(sums, result, first, window.channels);
                        });
}

}  // namespace omf
