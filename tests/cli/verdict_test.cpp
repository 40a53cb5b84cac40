// A broken model must not pass a gate, and a sound one must.

#include <nlohmann/json.hpp>

#include "calibration/samples/npy.h"
#include "calibration/samples/npz.h"
#include "format/file.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "helpers/onnx_text.h"
#include "helpers/tensors.h"
#include "support/text.h"

namespace omf::test {
namespace {

class VerdictFixture {
 protected:
  static constexpr int kPassed = 0, kBadUsage = 2, kMissed = 3;
  static constexpr int64_t kSamples = 64;

  /// A model with the constant `w`.
  void make(const std::string& text, const Tensor& w) {
    onnx::ModelProto proto = onnx_model(text);
    add_initializer(proto, "w", w);
    folder.write("m.onnx", proto.SerializeAsString());
  }
  void make_classifier() { make("(float[1,16] x) => (float[] answer) { answer = MatMul(x, w) }", weights); }

  /// Leaves a container that was made with `broken` in place of the model's own constant.
  void make_with_broken_twin(const std::string& text, const Tensor& w, const Tensor& broken) {
    make(text, broken);
    REQUIRE(convert({}) == kPassed);
    make(text, w);
  }

  int convert(const Words& flags) {
    outcome = omforge(Words{"convert", model, "--report", folder / "r.json"} + flags);
    return outcome.status;
  }
  int compare(const Words& flags) {
    outcome = omforge(Words{"compare", model, container, "--report", folder / "r.json"} + flags);
    return outcome.status;
  }
  nlohmann::json report() const { return read_json(folder / "r.json"); }

  /// One file per sample, and a list with the class that a naive product gives it. The first `wrong` get another.
  Words labelled_samples(int64_t wrong) {
    std::string list;
    for (int64_t index = 0; index < kSamples; ++index) {
      const Tensor input = random.floats({1, 16});
      std::vector<double> scores(10);
      for (const Shape& at : indices({16, 10})) scores[at[1]] += Lookup(input)({0, at[0]}) * Lookup(weights)(at);
      const int64_t best = std::ranges::max_element(scores) - scores.begin();
      folder.write(cat("eval/s", index, ".npy"), to_npy(input));
      list += cat("s", index, ".npy ", index < wrong ? (best + 1) % 10 : best, "\n");
    }
    return {folder / "eval", "--labels", folder.write("labels.txt", list)};
  }

  TempFolder folder;
  Random random{7};
  Outcome outcome;
  Tensor weights = random.floats({16, 10});
  std::string model = folder / "m.onnx", container = folder / "m.omf";
  std::string eval = folder.write("eval.npy", to_npy(random.floats({kSamples, 16})));
  std::string calib = folder.write("calib.npy", to_npy(random.floats({kSamples, 16})));
  Words sound{"--quant=int8", "--calib-method=minmax", "--calib", calib};
  Words ruined{"--quant=int8", "--calib-method=minmax", "--calib",
               folder.write("narrow.npy", to_npy(random.floats({kSamples, 16}, 0, 0.001F)))};
};

TEST_CASE_METHOD(VerdictFixture, "The reference is the model before any pass", "[cli]") {
  // Fusion moves the factor into the weights, which rounds differently. The optimized graph would show no error at all.
  make("(float[1,16] x) => (float[] answer) <float k = {0.3}> { p = MatMul(x, w) answer = Mul(p, k) }", weights);
  REQUIRE(convert({"--eval", eval}) == kPassed);
  const double error = report()["accuracy"]["outputs"][0]["largest_error"];
  CHECK(error > 0);
  CHECK(error < 1e-5);
  REQUIRE(compare({"--data", eval}) == kPassed);
  CHECK(report()["accuracy"]["outputs"][0]["largest_error"] == error);
}

TEST_CASE_METHOD(VerdictFixture, "Only a first look at the calibration samples leaves any out", "[cli]") {
  make_classifier();
  const auto samples_measured = [&](const Words& flags) {
    REQUIRE(convert(flags) == kPassed);
    return report()["accuracy"]["samples"].get<int64_t>();
  };
  CHECK(samples_measured(sound) == 32);
  CHECK(report()["calibration"]["samples"] == kSamples);
  CHECK(samples_measured(sound + Words{"--min-cosine=0.5"}) == kSamples);
  CHECK(samples_measured(sound + Words{"--min-agreement=0.5"}) == kSamples);
  CHECK(samples_measured(sound + Words{"--eval", eval}) == kSamples);
  CHECK(samples_measured(Words{"--quant=int8", "--calib-method=minmax", "--calib"} + labelled_samples(0)) == kSamples);
}

TEST_CASE_METHOD(VerdictFixture, "--min-cosine sees a lone score that a cosine cannot", "[cli]") {
  make("(float[1,16] x) => (float[] answer) { p = MatMul(x, w) answer = Sigmoid(p) }", random.floats({16, 1}));
  const Words gate{"--eval", eval, "--min-cosine=0.99"};
  CHECK(convert(sound + gate) == kPassed);
  CHECK(report()["task"]["kind"] == "decide");
  CHECK(convert(ruined + gate) == kMissed);
  CHECK(report()["accuracy"]["outputs"][0]["cosine_mean"] == Approx(1));
  CHECK_CONTAINS(outcome.err, "fidelity");
}

TEST_CASE_METHOD(VerdictFixture, "NaN passes no gate, and is warned of without one", "[cli]") {
  make("(float[1,16] x) => (float[] answer) { answer = MatMul(x, w) }",
       tabulate({16, 10}, [](const Shape& at) { return at[0] == 3 ? NAN : 1.0F; }));
  CHECK(convert({"--eval", eval, GENERATE("--min-cosine=0.5", "--min-agreement=0.5")}) == kMissed);
  CHECK(convert({"--eval", eval}) == kPassed);
  CHECK_CONTAINS(report()["warnings"].dump(), "'answer' is NaN");
}

TEST_CASE_METHOD(VerdictFixture, "The task's gates hold on both sides, in convert and in compare", "[cli]") {
  make_classifier();
  const Words samples = labelled_samples(16);
  const Words with_eval = Words{"--eval"} + samples;
  CHECK(convert(with_eval + Words{"--min-metric=0.75", "--min-agreement=1", "--max-metric-drop=0"}) == kPassed);
  const nlohmann::json metric = report()["task"]["metric"];
  CHECK(metric["before"] == 0.75);
  // Wilson's interval for 48 of 64.
  CHECK(metric["after_interval"][0] == Approx(0.632).margin(0.001));
  CHECK(metric["after_interval"][1] == Approx(0.840).margin(0.001));
  CHECK(convert(with_eval + Words{"--min-metric=0.76"}) == kMissed);

  const std::string gate = GENERATE("--min-agreement=0.9", "--min-metric=0.65", "--max-metric-drop=0.1");
  CHECK(convert(with_eval + sound + Words{gate}) == kPassed);
  CHECK(compare(Words{gate, "--data"} + samples) == kPassed);
  CHECK(convert(with_eval + ruined + Words{gate}) == kMissed);
  REQUIRE(convert(with_eval + ruined) == kPassed);
  CHECK(compare(Words{gate, "--data"} + samples) == kMissed);
}

TEST_CASE_METHOD(VerdictFixture, "An output that the task's figure is not about must not be ruined", "[cli]") {
  // A second classifier counts for the agreement, but not for the labels. A lone number counts for neither.
  const int64_t width = GENERATE(1, 3);
  const std::string text =
      cat("(float[1,16] x) => (float[] answer, float[] other) <int64[1] a = {0}, int64[1] b = {10}, int64[1] c = {",
          10 + width,
          "}, int64[1] axis = {1}> { p = MatMul(x, w) answer = Slice(p, a, b, axis) other = Slice(p, b, c, axis) }");
  const auto with_other = [&](float factor) {
    return tabulate({16, 13}, [&](const Shape& at) {
      return Lookup(weights)({at[0], at[1] % 10}) * (at[1] < 10 ? 1 : factor);
    });
  };
  const Words flags = Words{GENERATE("--min-agreement=0.9", "--min-metric=0.9"), "--data"} + labelled_samples(0);
  make_with_broken_twin(text, with_other(1), with_other(1.01F));
  CHECK(compare(flags) == kPassed);
  make_with_broken_twin(text, with_other(1), with_other(-1));
  CHECK(compare(flags) == kMissed);
  CHECK_CONTAINS(outcome.err, "output 'other'");
}

TEST_CASE_METHOD(VerdictFixture, "Answers that a dead container would give too prove nothing", "[cli]") {
  // Four coordinates that are taken for class scores, and an alarm that seldom rings.
  const auto [text, task] = GENERATE(table<std::string, std::string>({
      {"(float[1,16] x) => (float[] y) <float[4] k = {10, 10, 50, 90}> { p = Mul(x, w) q = ReduceSum(p) y = Add(q, k) "
       "}",
       "--task=classify"},
      {"(float[1,16] x) => (float[] y) <float k = {5}> { p = Mul(x, w) q = ReduceSum(p) r = Sub(q, k) y = Sigmoid(r) }",
       "--task=decide"},
  }));
  const Words flags{"--data", eval, "--min-agreement=0.9", task};
  make_with_broken_twin(text, Tensor::of_floats({1}, {1}), Tensor::of_floats({1}, {1.01F}));
  CHECK(compare(flags) == kPassed);
  make_with_broken_twin(text, Tensor::of_floats({1}, {1}), Tensor::of_floats({1}, {0}));
  CHECK(compare(flags) == kMissed);
  CHECK(report()["task"]["agreement"] > 0.9);
  CHECK_CONTAINS(outcome.err, "the same answer");
}

TEST_CASE_METHOD(VerdictFixture, "The second mask of a batch must not be ruined", "[cli]") {
  make_with_broken_twin("(float[2,1,4,4] x) => (float[] mask) { mask = Mul(x, w) }",
                        Tensor::of_floats({2, 1, 1, 1}, {1, 1}), Tensor::of_floats({2, 1, 1, 1}, {1, -1}));
  CHECK(compare({"--data", folder.write("pairs.npy", to_npy(random.floats({16, 1, 4, 4}))), "--min-agreement=0.9"}) ==
        kMissed);
  CHECK_CONTAINS(outcome.err, "only the first picture");
}

TEST_CASE_METHOD(VerdictFixture, "Labels that do not fit hide no fall", "[cli]") {
  make_classifier();
  const Words flags = Words{"--max-metric-drop=0.1", "--eval"} + labelled_samples(kSamples);
  CHECK(convert(flags + sound) == kPassed);
  CHECK(convert(flags + ruined) == kMissed);
  CHECK_CONTAINS(outcome.err, "no fall can show");
}

TEST_CASE_METHOD(VerdictFixture, "compare does not round the truth as an FP16 port does", "[cli]") {
  const std::string readings = folder.write("readings.npy", to_npy(random.floats({kSamples, 4}, 1012.9F, 1013.1F)));
  const Words gate{"--data", readings, "--min-cosine=0.99"};
  make("(float[1,4] x) => (float[] y) { y = Add(x, w) }", Tensor::of_floats({1}, {1}));
  REQUIRE(convert({}) == kPassed);
  succeed({"run", container, "--data", readings, "--output-dir", folder / "truth"});
  REQUIRE(convert({"--input-type=fp16"}) == kPassed);
  CHECK(compare(gate) == kMissed);
  REQUIRE(convert({"--output-type=fp16"}) == kPassed);
  CHECK(compare(gate + Words{"--expected", folder / "truth"}) == kMissed);
}

TEST_CASE_METHOD(VerdictFixture, "Noise is marked unverified, and the task's gates refuse it", "[cli]") {
  make_classifier();
  CHECK(convert({"--min-cosine=0.99", "--report", folder / "r.md"}) == kPassed);
  CHECK(report()["accuracy"]["unverified"] == true);
  CHECK_CONTAINS(report()["gates"][0]["verdict"], "unverified");
  CHECK_CONTAINS(outcome.out, "top class, unverified");
  CHECK(content_of(folder / "r.md").starts_with("### Passed, unverified"));
  CHECK(convert({"--min-agreement=0.5"}) == kBadUsage);
  CHECK(convert({"--eval", eval, "--min-metric=0.5"}) == kBadUsage);
  CHECK_CONTAINS(outcome.err, "need --labels");
}

TEST_CASE_METHOD(VerdictFixture, "The report says whether its samples influenced a choice", "[cli]") {
  make_classifier();
  const auto used_in_search = [&](const Words& flags) -> bool {
    REQUIRE(convert(flags) == kPassed);
    return report()["accuracy"]["used_in_search"];
  };
  CHECK_FALSE(used_in_search(sound + Words{"--eval", eval}));
  CHECK_FALSE(used_in_search({"--calib", calib}));
  CHECK(used_in_search(sound));
  CHECK(used_in_search(sound + Words{"--eval", folder.write("copy.npy", content_of(calib))}));
  const Tensor first_row = parse_npy(read_file(calib)).extract(0, {DType::kFloat32, {1, 16}});
  CHECK(used_in_search(sound + Words{"--eval", folder.write("part.npy", to_npy(first_row))}));
  CHECK(used_in_search({"--soc=npu310", "--eval", eval}));  // Their ranges decide what FP16 can hold.
}

TEST_CASE_METHOD(VerdictFixture, "The worst shape decides a gate", "[cli]") {
  make("(float[1,3,H,W] x) => (float[] answer) { answer = Conv(x, w) }", random.floats({4, 3, 1, 1}));
  const std::string small = "--input-shape=x:1,3,8,8";
  const std::string too_wide = "--input-shape=x:1,3,1,5000";
  const Words npu{"--soc=npu310", "--min-npu-share=0.99"};
  CHECK(convert(npu + Words{small}) == kPassed);
  CHECK(convert(npu + Words{small, too_wide}) == kMissed);
  CHECK_CONTAINS(outcome.err, "at shape [1,3,1,5000]");

  const Words both{small, too_wide, "--min-cosine=0.99", "--eval", folder / "data"};
  folder.write("data/small.npy", to_npy(random.floats({200, 3, 8, 8})));
  CHECK(convert(both) == kMissed);
  CHECK_CONTAINS(outcome.err, "nothing was measured");
  // One sample far beyond the calibrated range hardly moves the mean over all.
  folder.write("data/wide.npy", to_npy(random.floats({1, 3, 1, 5000}, -50, 50)));
  const std::string ranges = folder.write("ranges.npy", to_npy(random.floats({16, 3, 8, 8})));
  CHECK(convert(both) == kPassed);
  CHECK(convert(both + Words{"--quant=int8", "--calib-method=minmax", "--calib", ranges}) == kMissed);
  CHECK(report()["accuracy"]["outputs"][0]["cosine_mean"] > 0.99);
}

TEST_CASE_METHOD(VerdictFixture, "Scores that an 8-bit output flattens beside boxes are named", "[cli]") {
  const bool has_boxes = GENERATE(false, true);
  make(cat("(float[1,16] x) => (float[] answer) <float[10] k = {", has_boxes ? "640, 640, 640, 640" : "2, 2, 2, 2",
           ", 1, 1, 1, 1, 1, 1}> { p = MatMul(x, w) s = Sigmoid(p) answer = Mul(s, k) }"),
       weights);
  REQUIRE(convert(sound + Words{"--output-type=uint8"}) == kPassed);
  CHECK((outcome.err.find("flattens 6 of its 10") != std::string::npos) == has_boxes);
  const std::string gate = GENERATE("--min-cosine=0.99", "--min-agreement=0.9");
  CHECK(convert(sound + Words{"--output-type=uint8", "--task=regress", gate}) == (has_boxes ? kMissed : kPassed));
}

TEST_CASE_METHOD(VerdictFixture, "Values that are merely quiet fail no gate in an 8-bit output", "[cli]") {
  make(
      "(float[1,16] x) => (float[] answer) <float[10] k = {1, 1, 1, 1, 1, 0.001, 0.001, 0.001, 0.001, 0.001}> "
      "{ p = MatMul(x, w) s = Sigmoid(p) answer = Mul(s, k) }",
      weights);
  CHECK(convert(sound + Words{"--output-type=uint8", "--min-cosine=0.99"}) == kPassed);
}

TEST_CASE_METHOD(VerdictFixture, "A mask that is all foreground for both models proves nothing", "[cli]") {
  make_with_broken_twin("(float[1,1,4,4] x) => (float[] mask) <float k = {2}> { p = Mul(x, w) mask = Add(p, k) }",
                        Tensor::of_floats({1}, {1}), Tensor::of_floats({1}, {0}));
  CHECK(compare({"--data", folder.write("grids.npy", to_npy(random.floats({16, 1, 4, 4}))), "--min-agreement=1"}) ==
        kMissed);
  CHECK(report()["task"]["agreement"] == 1);
}

TEST_CASE_METHOD(VerdictFixture, "A detector's classes count under their usual names", "[cli]") {
  const std::string name = GENERATE("labels", "cls", "categories");
  make_with_broken_twin(
      cat("(float[1,4] x) => (float[] boxes, float[] scores, float[] ", name,
          ") <float[4] k = {0, 0, 30, 30}> { boxes = Add(x, k) scores = ReduceMax<axes = [1], keepdims = 0>(boxes) ",
          name, " = Abs(w) }"),
      Tensor::of_floats({1}, {1}), Tensor::of_floats({1}, {2}));
  CHECK(compare({"--data", folder.write("rows.npy", to_npy(random.floats({16, 4}))), "--min-agreement=0.5"}) ==
        kMissed);
}

TEST_CASE_METHOD(VerdictFixture, "--max-memory counts weights as the runtime holds them", "[cli]") {
  make("(float[1,256] x) => (float[] answer) { answer = MatMul(x, w) }", random.floats({256, 256}));
  CHECK(convert({"--soc=nnrt", "--quant=fp16", "--max-memory=200kB"}) == kMissed);
  CHECK(report()["memory"]["weight_bytes"] >= 256 * 256 * sizeof(float));
}

TEST_CASE_METHOD(VerdictFixture, "A size budget leaves the NPU one weight scale where it has only one", "[cli]") {
  make("(float[1,16] x) => (float[] answer) { answer = MatMul(x, w) }", random.floats({16, 2000}));
  const Words npu{"--soc=npu310", "--quant=int8", "--calib", calib};
  REQUIRE(convert(npu) == kPassed);
  const int64_t bytes = report()["size"]["container_bytes"];
  REQUIRE(convert(npu + Words{"--max-size", cat(bytes * 9 / 10), "--min-npu-share=1"}) == kPassed);
  succeed({"export", container, "--format=ascend", "-o", folder / "ascend.onnx"});
}

TEST_CASE_METHOD(VerdictFixture, "A head runs behind the container and behind the float model", "[cli]") {
  make_classifier();
  const Words target{GENERATE("--soc=cpu", "--soc=npu310"), "--eval", eval};
  REQUIRE(convert(target) == kPassed);
  succeed({"run", container, "--data", eval, "--output-dir", folder / "float"});
  REQUIRE(convert(target + ruined) == kPassed);
  const nlohmann::json without_head = report();

  REQUIRE(convert(target + ruined + Words{"--postprocess=topk"}) == kPassed);
  const double cosine = without_head["accuracy"]["outputs"][0]["cosine_mean"];
  const auto check_figures = [&] {
    CHECK(report()["task"]["agreement"] == without_head["task"]["agreement"]);
    CHECK(report()["accuracy"]["outputs"][0]["name"] == "answer");
    CHECK(report()["accuracy"]["outputs"][0]["cosine_mean"] == Approx(cosine).margin(1e-3));
  };
  check_figures();
  CHECK(report()["operations"].back()["device"] == "cpu");
  REQUIRE(compare({"--data", eval}) == kPassed);
  check_figures();
  REQUIRE(compare({"--data", eval, "--expected", folder / "float"}) == kPassed);
  check_figures();

  succeed({"run", container, "--data", eval, "--output-dir", folder / "top"});
  CHECK(parse_npz(read_file(folder / "top/eval_0.npz")).at("classes").shape == Shape{1, 5});
}

TEST_CASE_METHOD(VerdictFixture, "An output that never changes is named", "[cli]") {
  make("(float[1,16] x) => (float[] answer) <float k = {100}> { p = MatMul(x, w) q = Sub(p, k) answer = Relu(q) }",
       weights);
  REQUIRE(convert({"--eval", eval}) == kPassed);
  CHECK_CONTAINS(report()["warnings"].dump(), "'answer' of the float model never changes");
}

TEST_CASE_METHOD(VerdictFixture, "Wrong preprocessing is warned of, with flags that do better", "[cli]") {
  model = source_path("samples/fashion/model.onnx");
  const Words output{"-o", container};
  REQUIRE(convert(output) == kPassed);
  CHECK(report()["warnings"].empty());
  REQUIRE(convert(output + Words{"--mean=0", "--std=1"}) == kPassed);
  const double before = report()["task"]["metric"]["before"];
  const size_t flags = outcome.err.find("--color gray --mean");
  REQUIRE(flags != std::string::npos);
  REQUIRE(convert(output + split(outcome.err.substr(flags, outcome.err.find(", the", flags) - flags), ' ')) == kPassed);
  CHECK(report()["task"]["metric"]["before"] > before + 0.2);
}

TEST_CASE_METHOD(VerdictFixture, "A layer may take another form on the NPU at another shape", "[cli]") {
  make("(float[1,N,128] x) => (float[] answer) { answer = MatMul(x, w) }", random.floats({128, 128}));
  folder.write("data/one.npy", to_npy(random.floats({16, 1, 128})));
  folder.write("data/five.npy", to_npy(random.floats({GENERATE(8, 32), 5, 128})));
  CHECK(convert({"--soc=npu310", "--quant=int8", "--calib", folder / "data", "--input-shape=x:1,1,128",
                 "--input-shape=x:1,5,128", "--min-cosine=0.999", "--min-npu-share=1"}) == kPassed);
}

TEST_CASE_METHOD(VerdictFixture, "Class names are counted against the model", "[cli]") {
  make_classifier();
  CHECK(convert({"--class-names", folder.write("names.txt", "a\nb\nc\n")}) == 1);
  CHECK_CONTAINS(outcome.err, "has 3 names, but output 'answer' has 10");
}

}  // namespace
}  // namespace omf::test
