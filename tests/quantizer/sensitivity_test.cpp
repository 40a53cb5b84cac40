#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "quantizer/sensitivity/backward_pass.h"
#include "quantizer/sensitivity/range_search.h"

namespace omf::test {
namespace {

double dot_of(const Tensor& a, const Tensor& b) {
  double sum = 0;
  for (int64_t index = 0; index < a.elements(); ++index) sum += double{a.data<float>()[index]} * b.data<float>()[index];
  return sum;
}

class SensitivityFixture {
 protected:
  ValueId convolve(const Op& op, int64_t outputs, int64_t size, int64_t group_inputs) {
    return build.add(op,
                     {x, build.constant(build.weights({outputs, size, size, group_inputs})), build.noise({outputs})});
  }

  Random random{3};
  Graph graph;
  TestGraph build{graph, random};
  ValueId x = build.input("x", {DType::kFloat32, {1, 7, 6, 4}});
};

TEST_CASE_METHOD(SensitivityFixture, "Gradients agree with differences of the forward run", "[quantizer]") {
  const Window strided{.size = 3, .stride = 2, .pad_before = 1};
  ValueId y = kAbsent;
  SECTION("convolution with a Relu") { y = build.conv(x, 6, 3, 2, Activation::relu()); }
  SECTION("strided convolution") { y = convolve(Conv2d{{{}, strided, strided, 2}}, 6, 3, 2); }
  SECTION("depthwise") { y = build.conv(x, 4, 3, 4, {UnaryKind::kHardSwish}); }
  SECTION("strided depthwise") { y = convolve(Conv2d{{{}, strided, strided, 4}}, 4, 3, 1); }
  SECTION("transposed convolution") { y = convolve(ConvTranspose2d{{{}, strided, strided, 1}}, 5, 3, 4); }
  SECTION("a whole epilogue") {
    y = build.add(FullyConnected{{{UnaryKind::kLeakyRelu}}},
                  {x, build.noise({4, 4}), build.noise({4}), x, build.noise({4}), build.noise({4}), build.noise({4})});
  }
  SECTION("pools") { y = build.add(AveragePool2d{{{2}, {2}}}, {build.add(MaxPool2d{{strided, strided}}, {x})}); }
  SECTION("resizing") { y = build.add(Resize{.axis = 2, .size = 12, .scale = 2}, {x}); }
  SECTION("movement") {
    const ValueId picked = build.add(Gather{{3}}, {x, build.ints({3, 0, 0})});
    const ValueId joined = build.concat({picked, build.slice(x, 3, 1, 2)}, 3);
    y = build.add(Pad{.before = {0, 1, 0, 0}, .after = {0, 0, 2, 0}},
                  {build.transpose(joined, {0, 3, 1, 2}), build.scalar(5)});
  }
  SECTION("squeeze and excitation") {
    const ValueId mean = build.add(Reduce{ReduceKind::kMean, {1, 2}}, {x});
    y = build.binary(BinaryKind::kMul, x, build.dense(mean, 4, {UnaryKind::kSigmoid}));
  }
  SECTION("attention") {
    const ValueId normal = build.add(Normalize{{3, 1}, 1e-3F}, {x, build.noise({4}), build.noise({4})});
    const ValueId scores = build.add(MatMul{}, {normal, build.transpose(x, {0, 1, 3, 2})});
    y = build.add(MatMul{}, {build.add(Softmax{3}, {scores}), x});
  }
  SECTION("a root and a division") {
    const ValueId energy = build.binary(BinaryKind::kAdd, build.binary(BinaryKind::kMul, x, x), build.scalar(0.5F));
    y = build.binary(BinaryKind::kDiv, x, build.unary(UnaryKind::kSqrt, energy));
  }
  build.output(y);

  const Tensor input = random.floats(graph.shape(x));
  const Tensor probe = random.floats(graph.shape(y));
  Tensor found;
  BackwardPass(graph, {}).run(
      {input}, 0,
      {.seed = [&](ValueId, const Tensor&) { return Tensor(probe); },
       .tensor = [&](ValueId id, const Tensor&, const Tensor& gradient) { found = id == x ? gradient : found; },
       .layer = [](const Node&, const Tensor&, const Tensor&) {}});

  // Along the gradient, the probed output has to rise by the gradient's squared length. Along any other direction, by
  // their product.
  constexpr float kStep = 5e-4F;
  const double length = std::sqrt(dot_of(found, found));
  REQUIRE(length > 0);
  for (const Tensor& direction : {found, random.floats(graph.shape(x))}) {
    const auto probed = [&](float step) {
      std::vector<float> moved = input.to_floats();
      for (size_t index = 0; index < moved.size(); ++index) moved[index] += step * direction.data<float>()[index];
      return dot_of(run_graph(graph, {Tensor::of_floats(input.shape(), moved)}).front(), probe);
    };
    CHECK(dot_of(found, direction) ==
          Approx((probed(kStep) - probed(-kStep)) / (2 * kStep)).epsilon(0.02).margin(0.03 * length));
  }
}

TEST_CASE_METHOD(SensitivityFixture, "The profile predicts the loss of rounding a tensor", "[quantizer]") {
  const ValueId hidden = build.named("hidden").conv(x, 16, 3);
  build.output(build.named("head").conv(build.named("middle").conv(hidden, 16, 3, 1, Activation::relu()), 8));
  const TestSamples samples(graph, 32, [&](int) { return random_inputs(graph, random); });
  const Statistics statistics = collect_statistics(graph, samples.set, {});
  const SensitivityProfile profile = measure_profile(graph, statistics, FittingSamples(samples.set), {});

  const Range coarse{.low = -20, .high = 20};
  double predicted = 0;
  for (const ChannelLoss& channel : profile.tensors.at("hidden")) predicted += channel.with_range(coarse);
  QuantPlan plan;
  plan.tensors["hidden"] = {.range = coarse, .quantized_by_producer = true};
  CHECK(predicted == Approx(1 - cosine_on(samples.set, apply_plan(graph, plan), graph)).epsilon(0.25).scale(0));
}

TEST_CASE_METHOD(SensitivityFixture, "A range from few values leaves room for other inputs", "[quantizer]") {
  const ValueId pooled = build.named("pooled").add(Reduce{ReduceKind::kMean, {1, 2}}, {x});
  build.output(build.named("head").dense(pooled, 8));
  const TestSamples samples(graph, 10, [&](int) { return random_inputs(graph, random); });
  const Statistics statistics = collect_statistics(graph, samples.set, {});
  const SensitivityProfile profile = measure_profile(graph, statistics, FittingSamples(samples.set), {});
  std::vector<ScaledChannel> channels;
  for (const ChannelLoss& channel : profile.tensors.at("pooled")) channels.push_back({.loss = &channel});
  const Range range = range_of_least_loss(channels);

  // The mean of 42 values from -1 to 1 has this deviation. Ten samples reach about two of them, and a thousand 3.3.
  const double deviation = std::sqrt(1.0 / 3 / 42);
  CHECK(std::min(-range.low, range.high) > 3.3 * deviation);
  CHECK(range.magnitude() < 16 * deviation);
}

}  // namespace
}  // namespace omf::test
