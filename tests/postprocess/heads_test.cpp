// Each head against plain loops, on made-up outputs.

#include <cmath>
#include <map>

#include "converter/postprocess/head.h"
#include "helpers/catch.h"
#include "helpers/graphs.h"
#include "helpers/onnx_text.h"
#include "optimizer/bodies.h"
#include "optimizer/lower.h"

namespace omf::test {
namespace {

using Floats = std::vector<float>;
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// Its feature maps at strides 8, 16 and 32 have 96, 24 and 6 cells.
constexpr PictureSize kPicture{.width = 96, .height = 64};
constexpr int64_t kCells = 126;

/// A model that only hands on its inputs, as outputs of these names.
Graph model_giving(const NamedTensors& outputs) {
  Graph graph;
  Builder builder(graph);
  for (const auto& [name, tensor] : outputs)
    graph.outputs.push_back({name, builder.input("in_" + name, tensor.type())});
  return graph;
}

Head head_for(const std::string& text, const NamedTensors& outputs) {
  return build_head(parse_head(text), model_giving(outputs), kPicture);
}

/// Runs the head as `compare` does: from the program that a container keeps.
std::map<std::string, Tensor> run_head(const std::string& text, const NamedTensors& outputs) {
  Graph graph = model_giving(outputs);
  append_head(graph, graph_of(lower(head_for(text, outputs).graph).program));
  std::vector<Tensor> inputs;
  for (const auto& [name, tensor] : outputs) inputs.push_back(tensor);
  const std::vector<Tensor> results = run_graph(graph, inputs);
  std::map<std::string, Tensor> by_name;
  for (size_t index = 0; index < results.size(); ++index) by_name[graph.outputs[index].name] = results[index];
  return by_name;
}

struct Candidate {
  double x1, y1, x2, y2, score;
  int64_t label;
};

double overlap(const Candidate& a, const Candidate& b) {
  const double width = std::max(0.0, std::min(a.x2, b.x2) - std::max(a.x1, b.x1));
  const double height = std::max(0.0, std::min(a.y2, b.y2) - std::max(a.y1, b.y1));
  return width * height / ((a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1) - width * height);
}

struct Thresholds {
  double score, iou;
  size_t most;
  bool agnostic = false;
};

std::vector<Candidate> naive_suppression(std::vector<Candidate> candidates, const Thresholds& limits) {
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::score);
  std::vector<Candidate> kept;
  for (const Candidate& next : candidates) {
    const auto hides = [&](const Candidate& better) {
      return (limits.agnostic || better.label == next.label) && overlap(better, next) > limits.iou;
    };
    if (next.score > limits.score && kept.size() < limits.most && std::ranges::none_of(kept, hides))
      kept.push_back(next);
  }
  return kept;
}

void check_detections(const std::map<std::string, Tensor>& actual, const std::vector<Candidate>& expected) {
  Floats boxes;
  Floats scores;
  Shape classes;
  for (const Candidate& box : expected) {
    for (const double side : {box.x1, box.y1, box.x2, box.y2}) boxes.push_back(static_cast<float>(side));
    scores.push_back(static_cast<float>(box.score));
    classes.push_back(box.label);
  }
  CHECK_CLOSE(actual.at("boxes"), Tensor::of_floats({std::ssize(expected), 4}, boxes), 1e-4);
  CHECK_CLOSE(actual.at("scores"), Tensor::of_floats({std::ssize(expected)}, scores));
  CHECK(actual.at("classes").to_ints() == classes);
}

/// A YOLO box, with the best of the classes that start at `first_class` in `row`.
Candidate yolo_candidate(double x, double y, double width, double height, const Floats& row, size_t first_class,
                         double objectness) {
  const auto classes = row.begin() + static_cast<int64_t>(first_class);
  const auto best = std::max_element(classes, row.end());
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2, *best * objectness, best - classes};
}

Floats random_row(Random& random, size_t length) {
  Floats row(length);
  for (float& value : row) value = random.real(0, 1);
  return row;
}

Floats random_pixel_row(Random& random, size_t length) {
  Floats row = random_row(random, length);
  for (size_t column = 0; column < 4; ++column) row[column] = column < 2 ? 64 * row[column] : 15 + 30 * row[column];
  return row;
}

TEST_CASE("The SSD head suppresses within each class, and sorts all classes together", "[postprocess]") {
  const int64_t classes = GENERATE(2, 4, 5);
  const Thresholds limits = GENERATE(Thresholds{0.6, 0.3, 300}, Thresholds{0.2, 0.5, 7}, Thresholds{1, 0.5, 7});
  Random random(classes);
  Floats boxes;
  Floats scores;
  std::vector<Candidate> candidates;
  constexpr int64_t kBoxes = 60;
  for (int64_t box = 0; box < kBoxes; ++box) {
    const float x = random.real(0, 0.6F);
    const float y = random.real(0, 0.6F);
    const Floats corners{x, y, x + random.real(0.2F, 0.4F), y + random.real(0.2F, 0.4F)};
    boxes.insert(boxes.end(), corners.begin(), corners.end());
    for (int64_t label = 0; label < classes; ++label) {
      scores.push_back(random.real(0, 1));
      if (label == 0) continue;
      candidates.push_back(
          {corners[0] * 96.0, corners[1] * 64.0, corners[2] * 96.0, corners[3] * 64.0, scores.back(), label});
    }
  }
  const NamedTensors outputs{{"scores", Tensor::of_floats({1, kBoxes, classes}, scores)},
                             {"boxes", Tensor::of_floats({1, kBoxes, 4}, boxes)}};
  check_detections(run_head(cat("ssd:score=", limits.score, ",iou=", limits.iou, ",max=", limits.most), outputs),
                   naive_suppression(candidates, limits));
}

TEST_CASE("The YOLO heads decode their rows, and give each box its best class", "[postprocess]") {
  const std::string family = GENERATE("yolov5", "yolov8", "yolox");
  const size_t classes = GENERATE(1, 3);
  const Thresholds limits =
      GENERATE(Thresholds{0.3, 0.45, 300}, Thresholds{0.1, 0.3, 300, true}, Thresholds{0, 0.6, 5});
  Random random(classes);
  const size_t first_class = family == "yolov8" ? 4 : 5;
  std::vector<Floats> rows;
  std::vector<Candidate> candidates;
  for (const int stride : {8, 16, 32}) {
    for (int y = 0; y < kPicture.height / stride; ++y) {
      for (int x = 0; x < kPicture.width / stride; ++x) {
        const size_t length = first_class + classes;
        const Floats row = family == "yolox" ? random_row(random, length) : random_pixel_row(random, length);
        const double objectness = family == "yolov8" ? 1 : row[4];
        candidates.push_back(family == "yolox"
                                 ? yolo_candidate((x + double{row[0]}) * stride, (y + double{row[1]}) * stride,
                                                  std::exp(double{row[2]}) * stride, std::exp(double{row[3]}) * stride,
                                                  row, first_class, objectness)
                                 : yolo_candidate(row[0], row[1], row[2], row[3], row, first_class, objectness));
        rows.push_back(row);
      }
    }
  }
  const int64_t length = std::ssize(rows.front());
  const Tensor table = family == "yolov8"
                           ? tabulate({1, length, kCells}, [&](const Shape& at) { return rows[at[2]][at[1]]; })
                           : tabulate({1, kCells, length}, [&](const Shape& at) { return rows[at[1]][at[2]]; });
  const std::vector<Candidate> expected = naive_suppression(candidates, limits);
  REQUIRE(expected.size() > 2);
  REQUIRE(expected.size() < candidates.size());
  const std::string text = cat(family, ":score=", limits.score, ",iou=", limits.iou, ",max=", limits.most,
                               ",agnostic=", limits.agnostic ? "true" : "false");
  check_detections(run_head(text, {{"output", table}}), expected);
}

TEST_CASE("Rows that the model has suppressed itself are only filtered and sorted", "[postprocess]") {
  const Tensor rows = Tensor::of_floats(
      {1, 4, 6}, {0, 0, 9, 9, 0.5F, 3, 1, 1, 8, 8, 0.1F, 4, 2, 2, 7, 7, NAN, 5, 0, 0, 9, 8, 0.75F, 3});
  check_detections(run_head("yolov10", {{"output", rows}}), {{0, 0, 9, 8, 0.75, 3}, {0, 0, 9, 9, 0.5, 3}});
  check_detections(run_head("yolo26:max=1", {{"output", rows}}), {{0, 0, 9, 8, 0.75, 3}});
}

TEST_CASE("Columns for masks are not taken for classes, and other outputs pass through", "[postprocess]") {
  const NamedTensors outputs{{"rows", Tensor::of_floats({1, 7, 1}, {10, 10, 4, 2, 0.5F, 0.75F, 9})},
                             {"prototypes", Tensor::of_floats({1, 1, 2, 2}, {1, 2, 3, 4})}};
  CHECK_REFUSED(run_head("yolov8", outputs), "classes=N");
  const auto results = run_head("yolov8:classes=2", outputs);
  check_detections(results, {{8, 9, 12, 11, 0.75, 1}});
  CHECK(results.at("prototypes").to_floats() == Floats{1, 2, 3, 4});
}

TEST_CASE("Top-k applies a softmax unless the model has", "[postprocess]") {
  const Tensor logits = Tensor::of_floats({2, 3, 1, 1}, {0, std::log(5.0F), std::log(2.0F), 1, 1, 1});
  const auto results = run_head("topk:k=2", {{"logits", logits}});
  CHECK(results.at("classes").to_ints() == Shape{1, 2, 0, 1});
  CHECK_CLOSE(results.at("scores"), Tensor::of_floats({2, 2}, {5.0F / 8, 2.0F / 8, 1.0F / 3, 1.0F / 3}));

  const Graph model = import_model(onnx_model("(float[1,3] x) => (float[] y) { y = Softmax(x) }")).graph;
  CHECK(to_string(build_head(parse_head("topk"), model, {}).spec) == "topk:k=3,softmax=false,classes=3");
}

TEST_CASE("A mask has the best class of each pixel, in either layout", "[postprocess]") {
  const Tensor scores = Random(1).floats({1, 3, 4, 6});
  const Lookup score(scores);
  Shape expected;
  for (const Shape& at : indices({4, 6})) {
    const Floats classes = tabulate({3}, [&](const Shape& label) {
                             return score({0, label[0], at[0], at[1]});
                           }).to_floats();
    expected.push_back(std::ranges::max_element(classes) - classes.begin());
  }
  const Tensor channels_last = tabulate({1, 4, 6, 3}, [&](const Shape& at) { return score({0, at[3], at[1], at[2]}); });
  for (const Tensor& output : {scores, channels_last}) {
    const Tensor mask = run_head("argmax", {{"scores", output}}).at("mask");
    CHECK(mask.shape() == Shape{1, 4, 6});
    CHECK(mask.to_ints() == expected);
  }
  const NamedTensors one_channel{{"alpha", Tensor::of_floats({1, 1, 2, 2}, {0.1F, 0.9F, 0.5F, 0.3F})}};
  CHECK(run_head("argmax", one_channel).at("mask").to_ints() == Shape{0, 1, 0, 0});
  CHECK(run_head("mask:threshold=0.2", one_channel).at("mask").to_ints() == Shape{0, 1, 1, 1});
}

TEST_CASE("CTC drops repeats, and then blanks", "[postprocess]") {
  const auto decode = [](const std::string& text, const Shape& path) {
    const auto score = [&](const Shape& at) { return path[at[0]] == at[2] ? 1 + at[0] : 0; };
    return run_head(text, {{"y", tabulate({std::ssize(path), 1, 4}, score)}});
  };
  const Shape path{2, 2, 0, 2, 3, 3, 1, 0, 0, 1};
  const auto results = decode("ctc:softmax=false", path);
  CHECK(results.at("symbols").to_ints() == Shape{2, 2, 3, 1, 1});
  CHECK(results.at("scores").to_floats() == Floats{1, 4, 5, 7, 10});
  CHECK(decode("ctc:blank=-1", path).at("symbols").to_ints() == Shape{2, 0, 2, 1, 0, 1});
  CHECK(decode("ctc", {0, 0, 0}).at("symbols").shape() == Shape{0});
}

TEST_CASE("The user's own head is fed by name, or else in order", "[postprocess]") {
  const TempFolder folder;
  const NamedTensors outputs{{"a", Tensor::of_floats({2}, {5, 7})}, {"b", Tensor::of_floats({2}, {1, 2})}};
  const auto run = [&](const std::string& text) {
    return run_head(folder.write("head.onnx", onnx_model(text).SerializeAsString()), outputs);
  };
  CHECK(run("(float[N] b, float[N] a) => (float[] y) { y = Sub(b, a) }").at("y").to_floats() == Floats{-4, -5});
  CHECK(run("(float[2] p, float[2] q) => (float[] y) { y = Sub(p, q) }").at("y").to_floats() == Floats{4, 5});
  CHECK(run("(float[2] b) => (float[] y) { y = Neg(b) }").at("a").to_floats() == Floats{5, 7});
  CHECK_REFUSED(run("(float[2] p) => (float[] y) { y = Neg(p) }"), "the model's outputs are [a, b]");
  CHECK_REFUSED(run("(float[3] b) => (float[] y) { y = Neg(b) }"), "is [3], but the model's output 'b' is float32[2]");
  CHECK_REFUSED(run("(int64[2] b) => (int64[] y) { y = Neg(b) }"), "is int64[2]");
  CHECK_REFUSED(run("(float[2] b) => (float[] a) { a = Neg(b) }"), "it gives 'a'");
}

TEST_CASE("A head that does not fit the model is refused", "[postprocess]") {
  const auto [text, shape, advice] = GENERATE(table<std::string, Shape, std::string>({
      {"yolov5", {1, 84, kCells}, "the layout of yolov8"},
      {"yolov8", {1, 3 * kCells, 85}, "the layout of yolov5"},
      {"yolov8", {1, 300, 6}, "use yolov10"},
      {"yolox", {1, 3 * kCells, 85}, "use yolov5"},
      {"yolov5", {2, kCells, 85}, "the model gives 'y' float32[2,126,85]"},
      {"yolov5:classes=81", {1, kCells, 85}, "room for only 80"},
      {"ssd", {1, 10, 4}, "class scores [1, 10, classes]"},
      {"topk", {1, 5, 8, 8}, "it needs class scores"},
      {"topk:classes=9", {1, 10}, "the model has 10"},
      {"topk:output=z", {1, 10}, "no output 'z'"},
      {"ctc:blank=10", {1, 5, 10}, "10 classes"},
  }));
  const std::string head = text;
  const NamedTensors outputs{{"y", Tensor::zeros({.shape = shape})}};
  CHECK_REFUSED(head_for(head, outputs), advice);
}

TEST_CASE("A head is written with all its keys, and mistakes in one are named", "[postprocess]") {
  const std::string written = "yolov8:score=0.4,iou=0.7,max=300,agnostic=false";
  CHECK(to_string(parse_head("YOLO11: score = 0.4")) == written);
  CHECK(to_string(parse_head(written)) == written);
  CHECK(parse_head("heads/a:b.ONNX").file == "heads/a:b.ONNX");
  CHECK_REFUSED(parse_head("yolovx"), "did you mean");
  CHECK_REFUSED(parse_head("ssd:scor=0.5"), "did you mean 'score'");
  CHECK_REFUSED(parse_head("ssd:score=70"), "from 0 to 1");
  CHECK_REFUSED(parse_head("ssd:score=0,7"), "expected KEY=VALUE, found '7'");
  CHECK_REFUSED(parse_head("ssd:max=0"), "from 1 up");
  CHECK_REFUSED(parse_head("ssd:iou=0.1,iou=0.2"), "twice");
}

}  // namespace
}  // namespace omf::test
