#include "format/container.h"
#include "helpers/allocations.h"
#include "helpers/random_graph.h"
#include "optimizer/integer_kernels.h"
#include "optimizer/legalize.h"
#include "optimizer/lower.h"
#include "optimizer/placement.h"
#include "quantizer/recipe/loss.h"
#include "quantizer/recipe/trials.h"
#include "quantizer/sensitivity/scale_search.h"
#include "recipe_fixture.h"
#include "runtime-lite/session.h"

namespace omf::test {
namespace {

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

TEST_CASE_METHOD(RecipeFixture, "What the recipe leaves on an NPU is still legal there", "[quantizer]") {
  add_block();
  const Soc soc = load_soc(GENERATE("npu310", "kirin", "nnrt"));
  INFO(soc.name);
  split_for_integer_kernels(graph, soc.mixed_formats);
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

TEST_CASE_METHOD(RecipeFixture, "Held-back samples shape nothing, and the steps report what they measure",
                 "[quantizer]") {
  add_block();
  // The held-back samples reach further than all the others.
  const TestSamples samples = samples_by_use(20, [&](bool is_held_back) { return uniform(is_held_back ? 2.2 : 2); });
  const Quantized quantized = quantize(graph, samples.set, {cpu});
  CHECK(quantized.result.held_back_samples == 6);
  CHECK(quantized.result.plan.tensors.at("x").observed.high <= 2);

  const auto last_kept = std::find_if(quantized.result.steps.rbegin(), quantized.result.steps.rend(),
                                      [](const RecipeStep& step) { return step.kept; });
  CHECK(last_kept->cosine ==
        Approx(cosine_on(split_samples(samples.set).held_back, quantized.graph, graph)).epsilon(1e-9));
  CHECK(quantize(graph, samples.set.spread(7), {cpu}).result.held_back_samples == 0);
}

TEST_CASE_METHOD(RecipeFixture, "The loss sees what a cosine cannot", "[quantizer]") {
  const ValueId features = build.reshape(x, {1, 12 * 12 * 16});
  const auto loss_between = [&](const std::function<ValueId(bool is_wrong)>& make_output) {
    const ValueId right = make_output(false);
    const ValueId wrong = make_output(true);
    Graph reference = graph;
    reference.outputs = {{"y", right}};
    reference.remove_dead_nodes();
    Graph candidate = graph;
    candidate.outputs = {{"y", wrong}};
    candidate.remove_dead_nodes();
    const TestSamples samples(graph, 16, [&](int) { return random_inputs(graph, random); });
    const Loss found = LossMeter(reference, samples.set, cpu.soc, {}).measure(candidate);
    CHECK(found.worst_cosine > 0.999);
    return found.worst;
  };
  const auto plus = [&](ValueId value, float offset) {
    return build.binary(BinaryKind::kAdd, value, build.scalar(offset));
  };
  SECTION("a single score") {
    const ValueId logit = build.slice(features, 1, 0, 1);
    CHECK(loss_between([&](bool is_wrong) { return build.unary(UnaryKind::kSigmoid, plus(logit, is_wrong ? 1 : 0)); }) >
          0.01);
  }
  SECTION("a class number") {
    CHECK(loss_between([&](bool is_wrong) {
            const ValueId best = build.add_all(TopK{.axis = 1}, {build.slice(features, 1, is_wrong ? 1 : 0, 8)})[1];
            return build.binary(BinaryKind::kAdd, best, build.scalar(1, DType::kInt64));
          }) > 0.5);
  }
  SECTION("a wrong scale") {
    CHECK(loss_between([&](bool is_wrong) {
            return build.binary(BinaryKind::kMul, features, build.scalar(is_wrong ? 2 : 1));
          }) > 0.1);
  }
  SECTION("an error beside an offset") {
    CHECK(loss_between([&](bool is_wrong) { return plus(build.slice(features, 1, is_wrong ? 8 : 0, 8), 500); }) > 0.1);
  }
}

TEST_CASE_METHOD(RecipeFixture, "Sensitivity is measured on the logits behind a confident softmax", "[quantizer]") {
  const ValueId logits = build.named("classifier").dense(build.reshape(x, {1, 12 * 12 * 16}), 4);
  const ValueId sure = build.named("").binary(BinaryKind::kAdd, logits, build.floats({50, 0, 0, 0}));
  build.output(build.add(Softmax{1}, {sure}));
  optimize(graph);
  QuantPlan coarse;
  coarse.layers["classifier"] = {.precision = Precision::floating(NumberFormat::integer(4))};
  const TestSamples samples = smooth_samples(8);
  CHECK(cosine_on(samples.set, apply_plan(graph, coarse), graph) == Approx(1).epsilon(1e-12));
  CHECK(trial_losses(graph, {coarse}, FittingSamples(samples.set), {}).front() > 1e-6);
}

TEST_CASE("A plan fits a shape at which a layer has another form", "[quantizer]") {
  // With several rows, the NPU gets the product as a convolution, which alone may have a scale per channel.
  const Soc soc = load_soc("npu310");
  const auto model_with_rows = [&](int64_t rows) {
    Random same_weights(1);
    Graph graph;
    TestGraph build(graph, same_weights);
    const ValueId input = build.input("x", {DType::kFloat32, {1, rows, 32}});
    const ValueId hidden = build.named("first").dense(input, 32, Activation::relu());
    build.output(build.named("second").dense(hidden, 16));
    optimize(graph);
    legalize(graph, soc);
    place_by_rules(graph, soc, {});
    return graph;
  };
  const auto [calibrated_rows, other_rows] = GENERATE(std::pair(1, 5), std::pair(5, 1), std::pair(5, 7));
  const Graph calibrated = model_with_rows(calibrated_rows);
  const Graph other = model_with_rows(other_rows);
  Random random(2);
  const TestSamples samples(calibrated, 64, [&](int) { return random_inputs(calibrated, random); });
  const QuantPlan plan = plan_for_shape(quantize(calibrated, samples.set, {{soc}}).result.plan, calibrated, other, soc);

  const Graph quantized = apply_plan(equalize(other, plan.gains), plan);
  for (const Node& node : quantized.nodes) {
    if (!node.is_layer()) continue;
    CHECK(quantized.is_integer_layer(node));
    const std::vector<float>& scales = quantized.type(node.inputs[Layer::kWeights]).encoding.scales;
    if (soc.needs_per_tensor_weights(node)) CHECK(std::ranges::min(scales) == std::ranges::max(scales));
  }
  CHECK(cosine_on(TestSamples(other, 8, [&](int) { return random_inputs(other, random); }).set, quantized, other) >
        0.999);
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

  const Statistics statistics = collect_statistics(graph, samples.set, {});
  const SensitivityProfile profile = measure_profile(graph, statistics, FittingSamples(samples.set), {});
  const ChannelGains gains = gains_of_least_loss(graph, statistics, profile, load_soc("cpu"), {});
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
