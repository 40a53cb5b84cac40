#include "format/container.h"
#include "helpers/allocations.h"
#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "helpers/random_graph.h"
#include "optimizer/legalize.h"
#include "optimizer/lower.h"
#include "optimizer/optimize.h"
#include "optimizer/placement.h"
#include "optimizer/storage.h"
#include "quantizer/bias_correction.h"
#include "quantizer/equalize.h"
#include "quantizer/gains.h"
#include "quantizer/rounding.h"
#include "runtime-lite/session.h"

namespace omf::test {
namespace {

const Activation kRelu = Activation::relu();

const RecipeStep& step_named(const Quantization& result, const std::string& name) {
  const auto step = std::ranges::find(result.steps, name, &RecipeStep::name);
  REQUIRE(step != result.steps.end());
  return *step;
}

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
    for (auto& [name, layer] : plan.layers) layer = {.precision = Precision::integer(NumberFormat::integer(4))};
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
  CHECK_FALSE(plan.layers.at("sensitive").is_integer());
  CHECK(float_share(graph, plan) < 0.01);
  CHECK(loss(plan) < 0.2 * loss(quantize(graph, samples.set, {cpu, RangeRule::kMinMax}).result.plan));
}

TEST_CASE_METHOD(RecipeFixture, "A rare sample far beyond the others does not set the ranges", "[quantizer]") {
  add_block();
  // A few pixels of one sample are so large that, if they were covered, all the others would share two levels.
  const TestSamples samples(graph, 30, [&](int sample) {
    std::vector<float> values = random.floats(graph.shape(x), 0, 2).to_floats();
    if (sample == 7) std::fill_n(values.begin(), 160, 1000);
    return std::vector{Tensor::of_floats(graph.shape(x), values)};
  });
  const Quantization result = quantize(graph, samples.set, {cpu}).result;
  REQUIRE(result.skipped.size() == 1);
  CHECK(result.skipped.name(0) == samples.set.name(7));
  CHECK(step_named(result, "outlying samples").kept);
  CHECK(result.plan.skips_outliers);
  CHECK(result.plan.tensors.at("x").range.high <= 2);
  CHECK(quantize(graph, samples.set, {cpu, RangeRule::kMinMax}).result.plan.tensors.at("x").range.high == 1000);
  CHECK(quantize(graph, smooth_samples(30).set, {cpu}).result.skipped.empty());
}

TEST_CASE_METHOD(RecipeFixture, "Without a gate, the budget caps the share in float", "[quantizer]") {
  for (int layer = 0; layer < 10; ++layer) build.output(build.conv(x, 16, 3));
  optimize(graph);
  const double cap = GENERATE(0.0, 0.19, 0.45);
  // No plan with a layer in INT8 meets this target, so only the cap can end the search.
  const RecipeBudget budget{.target_loss = 1e-9, .max_float_share = cap, .negligible_loss = 0};
  const QuantPlan plan = quantize(graph, smooth_samples(16).set, {.constraints = cpu, .budget = budget}).result.plan;
  CHECK(float_share(graph, plan) == Approx(std::floor(cap * 10) / 10));
}

TEST_CASE_METHOD(RecipeFixture, "A size limit takes bits from the weights, and keeps the NPU's one weight scale",
                 "[quantizer]") {
  build.output(build.named("dense").dense(build.reshape(x, {1, 12 * 12 * 16}), 32));
  optimize(graph);
  const Soc soc = load_soc("npu310");
  place_by_rules(graph, soc, {});
  const auto bits = [](const QuantPlan& plan) { return plan.layers.at("dense").precision.weights.bits; };
  const Quantized small =
      quantize(graph, smooth_samples(16).set, {.constraints = {soc}, .max_bytes = 6, .file_bytes = bits});
  CHECK(bits(small.result.plan) == 6);
  const Node& layer = *std::ranges::find_if(small.graph.nodes, &Node::is_layer);
  REQUIRE(soc.needs_per_tensor_weights(layer));
  REQUIRE(small.graph.is_integer_layer(layer));
  const Tensor& weights = *small.graph.constant(layer.inputs[Layer::kWeights]);
  const std::vector<float>& scales = weights.type().encoding.scales;
  CHECK(std::ranges::min(scales) == std::ranges::max(scales));
  CHECK(largest_magnitude(weights) == Approx(31 * scales.front()));
}

TEST_CASE_METHOD(RecipeFixture, "What the recipe leaves on an NPU is still legal there", "[quantizer]") {
  add_block();
  const Soc soc = load_soc(GENERATE("npu310", "kirin", "nnrt"));
  INFO(soc.name);
  legalize(graph, soc);
  place_by_rules(graph, soc, {});
  const Graph quantized = quantize(graph, smooth_samples(16).set, {{soc}}).graph;
  int layers_on_npu = 0;
  for (const Node& node : quantized.nodes) {
    if (!node.is_layer() || !node.placement.on_npu()) continue;
    ++layers_on_npu;
    CHECK(soc.objections(quantized, node).empty());
  }
  CHECK(layers_on_npu == 4);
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

  const ChannelGains gains =
      choose_gains(graph, collect_statistics(graph, samples.set, {}), Equalization::kEverywhere, load_soc("cpu"));
  CHECK_CLOSE(run_graph(equalize(graph, gains), inputs).front(), run_graph(graph, inputs).front(), 1e-4);

  const auto rule = seed % 2 == 0 ? std::optional(RangeRule::kMinMax) : std::nullopt;
  const Graph quantized = quantize(graph, samples.set, {{load_soc("cpu")}, rule}).graph;
  const TestSamples unseen(graph, 8, [&](int) { return random_inputs(graph, random); });
  CHECK(cosine_on(unseen.set, quantized, graph) > 0.99);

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
