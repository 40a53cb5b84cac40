#include "quantizer/recipe/loss.h"
#include "recipe_fixture.h"

namespace omf::test {
namespace {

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
  const Quantization result = quantize(graph, samples.set, {cpu}).result;
  const QuantPlan& plan = result.plan;
  CHECK_FALSE(plan.layers.at("sensitive").is_integer());
  CHECK(float_share(graph, plan) < 0.01);
  CHECK(loss(plan) < 0.2 * (1 - step_named(result, "minmax").cosine));
}

TEST_CASE_METHOD(RecipeFixture, "Without a gate, the budget caps the share in float", "[quantizer]") {
  for (int layer = 0; layer < 10; ++layer) build.output(build.conv(x, 16, 3));
  optimize(graph);
  const double cap = GENERATE(0.0, 0.19, 0.45);
  // No plan with a layer in INT8 meets this target, so only the cap can end the search.
  const RecipeBudget budget{.max_float_share = cap, .target_loss = 1e-9, .negligible_loss = 0};
  const Quantization result = quantize(graph, smooth_samples(16).set, {.constraints = cpu, .budget = budget}).result;
  CHECK(float_shares(graph, result.plan).chosen == Approx(std::floor(cap * 10) / 10));
  CHECK(result.budget_ended_search);
}

TEST_CASE_METHOD(RecipeFixture, "The gate's own samples get a say only if they still miss it", "[quantizer]") {
  add_block();
  const TestSamples samples = smooth_samples(24);
  const SampleSet held_back = split_samples(samples.set).held_back;
  const double usual = cosine_on(held_back, quantize(graph, samples.set, {cpu}).graph, graph);
  const double goal = 1 - (1 - usual) / 3;
  const auto search = [&](const SampleSet& gate_samples) {
    return quantize(graph, samples.set,
                    {.constraints = cpu, .gates = {.min_cosine = goal}, .gate_samples = gate_samples});
  };

  const Quantized alike = search(held_back);
  CHECK(alike.result.steps.back().name == "search for --min-cosine");
  CHECK(cosine_on(held_back, alike.graph, graph) >= goal);
  CHECK_FALSE(alike.result.used_gate_samples);

  const TestSamples wider(graph, 4, [&](int) { return std::vector{random.floats(graph.shape(x), -6, 6)}; });
  const Quantized unlike = search(wider.set);
  CHECK(cosine_on(wider.set, unlike.graph, graph) >= goal);
  CHECK(unlike.result.used_gate_samples);
}

TEST_CASE_METHOD(RecipeFixture, "A gate on the task gets the fewest layers in float that meet it", "[quantizer]") {
  // Ten layers with equal shares of the work, and of the error.
  std::vector<ValueId> parts(10);
  for (ValueId& part : parts) part = build.conv(x, 16);
  build.output(build.concat(parts, 3));
  optimize(graph);
  const ModelInterface ports{.inputs = Signature::of(graph, graph.inputs),
                             .outputs = Signature::of(graph, graph.outputs)};
  const ModelTask task{.task = Task(TaskKind::kRegress, ports)};
  const TestSamples samples(graph, 24, [&](int) { return random_inputs(graph, random); });
  LossMeter meter(graph, split_samples(samples.set).held_back, cpu.soc, {}, task);
  const auto search = [&](double agreement, std::optional<double> max_float_share = {}) {
    return quantize(
        graph, samples.set,
        {.constraints = cpu, .task = task, .gates = {.min_agreement = agreement}, .budget = {max_float_share}});
  };

  const Quantized loose = search(0.5);
  CHECK(float_share(graph, loose.result.plan) == 0);
  // Agreement falls with the root of the error's energy, of which this leaves 55%.
  const double goal = 1 - std::sqrt(0.55) * (1 - meter.measure(loose.graph).agreement);
  const Quantized strict = search(goal);
  CHECK(meter.measure(strict.graph).agreement >= goal);
  CHECK(float_share(graph, strict.result.plan) == Approx(0.5).margin(0.11));
  CHECK_FALSE(strict.result.budget_ended_search);

  const Quantized capped = search(goal, 0.25);
  CHECK(float_share(graph, capped.result.plan) == Approx(0.2));
  CHECK(capped.result.budget_ended_search);
}

TEST_CASE_METHOD(RecipeFixture, "A gate on a labelled metric reverts the layer that decides", "[quantizer]") {
  // Four classes are so close that a step of their weights swaps them. The many others never win.
  const ValueId features = build.add(Reduce{ReduceKind::kMax, {1, 2}}, {x});
  const ValueId row = build.reshape(features, {1, 16});
  const auto classes = [&](const char* name, int64_t count, double common, double own) {
    const Tensor weights = tabulate({count, 16}, [&](const Shape&) { return common + own * random.real(); });
    const ValueId bias = build.floats(std::vector<float>(count));
    return build.named(name).add(FullyConnected{}, {row, build.constant(weights), bias});
  };
  const ValueId close = classes("close", 4, 1, 0.004);
  build.output(build.concat({close, classes("far", 60, 0, 0.001)}, 1));
  optimize(graph);
  const auto samples_of = [&](int count) {
    return TestSamples(graph, count, [&](int) {
      const Lookup level(random.floats({1, 1, 1, 16}, 0, 1));
      return std::vector{tabulate(graph.shape(x), [&](const Shape& at) { return std::pow(level(at), 4); })};
    });
  };
  const TestSamples calibration = samples_of(24);
  const TestSamples judged = samples_of(50);
  const auto top_class = [&](const Graph& model, size_t sample) {
    const std::vector<float> scores = run_graph(model, judged.set.load(sample)).front().to_floats();
    return int64_t{std::ranges::max_element(scores) - scores.begin()};
  };
  std::vector<Label> labels;
  for (size_t sample = 0; sample < judged.set.size(); ++sample) labels.emplace_back(top_class(graph, sample));
  const auto right_answers = [&](const Graph& model) {
    int right = 0;
    for (size_t sample = 0; sample < labels.size(); ++sample) {
      if (top_class(model, sample) == std::get<int64_t>(labels[sample])) ++right;
    }
    return right;
  };
  const ModelInterface ports{.inputs = Signature::of(graph, graph.inputs),
                             .outputs = Signature::of(graph, graph.outputs)};
  const auto search = [&](const AccuracyGates& gates) {
    return quantize(graph, calibration.set,
                    {.constraints = cpu,
                     .task = ModelTask{.task = Task(TaskKind::kClassify, ports)},
                     .gates = gates,
                     .gate_samples = judged.set.with_labels(labels)});
  };

  const Quantized loose = search({.max_metric_drop = 1});
  CHECK(float_share(graph, loose.result.plan) == 0);
  CHECK_FALSE(loose.result.used_gate_samples);
  REQUIRE(right_answers(loose.graph) < 42);

  const Quantized strict = search(GENERATE(AccuracyGates{.min_metric = 0.84}, AccuracyGates{.max_metric_drop = 0.16}));
  CHECK(right_answers(strict.graph) >= 42);
  CHECK(strict.result.used_gate_samples);
  CHECK_FALSE(strict.result.plan.layers.at("close").is_integer());
  CHECK(strict.result.plan.layers.at("far").is_integer());
}

TEST_CASE_METHOD(RecipeFixture, "What could never be INT8 does not use up the float budget", "[quantizer]") {
  for (int layer = 0; layer < 10; ++layer) build.output(build.named(cat("conv", layer)).conv(x, 16));
  Constraints constraints = cpu;
  SECTION("attention") {
    const ValueId rows = build.named("attention").reshape(x, {144, 16});
    build.output(build.add(MatMul{}, {rows, build.transpose(rows, {1, 0})}));
  }
  SECTION("--keep-float") {
    build.output(build.named("kept").conv(x, 16, 3));
    constraints.keep_float = {"kept"};
  }
  optimize(graph);
  const RecipeBudget budget{.max_float_share = 0.19, .target_loss = 1e-9, .negligible_loss = 0};
  const QuantPlan plan =
      quantize(graph, smooth_samples(16).set, {.constraints = constraints, .budget = budget}).result.plan;
  // Either has nine times the products of one convolution, so each of those is a nineteenth, and three fit in 19%.
  const FloatShares shares = float_shares(graph, plan);
  CHECK(shares.chosen == Approx(3.0 / 19));
  CHECK((constraints.keep_float.empty() ? shares.no_int8_form : shares.ruled_out) == Approx(9.0 / 19));
}

TEST_CASE_METHOD(RecipeFixture, "The budget goes to the worst output, not to the most outputs", "[quantizer]") {
  // Such a layer loses with the square of the offset that its input carries.
  const auto layer_behind_offset = [&](const std::string& name, float offset) {
    const ValueId wave = build.named(name + "/wave").unary(UnaryKind::kSin, x);
    const ValueId moved = build.named(name + "/offset").binary(BinaryKind::kAdd, wave, build.scalar(offset));
    const Tensor ones = tabulate({16, 1, 1, 1}, [](const Shape&) { return 1; });
    return build.named(name).add(Conv2d{{{}, {}, {}, 16}},
                                 {moved, build.constant(ones), build.floats(std::vector<float>(16, -offset))});
  };
  build.output(layer_behind_offset("worst", 15));
  const ValueId common = layer_behind_offset("common", 9);
  // Each of these loses 0.4 of what the worst does.
  for (int64_t part = 0; part < 4; ++part) build.output(build.named("").slice(common, 1, 3 * part, 3));
  optimize(graph);
  const TestSamples samples(graph, 24, [&](int) { return random_inputs(graph, random); });
  const RecipeBudget for_one_layer{.max_float_share = 0.6, .target_loss = 1e-9, .negligible_loss = 0};
  const QuantPlan plan = quantize(graph, samples.set, {.constraints = cpu, .budget = for_one_layer}).result.plan;
  CHECK_FALSE(plan.layers.at("worst").is_integer());
  CHECK(plan.layers.at("common").is_integer());
}

}  // namespace
}  // namespace omf::test
