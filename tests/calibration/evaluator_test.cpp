#include "calibration/metrics/evaluator.h"

#include <atomic>
#include <cmath>

#include "calibration/metrics/mean_loss.h"
#include "helpers/catch.h"

namespace omf::test {
namespace {

/// Sample n is the vector (1, n).
SampleSet slopes(int count) {
  std::vector<std::vector<Tensor>> samples(count);
  for (int index = 0; index < count; ++index) samples[index] = {Tensor::of_floats({2}, {1, static_cast<float>(index)})};
  return SampleSet(memory_source(samples));
}

std::vector<Tensor> along_first_axis(const Sample& /*sample*/, int /*thread*/) {
  return {Tensor::of_floats({2}, {1, 0})};
}

double expected_slope_loss(int count) {
  double sum = 0;
  for (int index = 0; index < count; ++index) sum += 1 - 1 / std::hypot(1, index);
  return sum / count;
}

TEST_CASE("An evaluation gives the same bits on any number of threads", "[calibration]") {
  const auto loss_on = [](int threads) {
    MeanLoss loss;
    Evaluator(slopes(200), [](const Sample& sample, int) { return sample.inputs; }, {.threads = threads})
        .evaluate("", along_first_axis, {&loss});
    return loss.total();
  };
  CHECK(std::fabs(loss_on(1) - expected_slope_loss(200)) < 1e-12);
  CHECK(loss_on(5) == loss_on(1));
}

TEST_CASE("The reference runs again only for outputs that were not kept", "[calibration]") {
  const auto [memory_bytes, expected_runs] = GENERATE(table<int64_t, int>({{0, 20}, {25, 17}, {1000, 10}}));
  std::atomic<int> runs = 0;
  const Predictor reference = [&](const Sample& sample, int) {
    ++runs;
    return sample.inputs;
  };
  Evaluator evaluator(slopes(10), reference, {.threads = 3}, memory_bytes);
  for (int pass = 0; pass < 2; ++pass) {
    MeanLoss loss;
    evaluator.evaluate("", along_first_axis, {&loss});
    CHECK(std::fabs(loss.total() - expected_slope_loss(10)) < 1e-12);
  }
  CHECK(runs == expected_runs);
}

TEST_CASE("Trials start from what the reference computed", "[calibration]") {
  const Predictor reference = [](const Sample& sample, int thread) {
    return std::vector{sample.inputs[0], along_first_axis(sample, thread)[0]};
  };
  MeanLoss same;
  MeanLoss changed;
  const auto pick = [](size_t index) {
    return [index](const std::vector<Tensor>& tensors) { return std::vector{tensors[index]}; };
  };
  Evaluator(slopes(6), reference, {.threads = 2}).evaluate_trials("", {{pick(0), &same}, {pick(1), &changed}});
  CHECK(same.total() == 0);
  CHECK(std::fabs(changed.total() - expected_slope_loss(6)) < 1e-12);
}

TEST_CASE("An error of a model names its sample", "[calibration]") {
  const Predictor failing = [](const Sample& sample, int) {
    require(sample.index < 2, "no good");
    return sample.inputs;
  };
  Evaluator evaluator(slopes(5), along_first_axis, {.threads = 3});
  CHECK_REFUSED(evaluator.evaluate("", failing, {}), "sample memory[2]: no good");
}

}  // namespace
}  // namespace omf::test
