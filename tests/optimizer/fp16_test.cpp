#include "calibration/observations.h"
#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "optimizer/fp16/guard.h"
#include "optimizer/optimize.h"
#include "optimizer/partition.h"
#include "optimizer/placement.h"

namespace omf::test {
namespace {

class Fp16Fixture {
 protected:
  /// Places the graph for an FP16 NPU that has every operator, and gives the names of the nodes that stay off it.
  /// `samples` is real data; without any, the guard sees noise from 0 to 1.
  std::vector<std::string> kept_in_fp32(const std::vector<Tensor>& samples = {}) {
    optimize(graph);
    const TestSamples seen(graph, 8, [&](int index) {
      return std::vector{samples.empty() ? random.floats(graph.input_types()[0].shape, 0, 1) : samples[index]};
    });
    const Statistics statistics = collect_statistics(graph, seen.set, {});
    for (Node& node : graph.nodes) node.placement = Placement::npu();
    keep_off_fp16(graph, soc, observations_of(graph, statistics, !samples.empty()));

    std::vector<std::string> kept;
    for (const Node& node : graph.nodes) {
      if (!node.placement.on_npu()) kept.push_back(node.name);
    }
    return kept;
  }

  /// The simulated NPU has to give the FP32 graph's result.
  void check_on(const Tensor& input, double tolerance = 0.01) {
    const Tensor expected = run_graph(graph, {input}).front();
    Graph partitioned = graph;
    const std::vector<Partition> partitions = partition(partitioned, soc);
    CHECK_CLOSE(run_graph(partitioned, {input}, partitions).front(), expected, tolerance);
  }

  std::vector<Tensor> eight_samples(float low, float high) {
    std::vector<Tensor> samples(8);
    for (Tensor& sample : samples) sample = random.floats(kShape, low, high);
    return samples;
  }

  ValueId without_bias(ValueId in, const Tensor& weights) {
    return build.add(FullyConnected{},
                     {in, build.constant(weights), build.floats(std::vector<float>(weights.shape()[0]))});
  }

  /// x / sqrt(mean(x^2) + epsilon)
  ValueId rms_norm(ValueId in, float epsilon) {
    const ValueId squares = build.named("square").binary(BinaryKind::kMul, in, in);
    const ValueId mean = build.named("mean").add(Reduce{ReduceKind::kMean, {1, 1}}, {squares});
    const ValueId guarded = build.named("guard").binary(BinaryKind::kAdd, mean, build.scalar(epsilon));
    const ValueId root = build.named("root").unary(UnaryKind::kSqrt, guarded);
    return build.named("divide").binary(BinaryKind::kDiv, in, root);
  }

  using Names = std::vector<std::string>;
  inline static const Shape kShape{4, 8};
  Random random{1};
  Graph graph;
  TestGraph build{graph, random};
  Soc soc{.name = "half", .has_npu = true, .half_precision = true};
  ValueId x = build.input("x", {DType::kFloat32, kShape});
};

TEST_CASE_METHOD(Fp16Fixture, "An ordinary network stays in FP16", "[optimizer]") {
  const ValueId features = build.dense(x, 8, {UnaryKind::kSilu});
  const ValueId gate = build.dense(features, 8, {UnaryKind::kSigmoid});
  const ValueId gated = build.add(Normalize{{1, 1}, 1e-12F}, {build.binary(BinaryKind::kMul, features, gate)});
  build.output(build.add(Softmax{1}, {build.binary(BinaryKind::kDiv, build.dense(gated, 8), build.scalar(3))}));
  CHECK(kept_in_fp32(GENERATE(true, false) ? eight_samples(-2, 2) : std::vector<Tensor>()).empty());
}

TEST_CASE_METHOD(Fp16Fixture, "What overflows FP16 stays off the NPU", "[optimizer]") {
  build.output(build.named("large").add(FullyConnected{}, {x, build.noise({2, 8}, 5e3F, 1e4F), build.noise({2})}));
  build.output(build.named("small").dense(x, 4));
  build.output(build.named("constant").binary(BinaryKind::kDiv, x, build.scalar(1e5F)));
  CHECK(kept_in_fp32() == Names{"large", "constant"});
}

TEST_CASE_METHOD(Fp16Fixture, "A guard against zero keeps working, though no sample needs it", "[optimizer]") {
  build.named("layer");
  build.output(rms_norm(without_bias(x, build.weights({8, 8})), 1e-12F));
  CHECK(kept_in_fp32(eight_samples(-2, 2)) == Names{"square", "mean", "guard", "root", "divide"});
  check_on(Tensor::zeros({DType::kFloat32, kShape}));
}

TEST_CASE_METHOD(Fp16Fixture, "The inverse of a guard stays in FP32 until it has been used", "[optimizer]") {
  build.named("layer");
  const ValueId features = without_bias(x, build.weights({8, 8}));
  const ValueId squares = build.named("square").binary(BinaryKind::kMul, features, features);
  const ValueId sum = build.named("sum").add(Reduce{ReduceKind::kSum, {1, 1}}, {squares});
  const float epsilon = GENERATE(1e-12F, 1e-6F);
  const ValueId guarded = build.named("guard").binary(BinaryKind::kAdd, sum, build.scalar(epsilon));
  const ValueId inverse = build.named("inverse").binary(BinaryKind::kPow, guarded, build.scalar(-0.5F));
  build.output(build.named("scale").binary(BinaryKind::kMul, features, inverse));
  CHECK(std::ranges::count(kept_in_fp32(eight_samples(-2, 2)), "scale") == (epsilon == 1e-12F ? 1 : 0));
  check_on(Tensor::zeros({DType::kFloat32, kShape}));
}

TEST_CASE_METHOD(Fp16Fixture, "A guard keeps working as the bias of a layer", "[optimizer]") {
  const ValueId features = build.unary(UnaryKind::kClip, without_bias(x, build.weights({8, 8})), 0, kInfinity);
  const ValueId bands = without_bias(features, random.floats({4, 8}, 0, 1));
  const ValueId guarded = build.binary(BinaryKind::kAdd, bands, build.floats({1e-10F, 1e-10F, 1e-10F, 1}));
  build.output(build.unary(UnaryKind::kLog, guarded));
  CHECK(kept_in_fp32(eight_samples(-2, 2)).size() == 2);
  check_on(Tensor::zeros({DType::kFloat32, kShape}));
}

TEST_CASE_METHOD(Fp16Fixture, "The distance of a saturating function from its limit stays in FP32", "[optimizer]") {
  // Both inputs bring their function within 1e-4 of 1, which FP16 rounds to 1.
  const auto [kind, large] = GENERATE(std::pair(UnaryKind::kTanh, 5.0F), std::pair(UnaryKind::kErf, 2.8F));
  const ValueId saturated = build.named("function").unary(kind, x);
  build.named("distance");
  const ValueId distance =
      GENERATE(true, false) ? build.binary(BinaryKind::kSub, build.scalar(1), saturated)
                            : build.binary(BinaryKind::kAdd, build.unary(UnaryKind::kNeg, saturated), build.scalar(1));
  build.output(build.named("log").unary(UnaryKind::kLog, distance));
  CHECK(kept_in_fp32(eight_samples(-1, 1)).size() == graph.nodes.size());
  check_on(random.floats(kShape, large, large + 0.1F));
}

TEST_CASE_METHOD(Fp16Fixture, "Squares stay in FP32 unless real samples show that they fit", "[optimizer]") {
  build.output(rms_norm(build.named("layer").dense(x, 8), 1e-3F));
  SECTION("no samples") {
    CHECK(kept_in_fp32() == Names{"square", "mean", "guard", "root"});
    check_on(random.floats(kShape, -900, 900));
  }
  SECTION("small samples") { CHECK(kept_in_fp32(eight_samples(-2, 2)).empty()); }
}

TEST_CASE_METHOD(Fp16Fixture, "Tiny energies reach a logarithm through a filter bank", "[optimizer]") {
  build.named("spectrum");
  const ValueId spectrum = without_bias(x, build.weights({8, 8}));
  const ValueId power = build.named("power").binary(BinaryKind::kMul, spectrum, spectrum);
  build.named("bands");
  const ValueId floored =
      build.unary(UnaryKind::kClip, without_bias(power, random.floats({4, 8}, 0, 1)), 1e-10F, kInfinity);
  const ValueId decibels = build.named("log").unary(UnaryKind::kLog, floored);
  build.output(decibels);
  build.output(build.named("after").dense(decibels, 4));
  CHECK(kept_in_fp32(eight_samples(-1, 1)) == Names{"power", "bands", "log"});
  check_on(random.floats(kShape, -2e-4F, 2e-4F));
  check_on(Tensor::zeros({DType::kFloat32, kShape}));
}

TEST_CASE_METHOD(Fp16Fixture, "A small probability reaches its logarithm", "[optimizer]") {
  const ValueId logits = build.named("layer").dense(x, 8);
  const ValueId probabilities = build.named("softmax").add(Softmax{1}, {logits});
  build.output(build.named("log").unary(UnaryKind::kLog, probabilities));
  CHECK(kept_in_fp32() == Names{"softmax", "log"});
  check_on(random.floats(kShape, -15, 15), 0.02);
}

TEST_CASE_METHOD(Fp16Fixture, "A large angle keeps its digits, and the small layer that adds to it does not",
                 "[optimizer]") {
  const ValueId nudge = build.named("layer").dense(x, 8);
  const ValueId angle = build.named("add").binary(BinaryKind::kAdd, nudge, build.noise(kShape, 3000, 4000));
  build.output(build.named("sin").unary(UnaryKind::kSin, angle));
  CHECK(kept_in_fp32() == Names{"add", "sin"});
  check_on(random.floats(kShape, 0, 1));
}

TEST_CASE_METHOD(Fp16Fixture, "An offset is taken off before FP16 rounds the signal", "[optimizer]") {
  const ValueId centred = build.named("centre").binary(BinaryKind::kSub, x, build.scalar(1013));
  build.output(build.named("layer").dense(centred, 4));
  CHECK(kept_in_fp32(GENERATE(true, false) ? eight_samples(1012.8F, 1013.2F) : std::vector<Tensor>()) ==
        Names{"centre"});
  check_on(random.floats(kShape, 1012.8F, 1013.2F));
}

}  // namespace
}  // namespace omf::test
