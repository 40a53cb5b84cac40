// Ranges that no single 8-bit scale can serve, under every calibration method.

#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "optimizer/optimize.h"

namespace omf::test {
namespace {

class GuardFixture {
 protected:
  /// Quantizes, checks the accuracy on other samples, and gives the share of compute left in float.
  double check_accuracy() {
    const std::optional<RangeRule> rule = GENERATE(as<std::optional<RangeRule>>(), std::nullopt, RangeRule::kMinMax,
                                                   RangeRule::kKl, RangeRule::kPercentile, RangeRule::kMse);
    INFO((rule ? name_of(*rule) : "auto"));
    optimize(graph);
    const auto make = [&](int) { return random_inputs(graph, random); };
    const Quantized quantized = quantize(graph, TestSamples(graph, 24, make).set, {{load_soc("cpu")}, rule});
    CHECK(cosine_on(TestSamples(graph, 8, make).set, quantized.graph, graph) > 0.995);
    return float_share(graph, quantized.result.plan);
  }
  /// `first` for channel 0, `rest` for the others.
  ValueId channel_factors(float first, float rest) {
    return build.constant(tabulate({kChannels}, [&](const Shape& at) { return at[0] == 0 ? first : rest; }));
  }

  static constexpr int64_t kChannels = 16;
  Random random{1};
  Graph graph;
  TestGraph build{graph, random};
  ValueId x = build.input("x", {DType::kFloat32, {1, 12, 12, kChannels}});
};

TEST_CASE_METHOD(GuardFixture, "An attention mask does not drown the scores", "[quantizer]") {
  const float masked = GENERATE(-1e4F, -3.4e38F, -kInfinity);
  const ValueId mask = build.constant(tabulate({12}, [&](const Shape& at) { return at[0] < 9 ? 0 : masked; }));
  const ValueId weights = build.add(Softmax{3}, {build.binary(BinaryKind::kAdd, build.dense(x, 12), mask)});
  build.output(build.dense(build.add(MatMul{}, {weights, x}), 8));
  check_accuracy();
}

TEST_CASE_METHOD(GuardFixture, "Scores keep their precision beside boxes", "[quantizer]") {
  const ValueId boxes = build.binary(BinaryKind::kMul, build.conv(x, 4), build.scalar(640));
  const ValueId both = build.concat({boxes, build.conv(x, 4, 1, 1, {UnaryKind::kSigmoid})}, 3);
  const ValueId pooled = build.add(MaxPool2d{{{2}, {2}}}, {both});
  build.output(build.slice(pooled, 3, 0, 4));
  build.output(build.slice(pooled, 3, 4, 4));
  CHECK(check_accuracy() == 0);
}

TEST_CASE_METHOD(GuardFixture, "An outlier depthwise channel is equalized", "[quantizer]") {
  x = build.binary(BinaryKind::kMul, build.conv(x, kChannels, 3, kChannels), channel_factors(1000, 1));
  x = build.conv(build.add(Unary{Activation::relu()}, {x}), kChannels, 3, kChannels);
  build.output(build.conv(build.binary(BinaryKind::kMul, x, channel_factors(0.001F, 1)), 8));
  CHECK(check_accuracy() == 0);
}

TEST_CASE_METHOD(GuardFixture, "An outlier channel of a normalization is moved into the weights", "[quantizer]") {
  x = build.add(Normalize{{3, 1}, 1e-5F}, {x, channel_factors(300, 1), channel_factors(100, 0.1F)});
  const Tensor weights =
      tabulate({8, kChannels}, [&](const Shape& at) { return random.real() / (at[1] == 0 ? 300 : 1); });
  build.output(build.add(FullyConnected{}, {x, build.constant(weights), build.noise({8})}));
  CHECK(check_accuracy() == 0);
}

TEST_CASE_METHOD(GuardFixture, "An activation that is always zero does no harm", "[quantizer]") {
  const ValueId dead =
      build.add(Unary{Activation::relu()}, {build.binary(BinaryKind::kSub, build.conv(x, 4), build.scalar(100))});
  build.output(build.binary(BinaryKind::kAdd, build.conv(dead, 8), build.conv(x, 8)));
  check_accuracy();
}

TEST_CASE_METHOD(GuardFixture, "A dead or tiny weight channel keeps its bias", "[quantizer]") {
  x = build.binary(BinaryKind::kMul, build.conv(x, kChannels), channel_factors(GENERATE(0.0F, 1e-12F, 1e-40F), 1));
  x = build.binary(BinaryKind::kAdd, x, channel_factors(3, 0));
  build.output(x);
  build.output(build.slice(x, 3, 0, 2));
  CHECK(check_accuracy() == 0);
}

}  // namespace
}  // namespace omf::test
