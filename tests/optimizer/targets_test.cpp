#include <nlohmann/json.hpp>

#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "helpers/random_graph.h"
#include "optimizer/cost.h"
#include "optimizer/legalize.h"
#include "optimizer/optimize.h"
#include "optimizer/partition.h"
#include "optimizer/placement.h"

namespace omf::test {
namespace {

class TargetFixture {
 protected:
  Graph in_int8(const std::string& target) {
    const Soc soc = load_soc(target);
    optimize(graph);
    place_by_rules(graph, soc, {});
    const TestSamples samples(graph, 12, [&](int) { return random_inputs(graph, random); });
    return quantize(graph, samples.set, {{soc}, RangeRule::kMinMax}).graph;
  }

  Random random{1};
  Graph graph;
  TestGraph build{graph, random};
  ValueId x = build.input("x", {DType::kFloat32, {1, 32, 32, 16}});
};

TEST_CASE("Profiles answer to vendor names, give the basis of each fact, and print as they load", "[optimizer]") {
  for (const auto& [spelling, name] : std::map<std::string, std::string>{{"Ascend310", "npu310"},
                                                                         {"ascend310B4", "npu310"},
                                                                         {"Ascend310P3", "npu310p"},
                                                                         {"Ascend910", "npu910"},
                                                                         {"Ascend950PR_9599", "npu910"},
                                                                         {"Ascend910B2C", "npu910"}}) {
    CHECK(load_soc(spelling).name == name);
  }
  const TempFolder folder;
  for (const std::string& name : built_in_socs()) {
    const std::string printed = soc_to_json(name);
    CHECK(soc_to_json(folder.write("copy.json", printed)) == printed);
    const nlohmann::json npu = nlohmann::json::parse(printed).value("npu", nlohmann::json::object());
    for (const auto& section : npu.items()) {
      for (const auto& fact :
           section.value().contains("value") ? nlohmann::json::array({section.value()}) : section.value())
        CHECK(fact.contains("basis"));
    }
  }
  const Soc mine = load_soc(
      folder.write("mine.json", R"({"extends": "npu310", "name": "mine", "npu": {"operators": {"Softmax": null}}})"));
  CHECK((mine.operators.contains("Conv2d") && !mine.operators.contains("Softmax")));
}

TEST_CASE_METHOD(TargetFixture, "What an NPU lacks is legalized, with the same result", "[optimizer]") {
  for (const Activation& function : std::vector<Activation>{{UnaryKind::kHardSwish},
                                                            {UnaryKind::kHardSigmoid, 0.2F, 0.4F},
                                                            {UnaryKind::kSilu},
                                                            {UnaryKind::kGelu},
                                                            {UnaryKind::kGeluTanh},
                                                            {UnaryKind::kLeakyRelu, 0.1F},
                                                            {UnaryKind::kLeakyRelu, 3},
                                                            Activation::clip(-1, 0.5F)}) {
    build.output(build.conv(x, 4, 1, 1, function));
    build.output(build.add(Unary{function}, {x}));
  }
  build.output(build.add(Normalize{{3, 1}, 1e-5F}, {x, build.noise({16}), build.noise({16})}));
  build.output(build.dense(x, 5));
  const std::vector<Tensor> inputs = random_inputs(graph, random);
  const std::vector<Tensor> expected = run_graph(graph, inputs);

  const TempFolder folder;
  const Soc soc = load_soc(folder.write("soc.json", R"({"name": "plain", "npu": {"float": "fp32", "operators": {
      "Conv2d Reshape Add Sub Mul Div Min Max Sigmoid Erf Tanh Sqrt ReduceMean": {}}}})"));
  legalize(graph, soc);
  for (const Node& node : graph.nodes) CHECK(soc.objections(graph, node).empty());
  const std::vector<Tensor> actual = run_graph(graph, inputs);
  for (size_t output = 0; output < actual.size(); ++output) CHECK_CLOSE(actual[output], expected[output]);
}

TEST_CASE("Random graphs keep their results on every target", "[optimizer]") {
  Random random(GENERATE(range(0U, 40U)));
  Graph source = random_graph(random, 20);
  optimize(source);
  const std::vector<Tensor> inputs = random_inputs(source, random);
  for (const std::string& name : built_in_socs()) {
    Soc soc = load_soc(name);
    soc.half_precision = false;
    Graph graph = source;
    legalize(graph, soc);
    place_by_rules(graph, soc, {});
    const std::vector<Partition> partitions = partition(graph, soc);
    CHECK_CLOSE(run_graph(graph, inputs, partitions).front(), run_graph(source, inputs).front(), 1e-4);
  }
}

TEST_CASE_METHOD(TargetFixture, "A partition that does not pay goes back to the CPU", "[optimizer]") {
  const bool heavy = GENERATE(true, false);
  x = build.named("first").conv(heavy ? x : build.slice(x, 1, 0, 2), heavy ? 64 : 4, 3);
  x = build.named("sine").unary(UnaryKind::kSin, build.slice(x, 1, 0, 1));
  build.output(build.named("light").conv(x, 1));
  const Soc soc = load_soc("npu310");
  place_by_rules(graph, soc, {});
  const std::vector<Partition> partitions = partition(graph, soc);
  REQUIRE(partitions.size() == 2);
  CHECK_CONTAINS(graph.nodes.back().placement.reason, "an estimated");
  const Estimate times = *estimate(graph, partitions, soc);
  CHECK((times.partitioned_us < times.cpu_only_us) == heavy);
}

TEST_CASE_METHOD(TargetFixture, "The quantizer obeys the target's scheme", "[quantizer]") {
  const ValueId spread = build.binary(BinaryKind::kMul, build.conv(x, 8, 1, 1, {UnaryKind::kSigmoid}), build.scalar(1));
  const ValueId uneven = build.unary(
      UnaryKind::kSilu, build.binary(BinaryKind::kMul, build.conv(spread, 8), build.floats({1, 1, 1, 1, 1, 1, 1, 90})));
  x = build.add(MaxPool2d{{{8, 8}, {8, 8}}}, {build.conv(uneven, 8, 3, 8)});
  build.output(build.dense(build.reshape(x, {1, 128}), 10));
  const std::string target = GENERATE("cpu", "npu310", "kirin", "nnrt");
  const Graph quantized = in_int8(target);
  INFO(target << ": " << outline(quantized));

  const auto any_node = [&](auto test) { return std::ranges::any_of(quantized.nodes, test); };
  const std::vector<float>& scales = quantized.type(quantized.nodes.back().inputs[Layer::kWeights]).encoding.scales;
  CHECK((std::ranges::min(scales) == std::ranges::max(scales)) == (target == "npu310" || target == "kirin"));
  CHECK(any_node([](const Node& node) { return node.is_layer() && node.input(Layer::kGain) != kAbsent; }) ==
        (target == "cpu" || target == "npu310"));
  if (load_soc(target).mixed_formats != MixedFormats::kAnywhere) return;  // That takes a split graph: see tests/nnrt.
  for (const Node& node : quantized.nodes)
    CHECK(load_soc(target).objections(quantized, node).empty() == (target != "cpu"));
}

}  // namespace
}  // namespace omf::test
