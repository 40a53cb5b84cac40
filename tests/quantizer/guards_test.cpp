// Ranges that no single 8-bit scale can serve, under every calibration method.

#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "optimizer/optimize.h"

namespace omf::test {
namespace {

class GuardFixture {
 protected:
  using MakeSample = std::function<std::vector<Tensor>(int)>;

  /// Quantizes under every method in turn.
  Quantized quantize_with(const MakeSample& make) {
    const std::optional<RangeRule> rule = GENERATE(as<std::optional<RangeRule>>(), std::nullopt, RangeRule::kMinMax,
                                                   RangeRule::kKl, RangeRule::kPercentile, RangeRule::kMse);
    UNSCOPED_INFO((rule ? name_of(*rule) : "auto"));
    optimize(graph);
    return quantize(graph, TestSamples(graph, 24, make).set, {{load_soc("cpu")}, rule});
  }
  double cosine_of(const Quantized& quantized, const MakeSample& make) const {
    return cosine_on(TestSamples(graph, 8, make).set, quantized.graph, graph);
  }
  /// Quantizes, checks the accuracy on other samples, and gives the share of compute left in float.
  double check_accuracy() {
    const auto make = [&](int) { return random_inputs(graph, random); };
    const Quantized quantized = quantize_with(make);
    CHECK(cosine_of(quantized, make) > 0.995);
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

TEST_CASE_METHOD(GuardFixture, "Large values that are thrown away do not drown a small movement", "[quantizer]") {
  const ValueId kept = build.slice(build.named("first").conv(x, kChannels, 1, 1, Activation::relu()), 2, 1, 11);
  const ValueId features = build.named("middle").conv(kept, kChannels, 3);
  const ValueId movement = build.named("head").conv(features, 2);
  build.output(build.binary(BinaryKind::kAdd, movement, build.scalar(100)));
  // The first column holds a time stamp or the like, which may change from sample to sample.
  const float jitter = GENERATE(0.0F, 100.0F);
  const auto make = [&](int) {
    return std::vector{tabulate(graph.shape(x), [&](const Shape& at) {
      return at[2] == 0 ? 400 + jitter * random.real() : random.real(-2, 2);
    })};
  };
  const Quantized quantized = quantize_with(make);
  // The movement is about a hundredth of the offset, so this is a cosine of 0.999 for the movement alone.
  CHECK(cosine_of(quantized, make) > 1 - 1e-7);
  CHECK_FALSE(quantized.result.plan.layers.at("first").is_integer());
  CHECK(quantized.result.plan.layers.at("middle").is_integer());
}

TEST_CASE_METHOD(GuardFixture, "Quiet frames survive on their way to a logarithm", "[quantizer]") {
  const ValueId spectrum = build.named("transform")
                               .add(FullyConnected{}, {x, build.constant(build.weights({kChannels, kChannels})),
                                                       build.floats(std::vector<float>(kChannels))});
  const ValueId power = build.named("power").binary(BinaryKind::kMul, spectrum, spectrum);
  const ValueId bands = build.named("bands").add(
      FullyConnected{}, {power, build.noise({8, kChannels}, 0, 1), build.floats(std::vector<float>(8, 1e-9F))});
  const ValueId features = build.named("log").unary(UnaryKind::kLog, bands);
  build.output(build.named("head").conv(features, 8, 3));
  // Each row is 5 dB quieter than the one before.
  const auto make = [&](int) {
    return std::vector{
        tabulate(graph.shape(x), [&](const Shape& at) { return random.real() * std::pow(10, -0.25 * at[1]); })};
  };
  const Quantized quantized = quantize_with(make);
  CHECK(cosine_of(quantized, make) > 0.999);
  CHECK(quantized.result.plan.layers.at("head").is_integer());
  CHECK_FALSE(quantized.result.plan.float_reason("bands").empty());
}

TEST_CASE_METHOD(GuardFixture, "An epsilon still guards a silent frame that no sample showed", "[quantizer]") {
  const auto without_bias = [&](const char* name, ValueId input, const Tensor& weights) {
    const ValueId zeros = build.floats(std::vector<float>(kChannels));
    return build.named(name).add(FullyConnected{}, {input, build.constant(weights), zeros});
  };
  const auto filter_bank = [&](const char* name, ValueId energies) {
    const auto triangle = [](const Shape& at) { return std::max<double>(0, 1 - 0.37 * std::abs(at[0] - at[1])); };
    return without_bias(name, energies, tabulate({kChannels, kChannels}, triangle));
  };
  const auto plus_epsilon = [&](ValueId value) {
    return build.named("epsilon").binary(BinaryKind::kAdd, value, build.scalar(1e-10F));
  };
  const ValueId spectrum = without_bias("transform", x, build.weights({kChannels, kChannels}));
  const ValueId power = build.named("power").binary(BinaryKind::kMul, spectrum, spectrum);
  enum class Epsilon : uint8_t { kInBias, kBeforeLayer, kInLayerInput, kBehindPool };
  const Epsilon place = GENERATE(Epsilon::kInBias, Epsilon::kBeforeLayer, Epsilon::kInLayerInput, Epsilon::kBehindPool);
  ValueId result = kAbsent;
  if (place == Epsilon::kInBias) {
    result = build.unary(UnaryKind::kLog, plus_epsilon(filter_bank("bands", power)));
  } else if (place == Epsilon::kBeforeLayer) {
    result = build.binary(BinaryKind::kDiv, build.scalar(1), filter_bank("bands", plus_epsilon(power)));
  } else if (place == Epsilon::kInLayerInput) {
    const ValueId bands = plus_epsilon(filter_bank("bands", power));
    result = build.unary(UnaryKind::kSqrt, build.add(MaxPool2d{{{2}, {2}}}, {bands}));
    build.output(build.named("head").conv(bands, 8));
  } else {
    const ValueId pooled = build.add(AveragePool2d{{{2}, {2}}}, {filter_bank("bands", power)});
    result = build.unary(UnaryKind::kLog, plus_epsilon(pooled));
  }
  build.output(result);
  const Quantized quantized = quantize_with([&](int) { return random_inputs(graph, random); });

  // A parameter file may ask for all that the recipe happened to drop here.
  QuantPlan refitted = quantized.result.plan;
  refitted.compensated_rounding = refitted.bias_correction = true;
  for (auto& [name, layer] : refitted.layers) layer = {};
  const TestSamples samples(graph, 8, [&](int) { return random_inputs(graph, random); });
  refit(graph, refitted, {load_soc("cpu")}, samples.set, {});

  const std::vector<Tensor> silence{Tensor::zeros(graph.type(x))};
  const float expected = run_graph(graph, silence).back().to_floats().front();
  for (const Graph& candidate : {quantized.graph, apply_plan(equalize(graph, refitted.gains), refitted)}) {
    CHECK(run_graph(candidate, silence).back().to_floats().front() == Approx(expected).epsilon(1e-3));
  }
}

TEST_CASE_METHOD(GuardFixture, "An angle keeps its digits", "[quantizer]") {
  const ValueId angle = build.binary(BinaryKind::kMul, build.named("phase").conv(x, 4), build.scalar(100));
  const ValueId sine = build.named("sine").unary(UnaryKind::kSin, angle);
  build.output(build.named("head").conv(sine, 8, 3));
  const auto make = [&](int) { return random_inputs(graph, random); };
  const Quantized quantized = quantize_with(make);
  CHECK(cosine_of(quantized, make) > 0.995);
  CHECK_FALSE(quantized.result.plan.layers.at("phase").is_integer());
  CHECK(quantized.result.plan.layers.at("head").is_integer());
}

TEST_CASE_METHOD(GuardFixture, "A state that is zero in calibration is not clipped in use", "[quantizer]") {
  const ValueId state = build.input("state", graph.type(x));
  const Activation activation = GENERATE(Activation{UnaryKind::kTanh}, Activation::relu());
  const ValueId joined = build.concat({x, state}, 3);
  const ValueId next = build.named("cell").conv(joined, kChannels, 1, 1, activation);
  build.output(build.named("head").conv(next, 8));
  build.output(next);
  const auto frame = [&] { return random.floats(graph.shape(x), -0.05F, 0.05F); };
  const Quantized quantized = quantize_with([&](int) { return std::vector{frame(), Tensor::zeros(graph.type(x))}; });

  const auto later_in_a_stream = [&](int) {
    Tensor value = Tensor::zeros(graph.type(x));
    // A tanh settles. This Relu cell keeps growing, and is covered only as far as calibration follows a stream.
    const int steps = activation.kind == UnaryKind::kTanh ? 20 : 6;
    for (int step = 0; step < steps; ++step) value = run_graph(graph, {frame(), value}).back();
    return std::vector{frame(), value};
  };
  CHECK(cosine_of(quantized, later_in_a_stream) > 0.999);
  CHECK_CONTAINS(quantized.result.plan.float_reason("cell"), "'state', which is zero in every calibration sample");
  CHECK(quantized.result.plan.layers.at("head").is_integer());
}

TEST_CASE_METHOD(GuardFixture, "An attention mask that hides nothing keeps no layer in float", "[quantizer]") {
  const ValueId mask = build.input("mask", {DType::kFloat32, {12}});
  const ValueId weights = build.add(Softmax{3}, {build.binary(BinaryKind::kAdd, build.dense(x, 12), mask)});
  build.output(build.dense(build.add(MatMul{}, {weights, x}), 8));
  const Quantized quantized = quantize_with([&](int) {
    return std::vector{random.floats(graph.shape(x)), Tensor::zeros(graph.type(mask))};
  });
  for (const auto& [name, layer] : quantized.result.plan.layers) CHECK(layer.is_integer());
}

}  // namespace
}  // namespace omf::test
