#include "quantizer/plan_file.h"

#include <nlohmann/json.hpp>

#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "optimizer/optimize.h"
#include "support/text.h"

namespace omf::test {
namespace {

class PlanFileFixture {
 protected:
  /// A convolution, and a BatchNorm folded into it.
  static Graph model(int64_t size = 6, float norm_gain = 1, float norm_shift = 0) {
    Random same_weights(1);
    Graph graph;
    TestGraph build(graph, same_weights);
    ValueId y = build.named("conv").conv(build.input("x", {DType::kFloat32, {1, size, size, 4}}), 3, 3);
    y = build.named("gain").binary(BinaryKind::kMul, y, build.floats({norm_gain, 2, 3}));
    build.output(build.named("shift").binary(BinaryKind::kAdd, y, build.floats({1, 1 + norm_shift, 1})));
    optimize(graph);
    return graph;
  }
  std::string saved_text() {
    const TestSamples samples(graph, 8, [&](int) { return random_inputs(graph, random); });
    return plan_to_json(quantize(graph, samples.set, {{load_soc("cpu")}, RangeRule::kMinMax}).result.plan, graph);
  }
  /// Empty if the file is accepted.
  std::string refusal(const nlohmann::json& file, const Graph& for_model) const {
    try {
      read_plan_file(folder.write("plan.json", file.dump()), for_model);
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  }

  Random random{2};
  Graph graph = model();
  TempFolder folder;
};

TEST_CASE_METHOD(PlanFileFixture, "A parameter file reads back exactly, with one entry to a line", "[quantizer]") {
  const std::string text = saved_text();
  CHECK(plan_to_json(read_plan_file(folder.write("plan.json", text), graph), graph) == text);
  CHECK(std::ranges::count(split_lines(text), R"(    "conv": {"precision": "int8", "weight_bits": 8})") == 1);
}

TEST_CASE_METHOD(PlanFileFixture, "A parameter file is refused for new statistics or biases", "[quantizer]") {
  nlohmann::json file = nlohmann::json::parse(saved_text());
  CHECK_CONTAINS(refusal(file, model(6, 1.01F)), "those of 'conv' differ");
  CHECK_CONTAINS(refusal(file, model(6, 1, 0.01F)), "those of 'conv' differ");
  // Neither the input shape nor the last bit of a folded constant makes another model.
  CHECK(refusal(file, model(9)).empty());
  CHECK(refusal(file, model(6, std::nextafter(1.0F, 2.0F))).empty());
  for (const char* newer_key : {"checksums", "form", "other_checksums", "offsets"}) file.erase(newer_key);
  CHECK(refusal(file, graph).empty());
}

TEST_CASE_METHOD(PlanFileFixture, "A parameter file is refused for any other constant", "[quantizer]") {
  const auto with_tail = [](float factor, float limit) {
    Graph longer = model();
    Builder build(longer);
    build.attribute_to({.name = "sine"});
    const ValueId sine = build.unary(UnaryKind::kSin, longer.outputs.front().tensor);
    build.attribute_to({.name = "tail"});
    longer.outputs.front().tensor =
        build.add(Binary{BinaryKind::kMul, Activation::clip(0, limit)}, {sine, build.scalar(factor)});
    return longer;
  };
  graph = with_tail(8, 6);
  const nlohmann::json file = nlohmann::json::parse(saved_text());
  CHECK(refusal(file, with_tail(8, 6)).empty());
  CHECK_CONTAINS(refusal(file, with_tail(9, 6)), "those of 'tail' differ");
  CHECK_CONTAINS(refusal(file, with_tail(8, 5)), "those of 'tail' differ");
}

TEST_CASE_METHOD(PlanFileFixture, "Offsets that no reader can take off are refused", "[quantizer]") {
  nlohmann::json file = nlohmann::json::parse(saved_text());
  file["offsets"]["conv"] = {1, 2, 3};
  const QuantPlan plan = read_plan_file(folder.write("plan.json", file.dump()), graph);
  CHECK_THROWS_WITH(equalize(graph, plan.gains), Catch::Contains("'conv' cannot have offsets"));
}

TEST_CASE_METHOD(PlanFileFixture, "A value of the wrong type in a parameter file is named by its key", "[quantizer]") {
  const auto [place, expected] = GENERATE(table<std::string, std::string>({
      {"/version", R"("version": expected a number, found "8")"},
      {"/bias_correction", R"("bias_correction": expected true or false)"},
      {"/layers/conv/weight_bits", R"(conv: "weight_bits": expected a number)"},
      {"/tensors/x/range/0", R"(x: "range": expected a number)"},
      {"/gains", R"("gains": expected an object)"},
  }));
  nlohmann::json file = nlohmann::json::parse(saved_text());
  file[nlohmann::json::json_pointer(place)] = "8";
  CHECK_CONTAINS(refusal(file, graph), expected);
}

}  // namespace
}  // namespace omf::test
