#include "format/container.h"
#include "optimizer/lower.h"
#include "optimizer/placement.h"
#include "optimizer/storage.h"
#include "quantizer/bias_correction.h"
#include "quantizer/rounding.h"
#include "recipe_fixture.h"

namespace omf::test {
namespace {

TEST_CASE_METHOD(RecipeFixture, "Compensated rounding and bias correction each cut the error of coarse weights",
                 "[quantizer]") {
  add_block();
  const TestSamples samples = smooth_samples(32);
  QuantPlan plan = coarse_plan(samples.set);
  const double nearest = loss(plan);
  const Graph equalized = equalize(graph, plan.gains);
  SECTION("rounding") { CompensatedRounding(equalized, FittingSamples(samples.set), {}).fit(plan); }
  SECTION("bias") { correct_biases(equalized, plan, FittingSamples(samples.set), {}); }
  CHECK(loss(plan) < 0.6 * nearest);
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

TEST_CASE_METHOD(RecipeFixture, "A channel with few weights gets the scale at which they round best", "[quantizer]") {
  build.output(build.named("depthwise").conv(x, 16, 3, 16));
  optimize(graph);
  // With uncorrelated inputs, no weight can make up for another.
  const TestSamples samples(graph, 32, [&](int) { return random_inputs(graph, random); });
  QuantPlan plan;
  plan.layers["depthwise"] = {.precision = Precision::floating(NumberFormat::int8())};
  const auto lost = [&] { return 1 - cosine_on(samples.set, apply_plan(graph, plan), graph); };
  const double at_finest_scale = lost();
  CompensatedRounding(graph, FittingSamples(samples.set), {}).fit(plan);
  CHECK(lost() < 0.7 * at_finest_scale);
}

TEST_CASE_METHOD(RecipeFixture, "Weighted rounding fits the pixels that the outputs depend on", "[quantizer]") {
  // Only the top row of the picture reaches the output. It is the fainter part, and all its channels move together.
  const auto is_top = [](const Shape& at) { return at[1] == 0; };
  const Tensor mask = tabulate({1, 12, 1, 1}, [&](const Shape& at) { return is_top(at) ? 1 : 0; });
  const ValueId sums = build.named("layer").conv(x, 16);
  build.output(build.named("masked").binary(BinaryKind::kMul, sums, build.constant(mask)));
  optimize(graph);
  const auto pictures = [&](int count) {
    return TestSamples(graph, count, [&](int) {
      const Lookup shared(random.floats({1, 12, 12, 1}, -1, 1));
      return std::vector{
          tabulate(graph.shape(x), [&](const Shape& at) { return is_top(at) ? shared(at) : 2 * random.real(); })};
    });
  };
  const TestSamples fitting = pictures(16);
  const TestSamples unseen = pictures(8);
  const auto lost = [&](PatchChoice choice) {
    QuantPlan plan;
    plan.layers["layer"] = {.precision = Precision::floating(NumberFormat::integer(4))};
    CompensatedRounding(graph, FittingSamples(fitting.set), {}, choice).fit(plan);
    return 1 - cosine_on(unseen.set, apply_plan(graph, plan), graph);
  };
  CHECK(lost(PatchChoice::kBySensitivity) < 0.6 * lost(PatchChoice::kEvenly));
}

TEST_CASE_METHOD(RecipeFixture, "Weighted rounding leaves the mean of each sum as it was", "[quantizer]") {
  // The inputs vary by little around 10, so a rounded weight would move every sum by much the same amount.
  build.output(build.named("layer").conv(x, 8));
  optimize(graph);
  const TestSamples samples(graph, 16, [&](int) { return std::vector{random.floats(graph.shape(x), 9.99F, 10.01F)}; });
  QuantPlan plan;
  plan.layers["layer"] = {.precision = Precision::floating(NumberFormat::integer(4))};
  CompensatedRounding(graph, FittingSamples(samples.set), {}, PatchChoice::kBySensitivity).fit(plan);
  const std::vector<Tensor> mean{tabulate(graph.shape(x), [](const Shape&) { return 10; })};
  CHECK_CLOSE(run_graph(apply_plan(graph, plan), mean).front(), run_graph(graph, mean).front(), 1e-3);
}

TEST_CASE_METHOD(RecipeFixture, "Fitting a plan again gives the weights of weighted rounding", "[quantizer]") {
  add_block();
  const TestSamples samples = smooth_samples(24);
  const QuantPlan found = thorough_recipe(samples.set).plan;
  REQUIRE(found.weighted_rounding);
  QuantPlan loaded = found;
  for (auto& [name, layer] : loaded.layers) layer = {.precision = layer.precision};
  refit(graph, loaded, cpu, samples.set, {});
  const auto file = [&](const QuantPlan& plan) {
    return write_container({{lower(apply_plan(equalize(graph, plan.gains), plan)).program}});
  };
  CHECK((file(loaded) == file(found)));
}

}  // namespace
}  // namespace omf::test
