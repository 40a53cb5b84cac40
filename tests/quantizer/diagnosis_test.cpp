// The models here are a few lines each, so that what they need of their pictures is plain to see.

#include "calibration/metrics/evaluator.h"
#include "converter/diagnosis/better_preprocessing.h"
#include "converter/diagnosis/symptoms.h"
#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "support/text.h"

namespace omf::test {
namespace {

const Signature kPixel{.names = {"x"}, .types = {{DType::kFloat32, {1, 1, 1, 3}}}};
const Signature kThreeClasses{.names = {"y"}, .types = {{DType::kFloat32, {1, 3}}}};
const Signature kOneBox{.names = {"boxes", "scores"}, .types = {{DType::kFloat32, {1, 4}}, {DType::kFloat32, {1}}}};
/// What all these models were trained with: RGB from -1 to 1.
const Preprocessing kTrained{.layout = Layout::kNhwc, .mean = {127.5F}, .deviation = {127.5F}};

/// Says which of the first three inputs is the largest, and is the surer the nearer that is to 1 and the others to -1.
std::vector<Tensor> classify_by_color(const Sample& sample, int /*thread*/) {
  std::vector<float> logits = sample.inputs[0].to_floats();
  for (float& logit : logits) logit = -2 * (logit - 1) * (logit - 1);
  return {Tensor::of_floats({1, 3}, logits)};
}

/// Finds one object if the first input is near 1.
std::vector<Tensor> detect_red(const Sample& sample, int /*thread*/) {
  const int64_t found = std::fabs(sample.inputs[0].to_floats()[0] - 1) < 0.5F ? 1 : 0;
  std::vector<float> corners{0, 0, 1, 1};
  corners.resize(4 * found);
  return {Tensor::of_floats({found, 4}, corners), Tensor::of_floats({found}, std::vector(found, 0.9F))};
}

class DiagnosisFixture {
 protected:
  /// Pictures of one pixel. That of sample i is bright in channel bright_channel(i), which is also its label.
  void write_pictures(const std::function<int64_t(int)>& bright_channel) {
    for (int sample = 0; sample < 48; ++sample) {
      labels.emplace_back(bright_channel(sample));
      std::string file = "P6\n1 1\n255\n";
      for (int64_t channel = 0; channel < 3; ++channel) {
        file += static_cast<char>(channel == bright_channel(sample) ? random.between(220, 255) : random.between(0, 40));
      }
      folder.write(cat(100 + sample, ".ppm"), file);
    }
  }
  SampleSet open(const Preprocessing& steps, bool with_labels) const {
    const SampleSet samples = SampleSet::open(folder.path(), {kPixel}, steps).front();
    return with_labels ? samples.with_labels(labels) : samples;
  }
  std::optional<BetterPreprocessing> advice(TaskKind kind, const Preprocessing& steps, bool with_labels) const {
    const bool detects = kind == TaskKind::kDetect;
    const Task task(kind, {.inputs = kPixel, .outputs = detects ? kOneBox : kThreeClasses, .preprocessing = steps});
    return find_better_preprocessing(task, {}, detects ? detect_red : classify_by_color, open(steps, with_labels), {});
  }
  /// For a model whose outputs are all computed from its input.
  static std::string symptoms_of(const Task& task, const Predictor& model, const SampleSet& samples) {
    Graph graph;
    const ValueId input = Builder(graph).input("x", kPixel.types[0]);
    for (const std::string& name : task.model().outputs.names) graph.outputs.push_back({name, input});
    Symptoms symptoms(graph);
    TaskMetric metric(task);
    Evaluator(samples, model, {}).evaluate("", model, {&symptoms, &metric});
    return join(symptoms.warnings(samples, task, metric.result()));
  }

  Random random{1};
  TempFolder folder;
  std::vector<Label> labels;
};

TEST_CASE_METHOD(DiagnosisFixture, "With labels, the preprocessing that a model was trained with is found",
                 "[diagnosis]") {
  write_pictures([](int sample) { return sample % 3; });
  Preprocessing given = kTrained;
  CHECK_FALSE(advice(TaskKind::kClassify, given, true));
  CHECK_FALSE(advice(TaskKind::kClassify, given, false));

  SECTION("swapped channels") { given.color = Color::kBgr; }
  SECTION("no mean and no std") {
    given.mean = {0};
    given.deviation = {1};
  }
  const auto better = advice(TaskKind::kClassify, given, true);
  REQUIRE(better);
  CHECK(better->steps.color == Color::kRgb);
  CHECK(better->steps.deviation.front() > 1);
  CHECK(better->before < 0.34);
  CHECK(better->after == 1);
  CHECK(better->samples == 48);
}

TEST_CASE_METHOD(DiagnosisFixture, "Without labels, a detector that finds more tells the right preprocessing",
                 "[diagnosis]") {
  write_pictures([](int sample) { return sample % 4 == 0 ? 1 : 0; });
  Preprocessing given = kTrained;
  CHECK_FALSE(advice(TaskKind::kDetect, given, false));
  given.color = Color::kBgr;
  const auto better = advice(TaskKind::kDetect, given, false);
  REQUIRE(better);
  CHECK(better->steps.color == Color::kRgb);
  CHECK(better->before == 0);
  CHECK(better->after == Approx(0.75 * 0.9));
}

TEST_CASE_METHOD(DiagnosisFixture, "A forgotten --std is found though the detector then gives more boxes",
                 "[diagnosis]") {
  write_pictures([](int /*sample*/) { return 0; });
  // Pixels far beyond what it knows give ten boxes of nonsense in every other picture, and none in the rest.
  const Predictor detector = [](const Sample& sample, int thread) {
    if (std::fabs(sample.inputs[0].to_floats()[0]) < 10) return detect_red(sample, thread);
    const int64_t boxes = sample.index % 2 == 0 ? 10 : 0;
    return std::vector{Tensor::zeros({DType::kFloat32, {boxes, 4}}),
                       Tensor::of_floats({boxes}, std::vector(boxes, 0.9F))};
  };
  const auto advice_for = [&](const Preprocessing& steps) {
    const Task task(TaskKind::kDetect, {.inputs = kPixel, .outputs = kOneBox, .preprocessing = steps});
    return find_better_preprocessing(task, {}, detector, open(steps, false), {});
  };
  CHECK_FALSE(advice_for(kTrained));
  Preprocessing given = kTrained;
  given.deviation = {1};
  const auto better = advice_for(given);
  REQUIRE(better);
  CHECK(better->steps.deviation.front() > 100);
  CHECK(better->before == Approx(0.45));
  CHECK(better->after == Approx(0.9));
}

TEST_CASE_METHOD(DiagnosisFixture, "Swapped channels are found though they cost only a tenth", "[diagnosis]") {
  write_pictures([](int /*sample*/) { return 0; });
  const Predictor detector = [](const Sample& sample, int /*thread*/) {
    const std::vector<float> pixel = sample.inputs[0].to_floats();
    const float score = pixel[0] > pixel[2] ? 0.9F : 0.81F;
    return std::vector{Tensor::of_floats({1, 4}, {0, 0, 1, 1}), Tensor::of_floats({1}, {score})};
  };
  Preprocessing given = kTrained;
  given.color = GENERATE(Color::kRgb, Color::kBgr);
  const Task task(TaskKind::kDetect, {.inputs = kPixel, .outputs = kOneBox, .preprocessing = given});
  const auto better = find_better_preprocessing(task, {}, detector, open(given, false), {});
  CHECK(better.has_value() == (given.color == Color::kBgr));
}

TEST_CASE_METHOD(DiagnosisFixture, "A detector without a head tells swapped channels by its raw scores",
                 "[diagnosis]") {
  write_pictures([](int sample) { return sample % 4 == 0 ? 1 : 0; });
  const Signature places{.names = {"scores"}, .types = {{DType::kFloat32, {1, 16, 1}}}};
  const Predictor detector = [](const Sample& sample, int /*thread*/) {
    std::vector<float> scores(16, 0.01F);
    scores[3] = 0.8F;
    if (sample.inputs[0].to_floats()[0] > 0) scores[7] = 0.9F;
    return std::vector{Tensor::of_floats({1, 16, 1}, scores)};
  };
  Preprocessing given = kTrained;
  given.color = GENERATE(Color::kRgb, Color::kBgr);
  const Task task(TaskKind::kRegress, {.inputs = kPixel, .outputs = places, .preprocessing = given});
  const SampleSet samples = open(given, false);
  const auto better = find_better_preprocessing(task, {.probabilities = {0}}, detector, samples, {});
  CHECK(better.has_value() == (given.color == Color::kBgr));
  if (better) CHECK(better->after == Approx(0.8 + 0.75 * 0.9));
  // Numbers that are no probabilities say nothing.
  CHECK_FALSE(find_better_preprocessing(task, {}, detector, samples, {}));
}

TEST_CASE_METHOD(DiagnosisFixture, "More boxes are no advice if they are other boxes", "[diagnosis]") {
  // With red and blue swapped it would find three times as many, but none of those that it finds now.
  write_pictures([](int sample) { return sample % 4 == 0 ? 0 : 2; });
  CHECK_FALSE(advice(TaskKind::kDetect, kTrained, false));
}

TEST_CASE_METHOD(DiagnosisFixture, "A float model that does not do its job is warned of", "[diagnosis]") {
  write_pictures([](int sample) { return sample % 3; });
  const Task classifier(TaskKind::kClassify, {.inputs = kPixel, .outputs = kThreeClasses});
  const Task detector(TaskKind::kDetect, {.inputs = kPixel, .outputs = kOneBox});
  const Predictor dead = [](const Sample&, int) { return std::vector{Tensor::zeros(kThreeClasses.types[0])}; };
  Preprocessing swapped = kTrained;
  swapped.color = Color::kBgr;
  Preprocessing raw = kTrained;
  raw.deviation = {1};

  CHECK(symptoms_of(classifier, classify_by_color, open(kTrained, true)).empty());
  CHECK(symptoms_of(detector, detect_red, open(kTrained, false)).empty());
  CHECK_CONTAINS(symptoms_of(classifier, classify_by_color, open(swapped, true)), "at chance");
  CHECK_CONTAINS(symptoms_of(detector, detect_red, open(raw, false)), "finds nothing in any of 48");
  CHECK_CONTAINS(symptoms_of(classifier, dead, open(kTrained, false)), "'y' of the float model never changes");
  // Too few samples to tell, and samples that tell nothing.
  CHECK(symptoms_of(classifier, classify_by_color, open(swapped, true).spread(2)).empty());
  CHECK(symptoms_of(classifier, dead, SampleSet::synthetic(kPixel, 8)).empty());
}

}  // namespace
}  // namespace omf::test
