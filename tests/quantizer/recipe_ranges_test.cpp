#include "quantizer/analysis.h"
#include "quantizer/sensitivity/range_search.h"
#include "recipe_fixture.h"

namespace omf::test {
namespace {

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
  CHECK(result.plan.tensors.at("x").range.high < 2.1);
  CHECK(quantize(graph, samples.set, {cpu, RangeRule::kMinMax}).result.plan.tensors.at("x").range.high == 1000);
  CHECK(quantize(graph, smooth_samples(30).set, {cpu}).result.skipped.empty());
}

TEST_CASE_METHOD(RecipeFixture, "Ranges get tighter unless the held-back samples need the room", "[quantizer]") {
  add_block();
  // Values with a long tail leave it open how far other inputs go.
  const double reach_of_held_back = GENERATE(0.8, 2.0);
  const TestSamples samples = samples_by_use(
      30, [&](bool is_held_back) { return -std::log(uniform(1) + 1e-9) * (is_held_back ? reach_of_held_back : 1); });
  const Quantization result = thorough_recipe(samples.set);
  const auto tightens = [](const RecipeStep& step) { return step.name == "tighter ranges" && step.kept; };
  CHECK(std::ranges::any_of(result.steps, tightens) == (reach_of_held_back < 1));
}

TEST_CASE_METHOD(RecipeFixture, "Faint channels that the model hardly uses keep no layer in float", "[quantizer]") {
  build.output(build.named("mix").conv(build.named("depthwise").conv(x, 16, 3, 16, Activation::relu()), 8));
  optimize(graph);
  const TestSamples samples(graph, 16, [&](int) {
    return std::vector{tabulate(graph.shape(x), [&](const Shape& at) { return uniform(at[3] < 8 ? 1 : 1e-4); })};
  });
  const auto is_integer = [&](const std::optional<RangeRule>& rule) {
    const QuantizeOptions options{
        .constraints = cpu, .rule = rule, .budget = {.max_float_share = 0, .negligible_loss = 0}};
    const Quantized quantized = quantize(graph, samples.set, options);
    CHECK(cosine_on(samples.set, quantized.graph, graph) > 0.999);
    return quantized.result.plan.layers.at("depthwise").is_integer();
  };
  CHECK(!is_integer(RangeRule::kMinMax));  // Statistics alone cannot tell that they do not matter.
  CHECK(is_integer(std::nullopt));
}

TEST_CASE_METHOD(RecipeFixture, "With few samples, the ranges cover the held-back ones in the end", "[quantizer]") {
  add_block();
  const TestSamples samples = samples_by_use(12, [&](bool is_held_back) { return uniform(is_held_back ? 4 : 2); });
  const Quantization result = thorough_recipe(samples.set);
  CHECK(step_named(result, "ranges from all samples").kept);
  CHECK(result.plan.tensors.at("x").observed.high == Approx(4).margin(0.1));
}

TEST_CASE_METHOD(RecipeFixture, "Channels that lie on opposite sides of zero are turned the same way", "[quantizer]") {
  // No offset can move them, since the layer that reads them pads with zeros.
  const Tensor weights =
      tabulate({16, 1, 1, 16}, [](const Shape& at) { return at[0] != at[3] ? 0 : (at[0] % 2 == 0 ? 1 : -1); });
  const ValueId leaning = build.named("leaning").add(Conv2d{}, {x, build.constant(weights), build.noise({16})});
  build.output(build.named("depthwise").conv(leaning, 16, 3, 16, Activation::relu()));
  optimize(graph);
  const TestSamples samples = samples_by_use(24, [&](bool) { return uniform(20); });
  QuantPlan plan = thorough_recipe(samples.set).plan;

  const std::vector<float>& gains = plan.gains.factors.at("leaning");
  for (size_t channel = 0; channel < gains.size(); ++channel) CHECK((gains[channel] < 0) == (channel % 2 == 1));
  const Range range = plan.tensors.at("leaning").range;
  CHECK(-range.low < 0.2 * range.high);
  const std::vector<Tensor> inputs = samples.set.load(0);
  CHECK_CLOSE(run_graph(equalize(graph, plan.gains), inputs).front(), run_graph(graph, inputs).front(), 1e-4);

  // A parameter file could ask for the same where it would change the result.
  const Graph other = [&] {
    Graph pooled = graph;
    Builder builder(pooled);
    pooled.outputs.push_back({"largest", builder.add(MaxPool2d{{{2, 2}, {2, 2}}}, {pooled.nodes.front().output()})});
    return pooled;
  }();
  CHECK_THROWS_AS(equalize(other, plan.gains), Error);
}

TEST_CASE_METHOD(RecipeFixture, "Channels that lie off centre get offsets, and stay INT8", "[quantizer]") {
  // Each channel varies by a fiftieth of its distance from zero, so no gain could give it more than a few levels.
  std::vector<float> offsets(16);
  for (size_t channel = 0; channel < offsets.size(); ++channel) offsets[channel] = channel % 2 == 0 ? 100 : -100;
  const ValueId moved = build.binary(BinaryKind::kAdd, build.named("first").conv(x, 16, 3), build.floats(offsets));
  const Tensor weights = build.weights({8, 16});
  std::vector<float> bias(8);
  const std::vector<float> values = weights.to_floats();
  for (size_t index = 0; index < values.size(); ++index) bias[index / 16] -= values[index] * offsets[index % 16];
  build.output(build.named("second").add(FullyConnected{}, {moved, build.constant(weights), build.floats(bias)}));
  optimize(graph);
  const QuantPlan plan = quantize(graph, smooth_samples(24).set, {.constraints = cpu, .budget = {0.0}}).result.plan;
  CHECK(plan.gains.offsets.contains("first"));
  CHECK(float_share(graph, plan) == 0);
  CHECK(loss(plan) < 1e-3);
}

TEST_CASE_METHOD(RecipeFixture, "Ranges are widened at open ends only", "[quantizer]") {
  build.output(build.conv(build.named("rectified").conv(x, 16, 3, 1, Activation::relu()), 8));
  optimize(graph);
  // Like pixels, the input ends at the same values in every sample.
  const TestSamples samples(graph, 16, [&](int) {
    return std::vector{
        tabulate(graph.shape(x), [&](const Shape&) { return std::clamp(2 * random.real(), -1.0F, 1.0F); })};
  });
  const Statistics statistics = collect_statistics(graph, samples.set, {});
  const SensitivityProfile profile = measure_profile(graph, statistics, FittingSamples(samples.set), {});
  const Analysis analysis(graph, statistics, {});
  const auto tensors_with = [&](float widening) {
    const std::vector<Range> ranges = choose_ranges(analysis.groups(), tensor_names(graph), profile, {}, widening, {});
    return analysis.plan(ranges, "", cpu).tensors;
  };
  const auto plain = tensors_with(1);
  const auto wider = tensors_with(1.25F);
  CHECK(wider.at("rectified").range.high == Approx(1.25 * plain.at("rectified").range.high));
  CHECK(wider.at("rectified").range.low == 0);
  CHECK(wider.at("x").range.low == -1);
  CHECK(wider.at("x").range.high == 1);
}

}  // namespace
}  // namespace omf::test
