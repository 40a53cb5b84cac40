#include <cmath>

#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "quantizer/packing/bit_search.h"
#include "quantizer/packing/group_rounding.h"
#include "quantizer/weights.h"

namespace omf::test {
namespace {

std::vector<PackableWeights> all_packable(const Graph& graph) {
  return packable_weights(graph, [](const Node& /*node*/) { return true; });
}

Packing packing_at(const Graph& graph, PackedFormat format) {
  Packing packing;
  for (const PackableWeights& weights : all_packable(graph)) set_format(packing, graph, weights, format);
  return packing;
}

TEST_CASE("Each group of packed weights has a range of its own", "[quantizer]") {
  // Groups that are a thousand times apart, one that is all positive, and one of zeros.
  Random random(1);
  const std::vector<Range> ranges{{-1, 1}, {-1e-3F, 1e-3F}, {0, 50}, {0, 0}};
  const Tensor weights = tabulate(
      {19, 128}, [&](const Shape& at) { return random.real(ranges[at[1] / 32].low, ranges[at[1] / 32].high); });
  const int bits = GENERATE(4, 8);
  const Lookup exact(weights);
  const Lookup rounded(GroupedLevels(weights, {.bits = bits, .group = 32}).packed());
  std::vector<double> squares(ranges.size());
  for (const Shape& at : indices(weights.shape())) squares[at[1] / 32] += std::pow(rounded(at) - exact(at), 2);
  for (size_t group = 0; group < ranges.size(); ++group) {
    // Uniform rounding noise has a deviation of step / sqrt(12).
    const double step = ranges[group].width() / ((1 << bits) - 1.0);
    CHECK(std::sqrt(squares[group] / (19 * 32)) <= 1.05 * step / std::sqrt(12));
  }
}

TEST_CASE("Weights that are tiny in number or not finite are not packed", "[quantizer]") {
  Random random(2);
  CHECK(is_worth_packing(random.floats({16, 32})));
  CHECK_FALSE(is_worth_packing(random.floats({2, 32})));
  CHECK_FALSE(is_worth_packing(tabulate({16, 32}, [](const Shape& at) { return at[1] == 7 ? NAN : 1.0F; })));
}

TEST_CASE("Samples make 4-bit weights lose less", "[quantizer]") {
  // The first layer spreads 16 inputs over 96 features, so the errors of the second can make up for each other.
  Random random(3);
  Graph graph;
  TestGraph b(graph, random);
  const ValueId spread = b.named("spread").dense(b.input("x", {DType::kFloat32, {64, 16}}), 96);
  b.output(b.named("packed").dense(spread, 32));
  const TestSamples samples(graph, 16, [&](int /*sample*/) { return random_inputs(graph, random); });
  const TestSamples unseen(graph, 4, [&](int /*sample*/) { return random_inputs(graph, random); });
  const auto loss_with = [&](const SampleSet& calibration) {
    Packing packing{{"packed", {.format = PackedFormat::int4()}}};
    fit_packing(graph, packing, FittingSamples(calibration), {});
    Graph packed = graph;
    apply_packing(packed, packing);
    return 1 - cosine_on(unseen.set, packed, graph);
  };
  const double nearest = loss_with({});
  CHECK(nearest > 1e-3);
  CHECK(loss_with(samples.set) < nearest / 3);
}

TEST_CASE("To meet a limit, the weights that matter least lose their bits", "[quantizer]") {
  Random random(4);
  Graph graph;
  TestGraph b(graph, random);
  const ValueId input = b.input("x", {DType::kFloat32, {8, 128}});
  const bool faint_comes_first = GENERATE(false, true);
  const ValueId first = b.named(faint_comes_first ? "faint" : "loud").dense(input, 32);
  const ValueId second = b.named(faint_comes_first ? "loud" : "faint").dense(input, 32);
  const ValueId faint = b.named("mute").binary(BinaryKind::kMul, faint_comes_first ? first : second, b.scalar(0.01F));
  b.output(b.named("sum").binary(BinaryKind::kAdd, faint, faint_comes_first ? second : first));
  const TestSamples samples(graph, 4, [&](int /*sample*/) { return random_inputs(graph, random); });

  const auto packed_within = [&](int64_t limit) {
    Packing packing = packing_at(graph, PackedFormat::int8());
    const auto excess = [&](const Packing& tried) {
      return tried.at("faint").rounded.type().bytes() + tried.at("loud").rounded.type().bytes() - limit;
    };
    pack_to_fit(graph, packing, all_packable(graph), excess, FittingSamples(samples.set), {});
    return std::pair(packing.at("faint").format, packing.at("loud").format);
  };
  // Each has 4096 weights: 4256 bytes at 8 bits, 2688 at 4, and 2208 in coarse groups.
  CHECK(packed_within(8512) == std::pair(PackedFormat::int8(), PackedFormat::int8()));
  CHECK(packed_within(7000) == std::pair(PackedFormat::int4(), PackedFormat::int8()));
  CHECK(packed_within(5000) == std::pair(PackedFormat::coarse_int4(), PackedFormat::int4()));
  CHECK(packed_within(1) == std::pair(PackedFormat::coarse_int4(), PackedFormat::coarse_int4()));
}

TEST_CASE("Embeddings that are tied to a layer are packed once", "[quantizer]") {
  Random random(5);
  Graph graph;
  TestGraph b(graph, random);
  const Tensor table = b.weights({512, 32});
  const ValueId tokens = b.input("tokens", {DType::kInt64, {4}});
  const ValueId embedded = b.named("embed").add(Gather{0}, {b.constant(table), tokens});
  b.output(b.named("predict").add(FullyConnected{}, {embedded, b.constant(table), b.noise({512})}));
  const TestSamples samples(graph, 2, [](int first) { return std::vector{Tensor::of_ints({4}, {first, 7, 99, 511})}; });
  Packing packing = packing_at(graph, PackedFormat::int4());
  fit_packing(graph, packing, FittingSamples(samples.set), {});
  CHECK(packing.at("embed").rounded.data<void>() == packing.at("predict").rounded.data<void>());

  packing.at("embed").format = PackedFormat::int8();
  CHECK_REFUSED(round_packing(graph, packing, {}), "must be packed alike");
}

TEST_CASE("A small layer stays in FP32 if FP16 would lose one of its channels", "[quantizer]") {
  const auto stays_plain = [](const Shape& shape, size_t axis, float value) {
    const Tensor weights = tabulate(shape, [&](const Shape& at) { return at[axis] == 1 ? value : 0.5F; });
    return round_weights(weights, {.format = NumberFormat::fp16()}).type().encoding.plain();
  };
  const size_t axis = GENERATE(0, 1);
  CHECK(stays_plain({4, 6}, axis, 1e-9F));
  CHECK_FALSE(stays_plain({4, 6}, axis, 1e-3F));
  CHECK_FALSE(stays_plain({4, 6}, axis, 0));
  CHECK_FALSE(stays_plain({130, 130}, axis, 1e-9F));
}

}  // namespace
}  // namespace omf::test
