#include <array>

#include "calibration/metrics/metrics.h"
#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "helpers/random_graph.h"
#include "nnrt/fresh_stand_in.h"
#include "optimizer/lower.h"
#include "optimizer/optimize.h"
#include "runtime-lite/session.h"

namespace omf::test {
namespace {

class NnrtFixture {
 protected:
  /// Runs the whole graph as one NPU partition, checks it against the CPU, and gives each operation's fallback reason.
  std::vector<std::string> run(const Graph& tested, double least_cosine = 1) {
    const std::vector<Tensor> inputs = random_inputs(tested, random);
    const std::vector<Tensor> expected = run_graph(tested, inputs);
    std::vector<std::string> reasons;
    const int runs_before = device.runs;
    {
      const Executable executable(
          lower(tested, {{Device::kNpu, 0, static_cast<uint32_t>(tested.nodes.size()), true}}).program,
          {.npu = &find_backend("nnrt")});
      device.runs = runs_before;  // The trials at load do not count.
      const std::vector<Tensor> outputs = Session(executable).infer(inputs);
      for (size_t index = 0; index < outputs.size(); ++index) {
        if (least_cosine == 1) CHECK_CLOSE(outputs[index], expected[index], 2e-4);
        if (least_cosine < 1) CHECK(difference(outputs[index], expected[index]).cosine > least_cosine);
      }
      for (size_t index = 0; index < tested.nodes.size(); ++index) {
        const char* reason = executable.fallback_reason(index);
        reasons.emplace_back(reason == nullptr ? "" : reason);
      }
    }
    CHECK(device.broken_rules == std::vector<std::string>());
    CHECK(device.live_objects == 0);
    return reasons;
  }

  Graph in_int8(const Graph& tested) {
    const TestSamples samples(tested, 8, [&](int) { return random_inputs(tested, random); });
    return quantize(tested, samples.set, {{load_soc("cpu")}, RangeRule::kMinMax}).graph;
  }

  void add_block() {
    ValueId y = build.conv(x, 8, 3, 1, Activation::clip(0, 6));
    y = build.binary(BinaryKind::kAdd, build.conv(y, 8, 3, 8), y);
    y = build.add(MaxPool2d{{{2, 2}, {3, 1, 1, 0, 1}}}, {build.conv(y, 8, 1, 2, {UnaryKind::kHardSwish})});
    build.output(build.conv(y, 4));
    optimize(graph);
  }

  stand_in::Controls& device = fresh_stand_in();
  Random random{1};
  Graph graph;
  TestGraph build{graph, random};
  ValueId x = build.input("x", {DType::kFloat32, {1, 7, 6, 4}});
};

TEST_CASE_METHOD(NnrtFixture, "Every operator that NNRt is given computes what the CPU does", "[nnrt]") {
  const Window rows{3, 2, 1, 1, 0};
  const Window cols{2, 1, 2, 0, 2};
  build.output(build.add(Conv2d{{{}, rows, cols, 2}}, {x, build.noise({6, 3, 2, 2}), build.noise({6})}));
  build.output(
      build.add(Conv2d{{{Activation::relu()}, rows, cols, 4}}, {x, build.noise({4, 3, 2, 1}), build.noise({4})}));
  for (const auto coordinates : {Coordinates::kHalfPixel, Coordinates::kAsymmetric, Coordinates::kAlignCorners}) {
    const ValueId taller = build.add(Resize{1, 14, 2, Interpolation::kLinear, coordinates}, {x});
    build.output(build.add(Resize{2, 3, 0.5F, Interpolation::kLinear, coordinates}, {taller}));
  }
  build.output(build.add(Gather{{2}}, {x, build.ints({0, 0, -1, 3})}));
  build.output(build.binary(BinaryKind::kPRelu, x, build.scalar(0.25F)));
  build.output(build.add(AveragePool2d{{{3, 2}, {2, 1}}}, {x}));
  build.output(build.dense(build.reshape(x, {6, 28}), 5, Activation::relu()));
  build.output(build.add(MatMul{}, {x, build.transpose(x, {0, 1, 3, 2})}));
  build.output(build.binary(BinaryKind::kPRelu, x, build.noise({1, 1, 4})));
  build.output(build.concat({build.slice(x, 2, 1, 3), x}, 2));
  build.output(build.add(Pad{{0, 1, 0, 0}, {0, 0, 2, 1}}, {x, build.scalar(3)}));
  build.output(build.add(Reduce{ReduceKind::kMean, {1, 2}}, {build.add(Softmax{2}, {x})}));
  for (auto kind = BinaryKind::kAdd; kind <= BinaryKind::kPRelu;
       kind = static_cast<BinaryKind>(static_cast<int>(kind) + 1)) {
    build.output(build.add(Binary{kind, Activation::clip(0, 6)}, {x, build.noise({4}, 0.5F, 2)}));
  }
  for (auto kind = UnaryKind::kClip; kind <= UnaryKind::kAbs;
       kind = static_cast<UnaryKind>(static_cast<int>(kind) + 1)) {
    build.output(build.unary(kind, x, 1.0F / 6, 0.5F));
  }
  CHECK(run(graph) == std::vector<std::string>(graph.nodes.size()));
  CHECK(device.runs == 1);
}

TEST_CASE_METHOD(NnrtFixture, "INT8 layers stay INT8 on the device, between conversions on the CPU", "[nnrt]") {
  add_block();
  const std::vector<std::string> reasons = run(in_int8(graph), 0.9995);
  CHECK_CONTAINS(reasons.front(), "mixes INT8 and float");
  CHECK(std::ranges::count(reasons, "") == 4);
  CHECK(device.runs == 1);
}

TEST_CASE_METHOD(NnrtFixture, "INT8 operators that NNRt fails to mark are spelled in others, to the level", "[nnrt]") {
  const Encoding input = Encoding::uint8(0.0079F, 131);
  const Encoding result = Encoding::uint8(0.0113F, 97);
  const ValueId levels = build.add(Convert{}, {x}, input);
  const Tensor bounds = Tensor::copy_of({DType::kFloat32, {4}, input}, std::array<uint8_t, 4>{0, 90, 140, 255}.data());
  // Factors this far apart would lose the small ones to a common scale.
  const ValueId factors = build.floats({1.37F, -0.61F, 0.0021F, 0});
  const std::vector<ValueId> results{
      build.add(Binary{BinaryKind::kMul}, {levels, factors}, result),
      build.add(Binary{BinaryKind::kMul}, {levels, build.floats({0.0021F, 0.0007F, 9, 0})},
                Encoding::uint8(2.3e-5F, 128)),
      build.add(Binary{BinaryKind::kMul, Activation::relu()}, {build.scalar(-0.71F), levels}, result),
      build.add(Binary{BinaryKind::kAdd}, {build.reshape(levels, {42, 4}), factors}, result),
      build.add(Binary{BinaryKind::kSub}, {levels, build.scalar(0.33F)}, result),
      build.add(Binary{BinaryKind::kSub}, {build.scalar(0.33F), levels}, result),
      build.add(Binary{BinaryKind::kPRelu}, {levels, factors}, result),
      build.add(Unary{{UnaryKind::kLeakyRelu, 0.13F}}, {levels}, result),
      build.add(Binary{BinaryKind::kMin}, {levels, build.constant(bounds)}, input),
      build.add(Binary{BinaryKind::kMax}, {levels, build.constant(bounds)}, input),
      build.add(Convert{}, {levels}, result)};
  const size_t first_output = graph.nodes.size();
  for (const ValueId id : results) build.output(build.add(Convert{}, {id}));

  // The first and the last operations convert, so they are a partition of the CPU's.
  const auto count = static_cast<uint32_t>(first_output);
  const Executable executable(lower(graph, {{Device::kCpu, 0, 1},
                                            {Device::kNpu, 1, count - 1},
                                            {Device::kCpu, count, static_cast<uint32_t>(results.size())}})
                                  .program,
                              {.npu = &find_backend("nnrt")});
  for (size_t index = 1; index < first_output; ++index) CHECK(executable.fallback_reason(index) == nullptr);
  const std::vector<Tensor> inputs = random_inputs(graph, random);
  const std::vector<Tensor> expected = run_graph(graph, inputs);
  const std::vector<Tensor> found = Session(executable).infer(inputs);
  for (size_t index = 0; index < results.size(); ++index) {
    INFO(index);
    CHECK(difference(found[index], expected[index]).cosine > 0.999999);
  }
  CHECK(device.broken_rules.empty());
}

TEST_CASE_METHOD(NnrtFixture, "What NNRt's sources leave in doubt is never put to a device", "[nnrt]") {
  const ValueId levels = build.add(Convert{}, {x}, Encoding::uint8(0.008F, 128));
  const ValueId swish = build.add(Unary{{UnaryKind::kSilu}}, {levels}, Encoding::uint8(0.004F, 70));
  const ValueId y = build.add(Convert{}, {build.transpose(swish, {0, 2, 1, 3})});
  build.output(build.add(ConvTranspose2d{{{}, {2, 2}, {2, 2}}}, {y, build.noise({4, 2, 2, 4}), build.noise({4})}));
  const std::vector<std::string> reasons = run(graph);
  CHECK(reasons[1] == "NNRt has no INT8 Silu");
  CHECK(reasons[2] == "NNRt has no INT8 Transpose");
  CHECK_CONTAINS(reasons[4], "order of a transposed convolution's weights");
  CHECK(device.calls["Model_Construct"] == 0);
}

TEST_CASE_METHOD(NnrtFixture, "Random graphs give the same outputs through NNRt", "[nnrt]") {
  for (int round = 0; round < 40; ++round) {
    Graph tested = random_graph(random, 10);
    optimize(tested);
    INFO(outline(tested));
    run(tested);
    run(in_int8(tested), 0.995);
  }
  CHECK(device.runs > 50);
}

TEST_CASE_METHOD(NnrtFixture, "An operator that the device rejects runs on the CPU, and the rest does not", "[nnrt]") {
  add_block();
  device.rejected_operator = 21;
  CHECK(run(graph) == std::vector<std::string>{"", "", "", "the device does not support it", ""});
  CHECK(device.runs == 2);

  device.accelerators = {"HIAI_F"};
  CHECK(run(graph) == std::vector<std::string>(5, "this system has no NPU"));
}

TEST_CASE_METHOD(NnrtFixture, "Only the operator that fails to build, or computes wrongly, goes to the CPU", "[nnrt]") {
  constexpr int kMaxPool = 21;
  add_block();
  const bool builds = GENERATE(false, true);
  (builds ? device.miscomputed_operator : device.unbuildable_operator) = kMaxPool;
  const char* reason =
      builds ? "the device computes something else than the CPU" : "NPU_0: NNRt failed to build the model (code 4)";
  CHECK(run(graph) == std::vector<std::string>{"", "", "", reason, ""});
  CHECK(device.runs == 2);
}

TEST_CASE_METHOD(NnrtFixture, "A faulty kind of operator is found however often it occurs", "[nnrt]") {
  constexpr int kTanh = 39;
  constexpr int kBlocks = 12;
  std::vector<bool> is_faulty;
  for (int block = 0; block < kBlocks; ++block) {
    x = build.unary(UnaryKind::kTanh, build.conv(x, 4));
    is_faulty.insert(is_faulty.end(), {false, true});
  }
  build.output(x);
  using Fault = int stand_in::Controls::*;
  const Fault fault =
      GENERATE(Fault{&stand_in::Controls::unaddable_operator}, Fault{&stand_in::Controls::unbuildable_operator},
               Fault{&stand_in::Controls::miscomputed_operator});
  device.*fault = kTanh;
  const std::vector<std::string> reasons = run(graph);
  for (size_t index = 0; index < reasons.size(); ++index) CHECK(reasons[index].empty() != is_faulty[index]);
  CHECK(device.runs == kBlocks);
}

TEST_CASE_METHOD(NnrtFixture, "The performance mode reaches a device, and one without modes still gets the work",
                 "[nnrt]") {
  add_block();
  device.has_fp16 = GENERATE(true, false);
  device.has_performance_modes = GENERATE(true, false);
  const Executable executable(lower(graph, {{Device::kNpu, 0, 5, true}}).program, {.npu = &find_backend("nnrt")});
  const std::vector<Tensor> inputs = random_inputs(graph, random);
  const auto mode_of_run = [&](Performance performance) {
    device.runs = 0;
    Session(executable, 1, performance).infer(inputs);
    CHECK(device.runs == 1);
    return device.performance_mode;
  };
  const int builds_at_load = device.calls["Compilation_Build"];
  for (int round = 0; round < 2; ++round) {
    CHECK(mode_of_run(Performance::kHigh) == (device.has_performance_modes ? 3 : 0));
    CHECK(mode_of_run(Performance::kLow) == (device.has_performance_modes ? 1 : 0));
    CHECK(mode_of_run(Performance::kDefault) == 0);
  }
  CHECK(device.calls["Compilation_Build"] == builds_at_load + 2);
  CHECK(device.broken_rules.empty());
}

TEST_CASE_METHOD(NnrtFixture, "A device without FP16 still gets the work", "[nnrt]") {
  add_block();
  device.has_fp16 = false;
  CHECK(run(graph) == std::vector<std::string>(5));
  CHECK(device.calls["Compilation_EnableFloat16"] == 1);
  CHECK(std::ranges::count(run(in_int8(graph), 0.9995), "") == 4);
  CHECK(device.calls["Compilation_EnableFloat16"] == 1);
}

TEST_CASE_METHOD(NnrtFixture, "The accelerator that builds graphs is found, wherever it is listed", "[nnrt]") {
  add_block();
  device.accelerators = {"HIAI_F", "broken", "NPU_1"};
  CHECK(run(graph) == std::vector<std::string>(5));
  CHECK(device.calls["Compilation_Build"] == 1);
  device.accelerators = {"broken", "other"};
  CHECK(run(graph) == std::vector<std::string>(5));
}

TEST_CASE_METHOD(NnrtFixture, "Each session has its own executor, and the CPU serves one that gets none", "[nnrt]") {
  add_block();
  const std::vector<Tensor> inputs = random_inputs(graph, random);
  const Executable executable(lower(graph, {{Device::kNpu, 0, static_cast<uint32_t>(graph.nodes.size())}}).program,
                              {nullptr, &find_backend("nnrt")});
  device.runs = 0;
  const auto shared_objects = device.live_objects;
  {
    Session first(executable);
    const auto per_session = device.live_objects - shared_objects;
    Session second(executable);
    CHECK(per_session > 0);
    CHECK(device.live_objects == shared_objects + 2 * per_session);
    CHECK_CLOSE(first.infer(inputs).front(), second.infer(inputs).front(), 0);
    CHECK(device.runs == 2);
  }
  CHECK(device.live_objects == shared_objects);

  device.failing_function = "Executor_Construct";
  CHECK_CLOSE(Session(executable).infer(inputs).front(), run_graph(graph, inputs).front(), 0);
  CHECK_CONTAINS(executable.fallback_reason(0), "could not serve another session");
}

TEST_CASE_METHOD(NnrtFixture, "Whichever call fails, the CPU takes over and says so", "[nnrt]") {
  add_block();
  const Graph quantized = in_int8(graph);
  run(quantized, 0.999);
  const std::map<std::string, int> calls = device.calls;
  CHECK(calls.size() >= 25);
  for (const auto& [function, count] : calls) {
    INFO(function);
    device = {.failing_function = function};
    CHECK(std::ranges::count(run(quantized), "") == 0);
    CHECK(device.runs == 0);
  }
}

}  // namespace
}  // namespace omf::test
