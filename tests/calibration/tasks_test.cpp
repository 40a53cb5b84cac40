#include <cmath>
#include <nlohmann/json.hpp>

#include "calibration/fixture.h"
#include "calibration/labels/read_labels.h"
#include "calibration/tasks/guess.h"
#include "helpers/catch.h"
#include "helpers/files.h"

namespace omf::test {
namespace {

double agreement_of(TaskKind kind, const Shape& shape, const std::vector<std::vector<float>>& candidate,
                    const std::vector<std::vector<float>>& reference) {
  return measure_task(Task(kind, model_with_output(shape)), blank_samples(reference.size()),
                      outputs_of(shape, candidate), outputs_of(shape, reference))
      .agreement.value;
}

/// Scores of three classes for each step, of which class 0 is the blank.
std::vector<float> one_hot_steps(const std::vector<int>& best) {
  std::vector<float> scores(3 * best.size());
  for (size_t step = 0; step < best.size(); ++step) scores[3 * step + best[step]] = 1;
  return scores;
}

SampleSet letterboxed_pictures(const std::string& folder) {
  const Preprocessing steps{.fit = Fit::kLetterboxCentered};
  return SampleSet::open(folder, {model_with({}).inputs}, steps).front();
}

TEST_CASE("The task is guessed from the outputs", "[calibration]") {
  const auto [name, shape, is_probability, task] = GENERATE(table<std::string, Shape, bool, std::string>({
      {"y", {1, 1000}, false, "classify"},
      {"y", {1, 10, 1, 1}, true, "classify"},
      {"logits", {1, 256}, false, "classify"},
      {"y", {1, 512}, false, "embed"},
      {"y", {1, 1}, true, "decide"},
      {"y", {1, 1}, false, "regress"},
      {"y", {1, 32, 32, 1}, true, "segment"},
      {"y", {1, 21, 32, 32}, false, "segment"},
      {"y", {1, 3, 32, 32}, false, "regress"},
      {"y", {1, 85, 2, 2}, true, "regress"},
      {"y", {1, 20, 85}, false, "regress"},
      {"landmarks", {1, 68, 2}, false, "keypoints"},
      {"heatmap", {1, 5}, false, "regress"},
  }));
  INFO(name << to_string(shape));
  const OutputTrait trait = is_probability ? OutputTrait::kProbability : OutputTrait::kPlain;
  CHECK(std::string(name_of(guess_task(model_with({{name, {DType::kFloat32, shape}}}), {trait}))) == task);
}

TEST_CASE("Other clues settle the task", "[calibration]") {
  CHECK(guess_task(detector_of(80)) == TaskKind::kDetect);
  ModelInterface reader = model_with_output({1, 40, 97});
  reader.inputs.types[0].shape = {1, 3, 48, 320};
  CHECK(guess_task(reader) == TaskKind::kText);
  reader.inputs.types[0].shape = {1, 40, 97};
  CHECK(guess_task(reader) == TaskKind::kRegress);

  const TempFolder folder;
  CHECK(guess_task(model_with_output({1, 512}), {}, folder.write("classes.txt", "a.jpg 1\n")) == TaskKind::kClassify);
  CHECK(guess_task(model_with_output({1, 100}), {}, folder.write("pairs.txt", "a.jpg b.jpg 1\n")) == TaskKind::kEmbed);

  const ModelInterface raw =
      model_with({{"scores", {DType::kFloat32, {1, 50, 2}}}, {"boxes", {DType::kFloat32, {1, 50, 4}}}});
  CHECK(guess_task(raw) == TaskKind::kRegress);
  CHECK_REFUSED(Task(TaskKind::kDetect, raw), "give --postprocess");
}

TEST_CASE("The number of class names must be the model's", "[calibration]") {
  CHECK_REFUSED(Task(TaskKind::kClassify, model_with_output({1, 3}, {"a", "b"})),
                "has 2 names, but output 'y' has 3 classes");
  CHECK_REFUSED(Task(TaskKind::kClassify, model_with_output({1, 2}, {"name", "a", "b"})), "has 3 names");
  using Names = std::vector<std::string>;
  CHECK(Task(TaskKind::kText, model_with_output({1, 8, 3}, {"a", "b"})).class_names() == Names{"", "a", "b"});
  CHECK(Task(TaskKind::kText, model_with_output({1, 8, 4}, {"a", "b"})).class_names() == Names{"", "a", "b", " "});
  ModelInterface faces = detector_of(2);
  faces.head_blank = 0;
  faces.class_names = {"face"};
  CHECK(Task(TaskKind::kDetect, faces).class_name(1) == "face");
}

TEST_CASE("Agreement compares the answers of each task", "[calibration]") {
  CHECK(agreement_of(TaskKind::kClassify, {1, 2}, {{1, 2}, {1, 2}, {NAN, 0}, {5, 0}},
                     {{0, 9}, {9, 0}, {0, 9}, {1, 0}}) == 0.5);
  CHECK(agreement_of(TaskKind::kDecide, {1, 1}, {{0.51F}, {0.49F}, {0.1F}, {1}}, {{0.99F}, {0.51F}, {0.4F}, {0.6F}}) ==
        0.75);
  // One of three cells in the first picture, and two empty masks in the second.
  CHECK(agreement_of(TaskKind::kSegment, {1, 1, 2, 2}, {{1, 1, 0, 0}, {0, 0, 0, 0}}, {{1, 0, 1, 0}, {0, 0, 0, 0.4F}}) ==
        Approx((1.0 / 3 + 1) / 2));
  // Classes 0 1 1 1 against 0 0 1 1, with the channels last.
  CHECK(agreement_of(TaskKind::kSegment, {1, 2, 2, 3}, {{9, 0, 0, 0, 9, 0, 0, 9, 0, 0, 9, 0}},
                     {{9, 0, 0, 9, 0, 0, 0, 9, 0, 0, 9, 0}}) == Approx((1.0 / 2 + 2.0 / 3) / 2));
  CHECK(agreement_of(TaskKind::kEmbed, {1, 2}, {{3, 4}}, {{1, 0}}) == Approx(0.6));
  // The reference has a variance of 4, and the error is 1.
  CHECK(agreement_of(TaskKind::kRegress, {1}, {{99}, {101}, {103}}, {{98}, {100}, {102}}) == Approx(0.75));
  // The diagonal is 50, so a point may move by 2.5.
  CHECK(agreement_of(TaskKind::kKeypoints, {1, 2, 2}, {{12, 10, 43, 50}}, {{10, 10, 40, 50}}) == 0.5);
  // "aab" against "ab": a blank parts the repeat.
  CHECK(agreement_of(TaskKind::kText, {1, 5, 3}, {one_hot_steps({1, 0, 1, 2, 2})}, {one_hot_steps({1, 1, 1, 2, 0})}) ==
        Approx(2.0 / 3));
}

TEST_CASE("Embeddings that have collapsed onto their common part do not agree", "[calibration]") {
  std::vector<std::vector<float>> reference(12, {100, 0, 0});
  for (size_t sample = 0; sample < reference.size(); ++sample)
    reference[sample][1 + sample % 2] = sample % 4 < 2 ? 1 : -1;
  CHECK(agreement_of(TaskKind::kEmbed, {1, 3}, std::vector<std::vector<float>>(12, {101, 0, 0}), reference) < 0.01);
}

TEST_CASE("Boxes agree by F1 within a class, over the thresholds of IoU", "[calibration]") {
  const Box whole{.left = 0, .top = 0, .right = 10, .bottom = 10};
  const Box most{.left = 0, .top = 0, .right = 10, .bottom = 7.2};
  const Outputs reference{detector_outputs({{whole, 0.9F, 0}}), detector_outputs({{whole, 0.9F, 0}}),
                          detector_outputs({})};
  const Outputs candidate{detector_outputs({{most, 0.9F, 0}, {whole, 0.9F, 1}}),
                          detector_outputs({{most, 0.9F, 0}, {whole, 0.5F, 0}}), detector_outputs({})};
  const Task task(TaskKind::kDetect, detector_of(2));
  const TaskResult result = measure_task(task, blank_samples(3), candidate, reference);
  // An IoU of 0.72 passes five of the ten thresholds, and the second picture's better overlap all.
  CHECK(result.agreement.value == Approx(2 * (0.5 + 1) / 6));
  CHECK(result.worst.front().index == 0);
  CHECK_FALSE(result.nothing_found);
  CHECK(measure_task(task, blank_samples(1), {reference[2]}, {reference[2]}).nothing_found);
}

TEST_CASE("The worst of several outputs is reported", "[calibration]") {
  const TensorType scores{DType::kFloat32, {1, 2}};
  const Tensor first = Tensor::of_floats({1, 2}, {1, 0});
  const Tensor second = Tensor::of_floats({1, 2}, {0, 1});
  const TaskResult result = measure_task(Task(TaskKind::kClassify, model_with({{"age", scores}, {"mood", scores}})),
                                         blank_samples(1), {{first, second}}, {{first, first}});
  CHECK(result.output == "mood");
  CHECK(result.agreement.value == 0);
}

TEST_CASE("Mean average precision is that of pycocotools, through a letterbox", "[calibration]") {
  const std::string labels = source_path("tests/data/boxes/labels.json");
  const auto images = nlohmann::json::parse(content_of(labels))["images"];
  const TempFolder folder;
  for (const auto& image : images)
    folder.write(image["file_name"], encode_png(gray_image(image["width"], image["height"])));
  const Task task(TaskKind::kDetect, detector_of(4));
  const SampleSet samples = with_labels_from(labels, letterboxed_pictures(folder.path()), task);

  const auto as_model_outputs = [&](const nlohmann::json& detections) {
    const std::map<int, int64_t> class_of_category{{1, 0}, {3, 1}, {7, 2}, {9, 3}};
    std::vector<std::vector<Detection>> per_picture(samples.size());
    for (const auto& found : detections) {
      const size_t sample = found["image_id"];
      const PlacedPicture placed = samples.picture(sample).value();
      const auto [x, y, width, height] = found["bbox"].get<std::array<double, 4>>();
      const double across = static_cast<double>(placed.placement.width) / static_cast<double>(placed.image.width);
      const double down = static_cast<double>(placed.placement.height) / static_cast<double>(placed.image.height);
      const double left = static_cast<double>(placed.placement.left) + x * across;
      const double top = static_cast<double>(placed.placement.top) + y * down;
      per_picture[sample].push_back({{left, top, left + width * across, top + height * down},
                                     found["score"],
                                     class_of_category.at(found["category_id"])});
    }
    Outputs outputs;
    for (const auto& found : per_picture) outputs.push_back(detector_outputs(found));
    return outputs;
  };
  const auto before = nlohmann::json::parse(content_of(source_path("tests/data/boxes/before.json")));
  const auto after = nlohmann::json::parse(content_of(source_path("tests/data/boxes/after.json")));
  const TaskResult result =
      measure_task(task, samples, as_model_outputs(after["detections"]), as_model_outputs(before["detections"]));
  REQUIRE(result.metrics.size() == 2);
  for (const LabelledMetric& metric : result.metrics) {
    CHECK(metric.before.value == Approx(before.at(metric.name).get<double>()).epsilon(1e-9));
    CHECK(metric.after.value == Approx(after.at(metric.name).get<double>()).epsilon(1e-9));
    CHECK(metric.after.interval->low < metric.after.value);
    CHECK(metric.after.interval->high > metric.after.value);
  }
}

TEST_CASE("Masks and keypoints are compared with their labels in the picture", "[calibration]") {
  // A picture of 8 x 4 fills rows 8 to 24 of the input.
  const TempFolder folder;
  folder.write("pictures/a.png", encode_png(gray_image(8, 4)));
  const SampleSet pictures = letterboxed_pictures(folder / "pictures");

  SECTION("mean IoU") {
    std::vector<uint8_t> left_half(32);
    for (size_t pixel = 0; pixel < left_half.size(); ++pixel) left_half[pixel] = pixel % 8 < 4 ? 255 : 0;
    folder.write("masks/a.png", encode_png(gray_image(8, 4, left_half)));
    const Task task(TaskKind::kSegment, model_with_output({1, 1, 4, 4}));
    // The first and the last row lie in the padding, and do not count.
    const Outputs right = outputs_of({1, 1, 4, 4}, {{1, 1, 1, 1, 1, 1, 0, 0, 1, 1, 0, 0, 0, 0, 1, 1}});
    const Outputs wide = outputs_of({1, 1, 4, 4}, {{0, 0, 0, 0, 1, 1, 1, 0, 1, 1, 1, 0, 0, 0, 0, 0}});
    const LabelledMetric metric =
        measure_task(task, with_labels_from(folder / "masks", pictures, task), wide, right).metrics.at(0);
    CHECK(metric.before.value == 1);
    CHECK(metric.after.value == Approx((1.0 / 2 + 2.0 / 3) / 2));
  }
  SECTION("share of close points, and mean error") {
    const Task task(TaskKind::kKeypoints, model_with_output({1, 3, 2}));
    const SampleSet samples = with_labels_from(folder.write("points.txt", "a.png 1 1 5 4 -1 -1\n"), pictures, task);
    const Outputs as_fractions = outputs_of({1, 3, 2}, {{0.125F, 0.375F, 0.625F, 0.75F, 0, 0}});
    const auto metrics =
        measure_task(task, samples, outputs_of({1, 3, 2}, {{4, 12, 24, 24, 9, 9}}), as_fractions).metrics;
    CHECK(metrics.at(0).before.value == 1);
    CHECK(metrics.at(0).after.value == 0.5);
    CHECK(metrics.at(1).after.value == Approx(0.5));
  }
}

TEST_CASE("Labels give each task its metric before and after", "[calibration]") {
  const auto metrics_of = [](TaskKind kind, const ModelInterface& model, const std::vector<Label>& labels,
                             const std::vector<std::vector<float>>& after,
                             const std::vector<std::vector<float>>& before) {
    const Shape& shape = model.outputs.types[0].shape;
    return measure_task(Task(kind, model), blank_samples(labels.size()).with_labels(labels), outputs_of(shape, after),
                        outputs_of(shape, before))
        .metrics;
  };
  SECTION("top-1 and top-5") {
    const std::vector<float> falling{6, 5, 4, 3, 2, 1};
    const auto metrics = metrics_of(TaskKind::kClassify, model_with_output({1, 6}), {int64_t{0}, int64_t{4}},
                                    {{1, 2, 3, 4, 5, 6}, falling}, {falling, falling});
    CHECK(metrics.at(0).before.value == 0.5);
    CHECK(metrics.at(0).change.value == -0.5);
    CHECK(metrics.at(1).before.value == 1);
    CHECK(metrics.at(1).after.value == 0.5);
  }
  SECTION("accuracy of a decision") {
    const auto metrics = metrics_of(TaskKind::kDecide, model_with_output({1}), {int64_t{0}, int64_t{1}},
                                    {{NAN}, {0.6F}}, {{0.1F}, {0.9F}});
    CHECK(metrics.at(0).before.value == 1);
    CHECK(metrics.at(0).after.value == 0.5);
  }
  SECTION("R2 and mean error") {
    const auto metrics = metrics_of(TaskKind::kRegress, model_with_output({1}),
                                    {NumberLabels{{10}}, NumberLabels{{20}}}, {{13}, {19}}, {{10}, {20}});
    CHECK(metrics.at(0).after.value == Approx(1 - 10.0 / 50));
    CHECK(metrics.at(1).after.value == Approx(2));
  }
  SECTION("character error rate, by characters and not by bytes") {
    const auto metrics = metrics_of(TaskKind::kText, model_with_output({1, 4, 3}, {"猫", "a"}), {Transcript{"猫a猫a"}},
                                    {one_hot_steps({2, 1, 2, 0})}, {one_hot_steps({1, 2, 1, 2})});
    CHECK(metrics.at(0).before.value == 1);
    CHECK(metrics.at(1).after.value == 0.25);
  }
  SECTION("pair verification") {
    // Samples 0 and 1 are alike and sample 2 is not. The candidate confuses them all.
    PairLabels pairs;
    for (int repeat = 0; repeat < 10; ++repeat)
      pairs.pairs.insert(pairs.pairs.end(), {{"memory[1]", true}, {"memory[1]", true}, {"memory[2]", false}});
    const auto metrics = metrics_of(TaskKind::kEmbed, model_with_output({1, 2}), {pairs, PairLabels{}, PairLabels{}},
                                    {{1, 0}, {1, 0}, {1, 0}}, {{1, 0}, {3, 1}, {0, 1}});
    CHECK(metrics.at(0).before.value == 1);
    CHECK(metrics.at(0).after.value == Approx(2.0 / 3));
  }
}

TEST_CASE("Confidence intervals have their textbook widths", "[calibration]") {
  // With every trial a hit, Wilson's lower end is n / (n + z^2).
  CHECK(share_of(30, 30).interval->low == Approx(30 / (30 + 1.96 * 1.96)).epsilon(1e-4));
  // Wilson's ends are where the measured share lies z deviations away.
  const Interval wilson = share_of(81, 263).interval.value();
  for (const double end : {wilson.low, wilson.high})
    CHECK(std::fabs(81.0 / 263 - end) / std::sqrt(end * (1 - end) / 263) == Approx(1.96).epsilon(1e-4));
  // Two more right answers of 30 may be luck, and 40 more of 600 are not.
  CHECK(change_of_share(3, 1, 30).interval->low < 0);
  CHECK(change_of_share(60, 20, 600).interval->low > 0);

  const Statistic mean_of_indices = [](std::span<const int> counts) {
    double sum = 0;
    for (size_t index = 0; index < counts.size(); ++index) sum += counts[index] * static_cast<double>(index);
    return std::vector{sum / static_cast<double>(counts.size())};
  };
  const Figure mean = bootstrap(400, mean_of_indices).front();
  const double standard_error = 400 / std::sqrt(12.0) / std::sqrt(400.0);
  CHECK(mean.value == 199.5);
  CHECK(mean.interval->high - mean.interval->low == Approx(2 * 1.96 * standard_error).epsilon(0.1));
  CHECK(bootstrap(400, mean_of_indices).front().interval->low == mean.interval->low);
  CHECK_FALSE(bootstrap(1, mean_of_indices).front().interval.has_value());
}

}  // namespace
}  // namespace omf::test
