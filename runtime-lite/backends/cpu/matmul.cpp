#include "runtime-lite/backends/cpu/epilogue.h"
#include "runtime-lite/backends/cpu/packed_matrix.h"
#include "runtime-lite/strided.h"

namespace omf {
namespace {

/// Finds an operand's matrix for each matrix of the result.
class Batches {
 public:
  Batches(const Shape& operand, const Shape& result)
      : view_(StridedView::broadcast({operand.begin(), operand.end() - 2}, {result.begin(), result.end() - 2})),
        elements_(product(operand, operand.size() - 2)) {}

  int64_t first_element(int64_t batch) const {
    int64_t matrix = 0;
    view_.for_each_run(batch, 1, [&](int64_t, int64_t offset, int64_t) { matrix = offset; });
    return matrix * elements_;
  }

 private:
  StridedView view_;
  int64_t elements_;
};

}  // namespace

Kernel make_kernel(const MatMul& /*op*/, const KernelSetup& setup) {
  const Shape& shape = setup.result().shape;
  const int64_t rows = shape[shape.size() - 2];
  const int64_t cols = shape.back();
  const int64_t depth = setup.input(0).channels();
  const int64_t batches = product(shape, 0, shape.size() - 2);
  const auto run = [=, &simd = setup.simd, panels = plan_panels(cols, setup.simd),
                    a = Batches(setup.input(0).shape, shape), b = Batches(setup.input(1).shape, shape),
                    epilogue = EpiloguePlan(cols), zeros = std::vector<int32_t>(cols + kSlackBytes)](const Call& call) {
    const auto per_batch = static_cast<int64_t>(panels.size());
    call.parallel(batches * per_batch, batches * rows * cols * depth / 32,
                  [&](int64_t begin, int64_t end, uint8_t* scratch) {
                    for (int64_t task = begin; task < end; ++task) {
                      const int64_t batch = task / per_batch;
                      simd::Panel panel = panels[task % per_batch];
                      panel.steps = depth;
                      panel.weights = reinterpret_cast<const int32_t*>(scratch);
                      const int64_t width = int64_t{panel.vectors} * simd.lanes;
                      const float* source = call.in<float>(1) + b.first_element(batch) + panel.first_channel;
                      for (int64_t step = 0; step < depth; ++step) {
                        float* packed = reinterpret_cast<float*>(scratch) + step * width;
                        std::fill(std::copy_n(source + step * cols, panel.channels, packed), packed + width, 0.0F);
                      }
                      simd.multiply({call.in(0) + a.first_element(batch) * 4, rows, depth * 4}, panel, zeros.data(),
                                    epilogue.get(), {call.out(), nullptr, batch * rows * cols, cols});
                    }
                  });
  };
  return {run, depth * setup.simd.panel_vectors * setup.simd.lanes * 4};
}

}  // namespace omf
