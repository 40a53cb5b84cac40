#include "calibration/statistics/outliers.h"
#include "format/container.h"
#include "helpers/allocations.h"
#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "helpers/random_graph.h"
#include "optimizer/lower.h"
#include "optimizer/optimize.h"
#include "quantizer/bias_correction.h"
#include "quantizer/equalize.h"
#include "quantizer/rounding.h"
#include "runtime-lite/session.h"

namespace omf::test {
namespace {

const Activation kRelu = Activation::relu();

class RecipeFixture {
 protected:
  /// Neighbouring values are alike, as in a picture.
  TestSamples smooth_samples(int count) {
    return {graph, count, [&](int) {
              const Lookup level(random.floats({1, 12, 1, 1}, 0, 2));
              return std::vector{
                  tabulate(graph.shape(x), [&](const Shape& at) { return level(at) + 0.2 * random.real(); })};
            }};
  }
  void add_block() {
    ValueId y = build.named("expand").conv(x, 32, 1, 1, kRelu);
    y = build.named("depthwise").conv(y, 32, 3, 32, kRelu);
    y = build.binary(BinaryKind::kAdd, build.named("project").conv(y, 16), x);
    build.output(build.named("head").conv(build.add(MaxPool2d{{{2, 2}, {2, 2}}}, {y}), 8, 3));
    optimize(graph);
  }
  QuantPlan coarse_plan(const SampleSet& samples) const {
    QuantPlan plan = quantize(graph, samples, {cpu, RangeRule::kMinMax}).result.plan;
    for (auto& [name, layer] : plan.layers) layer = {.weight_bits = 4};
    return plan;
  }
  double loss(const QuantPlan& plan) {
    return 1 - cosine_on(smooth_samples(8).set, apply_plan(equalize(graph, plan.gains), plan), graph);
  }

  Random random{1};
  Graph graph;
  TestGraph build{graph, random};
  ValueId x = build.input("x", {DType::kFloat32, {1, 12, 12, 16}});
  Constraints cpu{load_soc("cpu")};
};

TEST_CASE_METHOD(RecipeFixture, "Tensors stay INT8 between layers, whose weights are scaled per channel",
                 "[quantizer]") {
  add_block();
  const Graph quantized = quantize(graph, smooth_samples(16).set, {cpu, RangeRule::kMinMax}).graph;
  CHECK(outline(quantized) == "Convert Conv2d Conv2d Conv2d MaxPool2d Conv2d");
  for (const Node& node : quantized.nodes) {
    if (!node.is_layer()) continue;
    CHECK(quantized.is_integer_layer(node));
    CHECK(std::ssize(quantized.type(node.inputs[Layer::kWeights]).encoding.scales) ==
          quantized.type(node.output()).channels());
  }
}

TEST_CASE_METHOD(RecipeFixture, "Compensated rounding and bias correction each cut the error of coarse weights",
                 "[quantizer]") {
  add_block();
  const TestSamples samples = smooth_samples(32);
  QuantPlan plan = coarse_plan(samples.set);
  const double nearest = loss(plan);
  const Graph equalized = equalize(graph, plan.gains);
  SECTION("rounding") { CompensatedRounding(equalized, samples.set, {}).fit(plan); }
  SECTION("bias") { correct_biases(equalized, plan, samples.set, {}); }
  CHECK(loss(plan) < 0.6 * nearest);
}

TEST_CASE_METHOD(RecipeFixture, "The sensitive layer is the one that stays in float", "[quantizer]") {
  // The offset takes nearly all of the levels, and cannot be equalized away.
  ValueId y = build.named("wide").conv(x, 16, 3);
  y = build.named("offset").binary(BinaryKind::kAdd, build.unary(UnaryKind::kSin, y), build.scalar(80));
  y = build.named("sensitive")
          .add(Conv2d{{{}, {}, {}, 16}}, {y, build.constant(tabulate({16, 1, 1, 1}, [](const Shape&) { return 1; })),
                                          build.floats(std::vector<float>(16, -80))});
  build.output(build.named("head").conv(y, 16, 3));
  optimize(graph);
  const TestSamples samples = smooth_samples(24);
  const QuantPlan plan = quantize(graph, samples.set, {cpu}).result.plan;
  CHECK_FALSE(plan.layers.at("sensitive").int8);
  CHECK(float_share(graph, plan) < 0.01);
  CHECK(loss(plan) < 0.2 * loss(quantize(graph, samples.set, {cpu, RangeRule::kMinMax}).result.plan));
}

TEST_CASE_METHOD(RecipeFixture, "A rare sample far beyond the others does not set the ranges", "[quantizer]") {
  add_block();
  const TestSamples samples(
      graph, 30, [&](int sample) { return std::vector{random.floats(graph.shape(x), 0, sample == 7 ? 60 : 2)}; });
  const SampleSet outliers = outlying_samples(graph, samples.set, {});
  REQUIRE(outliers.size() == 1);
  CHECK(outliers.name(0) == "1007.npz");
  CHECK(outlying_samples(graph, smooth_samples(30).set, {}).empty());
}

TEST_CASE_METHOD(RecipeFixture, "The result does not depend on the number of threads", "[quantizer]") {
  add_block();
  const TestSamples samples = smooth_samples(24);
  const auto file = [&](int threads) {
    return write_container({{lower(quantize(graph, samples.set, {cpu}, threads).graph).program}});
  };
  CHECK((file(1) == file(3)));
}

TEST_CASE("Random graphs are unchanged by equalization, accurate in INT8, and run without allocating", "[quantizer]") {
  const uint32_t seed = GENERATE(range(0U, 60U));
  Random random(seed);
  Graph graph = random_graph(random, 14);
  optimize(graph);
  INFO("seed " << seed << ": " << outline(graph));
  const TestSamples samples(graph, 16, [&](int) { return random_inputs(graph, random); });
  const std::vector<Tensor> inputs = samples.set.load(0);

  const ChannelGains gains = choose_gains(graph, collect_statistics(graph, samples.set, {}), Equalization::kFull);
  CHECK_CLOSE(run_graph(equalize(graph, gains), inputs).front(), run_graph(graph, inputs).front(), 1e-4);

  const auto rule = seed % 2 == 0 ? std::optional(RangeRule::kMinMax) : std::nullopt;
  const Graph quantized = quantize(graph, samples.set, {{load_soc("cpu")}, rule}).graph;
  CHECK(cosine_on(samples.set, quantized, graph) > 0.99);

  const Executable executable(lower(quantized).program);
  Session session(executable, 2);
  session.set_inputs(inputs);
  const int64_t before = allocation_count();
  session.run();
  const int64_t after = allocation_count();
  CHECK(after == before);
}

}  // namespace
}  // namespace omf::test
