#include "calibration/metrics/fidelity.h"

#include <cmath>
#include <functional>

#include "calibration/fixture.h"
#include "calibration/metrics/metrics.h"
#include "helpers/catch.h"
#include "optimizer/builder.h"

namespace omf::test {
namespace {

constexpr int kFidelitySamples = 40;

/// An output of `width` values, given as a function of the sample and the position.
Outputs outputs_by(int64_t width, const std::function<double(int, int)>& value) {
  std::vector<std::vector<float>> samples(kFidelitySamples);
  for (int sample = 0; sample < kFidelitySamples; ++sample) {
    for (int at = 0; at < width; ++at) samples[sample].push_back(static_cast<float>(value(sample, at)));
  }
  return outputs_of({1, width}, samples);
}

/// Values from -1 to 1 without a pattern.
double wave(int sample, int at) { return std::sin(1.7 * sample * (at + 1) + at); }

Fidelity fidelity_of(const Outputs& candidate, const Outputs& reference, OutputTrait trait = OutputTrait::kPlain) {
  OutputFidelity metric(0, trait);
  observe_all(metric, blank_samples(reference.size()), candidate, reference);
  return metric.result();
}

double mean_cosine_of(const Outputs& candidate, const Outputs& reference) {
  OutputAccuracy metric(0);
  observe_all(metric, blank_samples(reference.size()), candidate, reference);
  return metric.cosine_mean();
}

TEST_CASE("Fidelity sees what a cosine of one hides", "[calibration]") {
  Outputs reference = outputs_by(8, wave);
  Outputs candidate;
  std::string cause;
  SECTION("NaN in both") {
    reference[3] = outputs_by(8, [](int, int) { return NAN; })[0];
    candidate = reference;
    cause = "NaN or infinite for 1 of 40 samples";
  }
  SECTION("a wrong scale") {
    const double scale = GENERATE(1 / 255.0, 0.7, 1.3, 255.0);
    candidate = outputs_by(8, [&](int sample, int at) { return scale * wave(sample, at); });
    cause = "is off by";
  }
  SECTION("a lone value") {
    reference = outputs_by(1, [](int sample, int) { return 0.5 + 0.4 * wave(sample, 0); });
    candidate = outputs_by(1, [](int sample, int) { return 0.6 + 0.4 * wave(sample, 0); });
    cause = "of its size";
  }
  SECTION("an offset that differs from element to element") {
    reference = outputs_by(8, [](int sample, int at) { return 1000 * at + wave(sample, at); });
    candidate = outputs_by(8, [](int sample, int at) { return 1000 * at + wave(sample, at) / 2; });
    cause = "constant offset";
  }
  SECTION("an offset in a single sample") {
    reference = {outputs_by(8, [](int, int at) { return 1000 + wave(1, at); })[0]};
    candidate = {outputs_by(8, [](int, int at) { return 1000 - wave(1, at); })[0]};
    cause = "constant offset";
  }
  SECTION("masked scores, at places that change") {
    const auto masked = [](int sample, int at, double score) { return at == sample % 8 ? -1e9 : score; };
    reference = outputs_by(8, [&](int sample, int at) { return masked(sample, at, wave(sample, at)); });
    candidate = outputs_by(8, [&](int sample, int at) { return masked(sample, at, -wave(sample, at)); });
    cause = "is off by";
  }
  SECTION("a class number") {
    for (int sample = 0; sample < kFidelitySamples; ++sample)
      reference[sample] = {Tensor::of_ints({1}, {500 + sample})};
    candidate = reference;
    candidate[0] = {Tensor::of_ints({1}, {501})};
    cause = "2.5% changed";
  }
  CHECK(mean_cosine_of(candidate, reference) > 0.9999);
  const Fidelity found = fidelity_of(candidate, reference);
  CHECK(found.value < 0.99);
  CHECK_CONTAINS(found.cause, cause);
}

TEST_CASE("Fidelity follows its rule", "[calibration]") {
  // The reference varies by 2 in deviation around 100, and the error is 0.8.
  const Outputs reference = outputs_of({2}, {{98, 102}, {100, 100}, {102, 98}});
  const Outputs shifted = outputs_of({2}, {{98.8F, 102.8F}, {100.8F, 100.8F}, {102.8F, 98.8F}});
  CHECK(fidelity_of(shifted, reference).value == Approx(1 - std::pow(0.4 * 0.4 / 2, 2)));
  CHECK(fidelity_of(outputs_of({2}, {{1.5F, -1.5F}}), outputs_of({2}, {{1, -1}})).value == Approx(1 - 0.5 * 0.5 / 8));
  CHECK(fidelity_of(outputs_of({1}, {{1.5F}}), outputs_of({1}, {{1}})).value == Approx(1 - 0.5 * 0.5 / 2));
  CHECK(fidelity_of(outputs_of({2}, {{1, -INFINITY}}), outputs_of({2}, {{1, -16}})).is_invalid);
}

TEST_CASE("Sound outputs keep their fidelity", "[calibration]") {
  SECTION("noise that a cosine of 0.99 just allows") {
    const Outputs noisy = outputs_by(64, [](int sample, int at) { return wave(sample, at) + 0.14 * wave(at, sample); });
    CHECK(mean_cosine_of(noisy, outputs_by(64, wave)) < 0.992);
    CHECK(fidelity_of(noisy, outputs_by(64, wave)).value > 0.99);
  }
  SECTION("a saturated probability that FP16 rounds to one") {
    const Outputs reference = outputs_by(4, [](int sample, int at) { return 0.9999 + 1e-5 * wave(sample, at); });
    CHECK(fidelity_of(outputs_by(4, [](int, int) { return 1; }), reference, OutputTrait::kProbability).value > 0.9999);
  }
  SECTION("masked logits") {
    const Outputs masked = outputs_by(4, [](int sample, int at) { return at == 0 ? -INFINITY : wave(sample, at); });
    CHECK(fidelity_of(masked, masked).value == 1);
  }
  SECTION("pixels that are one level off") {
    const auto pixels = [](int64_t first) { return Outputs{{Tensor::of_ints({3}, {first, 120, 250}, DType::kUint8)}}; };
    CHECK(fidelity_of(pixels(11), pixels(10), OutputTrait::kQuantity).value > 0.9999);
  }
}

TEST_CASE("On synthetic samples only NaN lowers fidelity", "[calibration]") {
  const auto on_noise = [](float value) {
    OutputFidelity metric(0);
    observe_all(metric, SampleSet::synthetic({}, 1), outputs_of({1}, {{value}}), outputs_of({1}, {{1}}));
    return metric.result().value;
  };
  CHECK(on_noise(2) == 1);
  CHECK(on_noise(NAN) == 0);
}

TEST_CASE("An output's trait follows from the operators in front of it", "[calibration]") {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.input("x", {DType::kFloat32, {2, 3}});
  const ValueId squashed = b.unary(UnaryKind::kSigmoid, x);
  for (const ValueId output :
       {b.reshape(squashed, {6}), b.binary(BinaryKind::kMul, squashed, x), b.cast(x, DType::kUint8),
        b.cast(x, DType::kInt64), b.cast(b.cast(x, DType::kBool), DType::kUint8)})
    graph.outputs.push_back({.name = "y", .tensor = output});
  CHECK(output_traits(graph) == std::vector{OutputTrait::kProbability, OutputTrait::kPlain, OutputTrait::kQuantity,
                                            OutputTrait::kPlain, OutputTrait::kPlain});
}

TEST_CASE("Class scores give agreement, hits and the sample with the lowest cosine", "[calibration]") {
  const std::vector<float> falling{6, 5, 4, 3, 2, 1};
  const std::vector<float> invalid(6, NAN);
  OutputAccuracy accuracy(0, true);
  observe_all(accuracy, blank_samples(2).with_labels(std::vector<Label>(2, int64_t{0})),
              outputs_of({1, 6}, {falling, {1, 2, 3, 4, 5, 6}}), outputs_of({1, 6}, {falling, falling}));
  CHECK(accuracy.top1_agreement() == 0.5);
  CHECK(accuracy.hits()->first.top1 == 1);
  CHECK(accuracy.hits()->second.top5 == 0.5);
  CHECK(accuracy.worst().front().name == "memory[1]");
  CHECK(accuracy.largest_error() == 5);

  OutputAccuracy of_nan(0);
  observe_all(of_nan, blank_samples(1), outputs_of({1, 6}, {invalid}), outputs_of({1, 6}, {invalid}));
  CHECK(of_nan.top1_agreement() == 0);
}

}  // namespace
}  // namespace omf::test
