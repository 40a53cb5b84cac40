#include "quantizer/per_token.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "optimizer/optimize.h"
#include "optimizer/placement.h"
#include "quantizer/equalize.h"
#include "quantizer/plan_file.h"
#include "quantizer/sensitivity/profile.h"

namespace omf::test {
namespace {

/// One block of a transformer, whose input has an outlying channel and tokens of very different sizes.
class TransformerFixture {
 protected:
  static constexpr int64_t kTokens = 20, kWidth = 32;

  TransformerFixture() {
    const ValueId x = build.input("x", {DType::kFloat32, {1, kTokens, kWidth}});
    const auto reads_outlier_weakly = [&](const std::string& name) {
      const Lookup usual(build.weights({kWidth, kWidth}));
      const Tensor weights =
          tabulate({kWidth, kWidth}, [&](const Shape& at) { return usual(at) / (at[1] == 5 ? 50 : 1); });
      const ValueId y =
          build.named(name).add(FullyConnected{}, {x, build.constant(weights), build.noise({kWidth}, -0.01F, 0.01F)});
      return build.named(name + " heads").reshape(y, {1, kTokens, 2, kWidth / 2});
    };
    const std::vector<ValueId> operands{reads_outlier_weakly("query"), reads_outlier_weakly("key"),
                                        reads_outlier_weakly("value")};
    const ValueId attended = build.named("attention").add(Attention{.scale = 0.25F}, operands);
    const ValueId merged = build.named("merge").reshape(attended, {1, kTokens, kWidth});
    const ValueId wide = build.named("widen").dense(merged, 2 * kWidth, {UnaryKind::kGelu});
    build.output(build.named("narrow").dense(wide, kWidth));
    optimize(graph);
  }

  TestSamples sentences(int count, float size = 1) {
    return {graph, count, [&](int) {
              const Lookup sizes(random.floats({kTokens, 1}, 0.1F * size, 2 * size));
              return std::vector{tabulate({1, kTokens, kWidth}, [&](const Shape& at) {
                return sizes(at) * random.real() * (at[2] == 5 ? 50 : 1) + (at[2] == 9 ? 3 : 0);
              })};
            }};
  }

  static int count_with_int8_products(const Graph& quantized) {
    return static_cast<int>(std::ranges::count_if(quantized.nodes, [&](const Node& node) {
      return has_int8_products(node.op, quantized.operands(node.inputs));
    }));
  }

  Random random{1};
  Graph graph;
  TestGraph build{graph, random};
  QuantizeOptions options{.constraints = {.soc = load_soc("cpu")}};
};

TEST_CASE_METHOD(TransformerFixture, "A transformer is all INT8, and holds for tokens beyond its samples",
                 "[quantizer]") {
  const Quantized made = quantize(graph, sentences(12).set, options);
  CHECK(count_with_int8_products(made.graph) == 6);
  CHECK(float_share(graph, made.result.plan) == 0);
  CHECK(cosine_on(sentences(4).set, made.graph, graph) > 0.9997);
  CHECK(cosine_on(sentences(4, 3).set, made.graph, graph) > 0.999);

  const Smoothing& smoothing = made.result.plan.layers.at("value").per_token.value();
  CHECK(smoothing.gain[5] < smoothing.gain[4] / 10);
  CHECK(smoothing.shift[9] == Approx(-3).margin(0.2));
}

TEST_CASE_METHOD(TransformerFixture, "Scales per token yield to the user, a named method and the NPU", "[quantizer]") {
  const TestSamples samples = sentences(12);
  SECTION("--keep-float") {
    options.constraints.keep_float = {"attention", "key"};
    CHECK(count_with_int8_products(quantize(graph, samples.set, options).graph) == 4);
  }
  SECTION("a named method") {
    options.rule = RangeRule::kMinMax;
    CHECK_FALSE(quantize(graph, samples.set, options).result.plan.has_scales_per_token());
  }
  SECTION("the NPU") {
    options.constraints.soc = load_soc("npu310");
    place_by_rules(graph, options.constraints.soc, {});
    CHECK(per_token_candidates(graph, options.constraints).empty());
  }
}

TEST_CASE_METHOD(TransformerFixture, "The search for a gate reverts layers with a scale per token", "[quantizer]") {
  const TestSamples samples = sentences(12);
  const double loss = 1 - cosine_on(samples.set, quantize(graph, samples.set, options).graph, graph);
  options.gates.min_cosine = 1 - loss / 2;
  const Quantized made = quantize(graph, samples.set, options);
  CHECK(1 - cosine_on(samples.set, made.graph, graph) < 0.6 * loss);
  CHECK(count_with_int8_products(made.graph) < 6);
}

TEST_CASE_METHOD(TransformerFixture, "Compensated rounding works on the smoothed weights", "[quantizer]") {
  const TestSamples samples = sentences(24);
  QuantPlan plan = quantize(graph, samples.set, options).result.plan;
  for (auto& [name, layer] : plan.layers)
    layer = LayerPlan::with_scale_per_token(*layer.per_token, NumberFormat::integer(4));
  const Graph equalized = equalize(graph, plan.gains);
  const auto loss = [&] { return 1 - cosine_on(samples.set, apply_plan(equalized, plan), graph); };
  const double nearest = loss();
  fit_per_token_weights(equalized, plan, FittingSamples(samples.set), {});
  CHECK(loss() < nearest);
}

TEST_CASE_METHOD(TransformerFixture, "A parameter file holds the smoothing and the INT8 products", "[quantizer]") {
  const TestSamples samples = sentences(12);
  const Quantized made = quantize(graph, samples.set, options);
  const TempFolder folder;
  nlohmann::json file = nlohmann::json::parse(plan_to_json(made.result.plan, graph));
  const auto read = [&] { return read_plan_file(folder.write("plan.json", file.dump()), graph); };
  const QuantPlan plan = read();
  const std::vector<Tensor> inputs = samples.set.load(0);
  CHECK_CLOSE(run_graph(apply_plan(equalize(graph, plan.gains), plan), inputs).front(),
              run_graph(made.graph, inputs).front(), 0);

  SECTION("a gain too few") {
    file["layers"]["key"]["input_gain"].erase(0);
    CHECK_REFUSED(read(), "needs 32 numbers");
  }
  SECTION("a tensor that attention has taken in since the file was written") {
    file["tensors"]["transpose"] = {{"range", {0, 1}}};
    CHECK_REFUSED(read(), "unknown tensor");
    file.erase("int8_products");
    CHECK(read().int8_products.empty());
  }
}

TEST_CASE_METHOD(TransformerFixture, "Gradients pass through attention", "[quantizer]") {
  const TestSamples samples = sentences(4);
  const SensitivityProfile profile =
      measure_profile(graph, collect_statistics(graph, samples.set, {}), FittingSamples(samples.set), {});
  const auto total = [&](const std::string& layer) {
    const std::vector<double>& of_sums = profile.layers.at(layer).of_sums;
    return std::accumulate(of_sums.begin(), of_sums.end(), 0.0);
  };
  // Attention averages its values, so an error in one of them counts for less than the same error behind it.
  CHECK(total("value") > 0);
  CHECK(total("value") < total("narrow"));
  CHECK(total("query") < total("value"));
}

}  // namespace
}  // namespace omf::test
