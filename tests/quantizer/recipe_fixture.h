#pragma once

#include <set>

#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "optimizer/optimize.h"
#include "quantizer/equalize.h"
#include "quantizer/quantize.h"

namespace omf::test {

inline const RecipeStep& step_named(const Quantization& result, const std::string& name) {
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
    ValueId y = build.named("expand").conv(x, 32, 1, 1, Activation::relu());
    y = build.named("depthwise").conv(y, 32, 3, 32, Activation::relu());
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

}  // namespace omf::test
