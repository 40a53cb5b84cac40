#include "converter/frontend/lowering/channels_first.h"
#include "converter/frontend/lowering/sampling.h"
#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "helpers/random_graph.h"
#include "optimizer/legalize.h"
#include "optimizer/optimize.h"

namespace omf::test {
namespace {

/// One element of a convolution, from its definition.
double naive_convolution_at(const ChannelsFirstConvolution& op, const Tensor& x, const Tensor& w, const Shape& at) {
  const int64_t group = at[1] / (w.shape()[0] / op.groups);
  double sum = 0;
  for (Shape tap : indices({w.shape().begin() + 1, w.shape().end()})) {
    Shape source{at[0], group * w.shape()[1] + tap[0]};
    bool is_inside = true;
    for (size_t axis = 2; axis < at.size(); ++axis) {
      const Window& window = op.windows[axis - 2];
      const int64_t offset = tap[axis - 1] * window.dilation - window.pad_before;
      source.push_back(op.transposed ? (at[axis] - offset) / window.stride : at[axis] * window.stride + offset);
      is_inside &= source[axis] >= 0 && source[axis] < x.shape()[axis];
      is_inside &= !op.transposed || source[axis] * window.stride + offset == at[axis];
    }
    tap.insert(tap.begin(), at[1]);
    if (is_inside) sum += x.data<float>()[position(x.shape(), source)] * w.data<float>()[position(w.shape(), tap)];
  }
  return sum;
}

TEST_CASE("Convolutions of one to three axes match a naive loop, with constant or computed kernels", "[import]") {
  const uint32_t seed = GENERATE(range(0U, 24U));
  Random random(seed);
  ChannelsFirstConvolution op{
      .input = kAbsent, .weights = kAbsent, .groups = random.between(1, 2), .transposed = seed % 4 >= 2};
  Shape input{2, 2 * op.groups};
  Shape kernel{random.between(1, 2) * op.groups, 2};
  for (uint32_t axis = 0; axis <= seed % 3; ++axis) {
    op.windows.push_back({.size = random.between(1, 2),
                          .stride = random.between(1, 2),
                          .dilation = random.between(1, 2),
                          .pad_before = random.between(0, 1),
                          .pad_after = random.between(0, 1)});
    input.push_back(3);
    kernel.push_back(op.windows.back().size);
  }
  const Tensor x = random.floats(input);
  const Tensor w = random.floats(kernel);
  Graph graph;
  ImportBuilder b(graph);
  op.input = b.input("x", x.type());
  const ValueId computed = b.input("w", w.type());
  op.weights = seed % 2 == 0 ? computed : b.constant(w);
  graph.outputs.push_back({"y", lower_channels_first_convolution(b, op)});
  const Tensor y = run_graph(graph, {x, w}).front();
  CHECK_CLOSE(y, tabulate(y.shape(), [&](const Shape& at) { return naive_convolution_at(op, x, w, at); }));
}

TEST_CASE("Without a sampling ratio, RoiAlign takes a sample for each pixel that a bin covers", "[import]") {
  const uint32_t seed = GENERATE(range(0U, 12U));
  Random random(seed);
  const Tensor pictures = random.floats({2, 3, 7, 9});
  // A box of 2 x 2 bins, each of which covers a little less than `samples` pixels. It may reach out of the picture.
  const int64_t samples = random.between(1, 6);
  const float left = random.real(-3, 5);
  const float top = random.real(-3, 5);
  const auto side = [&] { return 2 * (static_cast<float>(samples) - random.real(0.05F, 0.45F)); };
  const Tensor box = Tensor::of_floats({1, 4}, {left, top, left + side(), top + side()});
  const auto pooled_with = [&](int64_t ratio) {
    Graph graph;
    Builder b(graph);
    const RoiAlignArguments arguments{.pictures = b.input("x", pictures.type()),
                                      .boxes = b.input("box", box.type()),
                                      .picture_indices = b.ints({seed % 2}),
                                      .height = 2,
                                      .width = 2,
                                      .samples = ratio,
                                      .scale = 1,
                                      .half_pixel = seed % 3 == 0};
    graph.outputs.push_back({"y", lower_roi_align(b, arguments)});
    return run_graph(graph, {pictures, box}).front();
  };
  CHECK_CLOSE(pooled_with(0), pooled_with(samples), 1e-4);
}

TEST_CASE("Random graphs of lowered operators give the same outputs once they are optimized", "[import]") {
  const uint32_t seed = GENERATE(range(0U, 60U));
  INFO("seed " << seed);
  Random random(seed);
  Graph graph = random_lowered_graph(random, 10);
  const std::vector<Tensor> inputs = random_inputs(graph, random);
  const std::vector<Tensor> expected = run_graph(graph, inputs);
  optimize(graph);
  legalize(graph, load_soc("npu310"));
  const std::vector<Tensor> actual = run_graph(graph, inputs);
  for (size_t output = 0; output < actual.size(); ++output) CHECK_CLOSE(actual[output], expected[output], 1e-4);
}

}  // namespace
}  // namespace omf::test
