#include <set>

#include "format/container.h"
#include "helpers/allocations.h"
#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "helpers/random_graph.h"
#include "optimizer/integer_kernels.h"
#include "optimizer/legalize.h"
#include "optimizer/lower.h"
#include "optimizer/optimize.h"
#include "optimizer/placement.h"
#include "optimizer/storage.h"
#include "quantizer/bias_correction.h"
#include "quantizer/equalize.h"
#include "quantizer/recipe/loss.h"
#include "quantizer/recipe/trials.h"
#include "quantizer/rounding.h"
#include "quantizer/sensitivity/scale_search.h"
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
  /// Samples whose values come from `draw`, which is told whether the recipe will hold that sample back.
  TestSamples samples_by_use(int count, const std::function<double(bool is_held_back)>& draw) {
    const TestSamples numbered = smooth_samples(count);
    const SampleSet held_back = split_samples(numbered.set).held_back;
    std::set<std::string> names;
    for (size_t index = 0; index < held_back.size(); ++index) names.insert(held_back.name(index));
    return {graph, count, [&](int sample) {
              const bool is_held_back = names.contains(numbered.set.name(sample));
              return std::vector{tabulate(graph.shape(x), [&](const Shape&) { return draw(is_held_back); })};
            }};
  }
  /// With a target that no plan meets, so that every step is tried.
  Quantization thorough_recipe(const SampleSet& samples) const {
    const RecipeBudget budget{.max_float_share = 0, .target_loss = 1e-9, .negligible_loss = 0};
    return quantize(graph, samples, {.constraints = cpu, .budget = budget}).result;
  }
  double uniform(double highest) { return highest * std::fabs(random.real()); }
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
  SECTION("rounding") { CompensatedRounding(equalized, FittingSamples(samples.set), {}).fit(plan); }
  SECTION("bias") { correct_biases(equalized, plan, FittingSamples(samples.set), {}); }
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
  const Quantization result = quantize(graph, samples.set, {cpu}).result;
  const QuantPlan& plan = result.plan;
  CHECK_FALSE(plan.layers.at("sensitive").is_integer());
  CHECK(float_share(graph, plan) < 0.01);
  CHECK(loss(plan) < 0.2 * (1 - step_named(result, "minmax").cosine));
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
  CHECK(result.plan.tensors.at("x").range.high < 2.1);
  CHECK(quantize(graph, samples.set, {cpu, RangeRule::kMinMax}).result.plan.tensors.at("x").range.high == 1000);
  CHECK(quantize(graph, smooth_samples(30).set, {cpu}).result.skipped.empty());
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

TEST_CASE_METHOD(RecipeFixture, "Ranges get tighter unless the held-back samples need the room", "[quantizer]") {
  add_block();
  // Values with a long tail leave it open how far other inputs go.
  const double reach_of_held_back = GENERATE(0.8, 2.0);
  const TestSamples samples = samples_by_use(
      30, [&](bool is_held_back) { return -std::log(uniform(1) + 1e-9) * (is_held_back ? reach_of_held_back : 1); });
  const Quantization result = thorough_recipe(samples.set);
  const auto tightens = [](const RecipeStep& step) { return step.name == "tighter ranges" && step.kept; };
  CHECK(std::ranges::any_of(result.steps, tightens) == (reach_of_held_back < 1));
  CHECK(std::ranges::count(result.steps, "ranges from all samples", &RecipeStep::name) == 0);
}

TEST_CASE_METHOD(RecipeFixture, "Faint channels that the model hardly uses keep no layer in float", "[quantizer]") {
  build.output(build.named("mix").conv(build.named("depthwise").conv(x, 16, 3, 16, kRelu), 8));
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
  build.output(build.named("depthwise").conv(leaning, 16, 3, 16, kRelu));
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

TEST_CASE("A plan fits a shape at which a layer has another form", "[quantizer]") {
  // With several rows, the NPU gets the product as a convolution, which alone may have a scale per channel.
  const Soc soc = load_soc("npu310");
  const auto model_with_rows = [&](int64_t rows) {
    Random same_weights(1);
    Graph graph;
    TestGraph build(graph, same_weights);
    const ValueId input = build.input("x", {DType::kFloat32, {1, rows, 32}});
    const ValueId hidden = build.named("first").dense(input, 32, kRelu);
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
