#include "calibration/statistics/statistics.h"

#include "calibration/metrics/metrics.h"
#include "calibration/statistics/input_drift.h"
#include "calibration/statistics/range_rules.h"
#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "support/text.h"

namespace omf::test {
namespace {

/// Exponentially distributed, as what follows a Relu roughly is.
std::vector<float> long_tail() {
  Random random(1);
  std::vector<float> values(400'000);
  for (float& value : values) value = -std::log(1 - random.real(0, 1));
  return values;
}

Range range_of(const std::vector<float>& values, RangeRule rule) {
  Histogram histogram(TensorStats::of(values, 1).range());
  histogram.add(values);
  return choose_range(histogram, rule);
}

double squared_error(const std::vector<float>& values, float high) {
  double sum = 0;
  for (const double value : values)
    sum += std::pow(value - std::min(std::round(value / high * 255), 255.0) * high / 255, 2);
  return sum;
}

TEST_CASE("Each range rule does what its name says", "[calibration]") {
  std::vector<float> values = long_tail();
  values.push_back(40);
  std::ranges::sort(values);
  CHECK(range_of(values, RangeRule::kMinMax).high == 40);
  CHECK(range_of(values, RangeRule::kPercentile).high == Approx(values[values.size() - 5]).margin(0.3));
  CHECK(range_of(values, RangeRule::kKl).high < 35);
  CHECK(range_of(values, RangeRule::kKl).high > values[values.size() - 5]);

  double least = kInfinity;
  for (int high = 10; high <= 40; ++high) least = std::min(least, squared_error(values, static_cast<float>(high)));
  CHECK(squared_error(values, range_of(values, RangeRule::kMse).high) < 1.03 * least);
}

TEST_CASE("A spike at zero does not clip the tail", "[calibration]") {
  std::vector<float> values = long_tail();
  const float alone = range_of(values, RangeRule::kKl).high;
  values.resize(10 * values.size(), GENERATE(0.0F, 1e-6F));
  CHECK(range_of(values, RangeRule::kKl).high > 0.8 * alone);
}

TEST_CASE("An encoding covers its range, with an exact zero", "[calibration]") {
  const Range range = GENERATE(Range{-1, 3}, Range{0, 6}, Range{-5, 0}, Range{0, 0}, Range{-1e-42F, 1e-42F});
  const Encoding encoding = encoding_for(range);
  CHECK_NOTHROW(TensorType{DType::kFloat32, {}, encoding}.validate());
  CHECK((-0.5 - encoding.zero_point) * encoding.scale() <= range.low);
  CHECK((255.5 - encoding.zero_point) * encoding.scale() >= range.high);
}

TEST_CASE("Statistics are per channel, and pass over what is not finite", "[calibration]") {
  TensorStats stats = TensorStats::of(std::vector<float>{1, -2, 3, -4}, 2);
  CHECK(stats.mean(0) == 2);
  CHECK(stats.variance(1) == 1);
  stats.merge(TensorStats::of(std::vector<float>{5, -kInfinity}, 2));
  CHECK_FALSE(stats.finite);
  CHECK(stats.high[0] == 5);
  CHECK(stats.low[1] == -4);
}

TEST_CASE("Cosine and SQNR follow their definitions, also at the edges", "[calibration]") {
  const auto between = [](const std::vector<float>& a, const std::vector<float>& b) {
    return difference(Tensor::of_floats({2}, a), Tensor::of_floats({2}, b));
  };
  const Difference found = between({4, 3}, {3, 4});
  CHECK(found.cosine == Approx(24.0 / 25));
  CHECK(decibels(found.signal, found.noise) == Approx(10 * std::log10(25.0 / 2)));
  CHECK(between({0, 0}, {0, 0}).cosine == 1);
  CHECK(between({0, 0}, {0, 1}).cosine == 0);
  CHECK(between({NAN, 1}, {0, 1}).cosine == 0);
  CHECK(between({-kInfinity, 2}, {-kInfinity, 1}).cosine == 1);
  CHECK(between({-kInfinity, 2}, {0, 1}).cosine == 0);
  CHECK(between({1e30F, 1e30F}, {2e30F, 2e30F}).cosine == Approx(1));
}

TEST_CASE("Samples that cannot stand for real use are warned of", "[calibration]") {
  Random random(1);
  Graph graph;
  Builder(graph).input("x", {DType::kFloat32, {1, 3, 4, 4}});
  const auto pictures = [&](int count, float scale, float tint) {
    return TestSamples(graph, count, [&](int) {
      return std::vector{tabulate(
          {1, 3, 4, 4}, [&](const Shape& at) { return scale * random.real() + tint * static_cast<float>(1 - at[1]); })};
    });
  };
  const auto warnings = [&](const TestSamples& calibration, const TestSamples& evaluation) {
    return join(sample_warnings(Signature::of(graph, graph.inputs), calibration.set, evaluation.set));
  };
  const TestSamples usual = pictures(16, 1, 0.2F);
  CHECK(warnings(usual, pictures(16, 1, 0.2F)).empty());
  CHECK_CONTAINS(warnings(pictures(2, 1, 0.2F), usual), "only 2 calibration");
  CHECK_CONTAINS(warnings(pictures(16, 0, 0), usual), "is constant");
  CHECK_CONTAINS(warnings(usual, pictures(16, 255, 0.2F)), "same mean and std");
  CHECK_CONTAINS(warnings(usual, pictures(16, 1, -0.2F)), "RGB against BGR");
}

}  // namespace
}  // namespace omf::test
