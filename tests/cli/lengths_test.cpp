// Conversions with ranges of lengths. A container must give, at every length, what the model gives when it is imported
// at that length alone.

#include <nlohmann/json.hpp>

#include "calibration/samples/npz.h"
#include "format/container.h"
#include "format/file.h"
#include "format/lengths.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "helpers/graphs.h"
#include "helpers/onnx_text.h"
#include "helpers/tensors.h"
#include "runtime-lite/session.h"

namespace omf::test {
namespace {

/// One causal attention layer with learnt positions, spelled as an exporter does.
constexpr const char* kCausalAttention = R"((float[1,n,16] x) => (float[] y) {
  shape = Shape(x) length = Gather(shape, one) steps = Range(zero, length, one)
  places = Gather(table, steps) placed = Add(x, places)
  query = MatMul(placed, w) keys = Transpose<perm = [0, 2, 1]>(placed) scores = MatMul(query, keys)
  rows = Unsqueeze(steps, ones) is_later = Less(rows, steps) masked = Where(is_later, lowest, scores)
  weights = Softmax<axis = -1>(masked) mixed = MatMul(weights, placed) y = MatMul(mixed, w) })";

/// One step of a decoder, whose position is the length of its cache.
constexpr const char* kDecoderStep = R"((float[1,1,16] x, float[1,n,16] past) => (float[] y, float[] present) {
  shape = Shape(past) position = Gather(shape, ones) place = Gather(table, position) placed = Add(x, place)
  entry = MatMul(placed, w) present = Concat<axis = 1>(past, entry)
  keys = Transpose<perm = [0, 2, 1]>(present) scores = MatMul(placed, keys)
  weights = Softmax<axis = -1>(scores) mixed = MatMul(weights, present) y = MatMul(mixed, w) })";

class RangesFixture {
 protected:
  /// The text may use the constants below.
  void use_model(const std::string& text) {
    source = onnx_model(text);
    for (const auto& [name, value] : {std::pair("zero", 0), {"one", 1}, {"two", 2}, {"seven", 7}, {"rare", 37}})
      add_initializer(source, name, Tensor::of_ints({}, {value}));
    add_initializer(source, "ones", Tensor::of_ints({1}, {1}));
    add_initializer(source, "zeros", Tensor::of_ints({1}, {0}));
    add_initializer(source, "twenty", Tensor::of_ints({1}, {20}));
    add_initializer(source, "lowest", Tensor::of_floats({}, {-1e9}));
    add_initializer(source, "table", random.floats({48, 16}));
    add_initializer(source, "w", random.floats({16, 16}, -0.3F, 0.3F));
    add_initializer(source, "taps", random.floats({4, 2, 5}));
    folder.write("model.onnx", source.SerializeAsString());
  }

  Outcome convert(const Words& flags) const {
    return omforge(Words{"convert", folder / "model.onnx", "-o", container, "--report", folder / "r.json"} + flags);
  }
  nlohmann::json report_of(const Words& flags) const {
    const Outcome outcome = convert(flags);
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    return read_json(folder / "r.json");
  }

  void check_every_length(const std::string& text, int64_t low, int64_t high) {
    INFO(text);
    use_model(text);
    report_of({cat("--dim=n=", low, "..", high)});
    const Executable executable(open_container(container, {}).programs.at(0));
    Session session(executable);
    for (int64_t length = low; length <= high; ++length) {
      INFO("at " << length);
      const Graph fixed = import_model(source, {.dimensions = {{"n", length}}}).graph;
      const std::vector<Tensor> inputs{random.floats(fixed.input_types().at(0).shape)};
      CHECK_CLOSE(session.infer(inputs).at(0), run_graph(fixed, inputs).at(0), 1e-4);
    }
  }

  /// One file for each length, whose `x` has that for the 0 in `shape`.
  std::string write_samples(const std::string& name, const Shape& shape, const Shape& lengths) {
    for (size_t index = 0; index < lengths.size(); ++index) {
      Shape own = shape;
      std::ranges::replace(own, 0, lengths[index]);
      folder.write(cat(name, "/", index, ".npz"), to_npz({{"x", random.floats(own)}}));
    }
    return folder / name;
  }

  Tensor saved(const std::string& file, const std::string& name) const {
    const StoredArray array = parse_npz(read_file(folder / file)).at(name);
    return array.extract(0, {.dtype = DType::kFloat32, .shape = array.shape});
  }

  Random random{16};
  TempFolder folder;
  onnx::ModelProto source;
  std::string container = folder / "model.omf";
};

TEST_CASE_METHOD(RangesFixture, "Positions, masks, strides and scales follow the length", "[lengths]") {
  check_every_length(kCausalAttention, 1, 48);
  check_every_length(R"((float[1,2,n] x) => (float[] y) {
    a = Conv<strides = [3], auto_pad = "SAME_UPPER">(x, taps)
    b = MaxPool<kernel_shape = [2], strides = [2], ceil_mode = 1>(a) y = Flatten(b) })",
                     7, 60);
  check_every_length(R"((float[1,2,n] x) => (float[] y) {
    scales = Constant<value = float[3] {1, 1, 2}>() y = Resize<mode = "nearest">(x, , scales) })",
                     2, 50);
  check_every_length(R"((float[1,n] x) => (float[] y) {
    size = Size(x) count = Cast<to = 1>(size) root = Sqrt(count) y = Div(x, root) })",
                     1, 30);
  check_every_length(R"((float[1,n] x) => (float[] y) {
    size = Size(x) half = Div(size, two) start = Unsqueeze(half, zeros) end = Unsqueeze(size, zeros)
    y = Slice(x, start, end, ones) })",
                     4, 40);
}

TEST_CASE_METHOD(RangesFixture, "A model that does something else at some length is refused", "[lengths]") {
  const std::string branch = R"(y = If<then_branch = t () => (float[] a) { a = Neg(x) },
                                       else_branch = e () => (float[] b) { b = Abs(x) }>(is_special))";
  const std::vector<std::string> bodies{
      "is_special = Equal(size, rare)" + branch,
      "rest = Mod(size, rare) is_special = Equal(rest, seven)" + branch,
      "distance = Sub(size, rare) is_usual = Cast<to = 9>(distance) is_special = Not(is_usual)" + branch,
      "is_special = Less(size, two)" + branch,
      "y = Slice(x, zeros, twenty, ones)",
  };
  for (const std::string& body : bodies) {
    INFO(body);
    use_model("(float[1,n] x) => (float[] y) { size = Size(x) " + body + " }");
    const Outcome outcome = convert({"--dim=n=1..100"});
    CHECK(outcome.status == 1);
    CHECK_CONTAINS(outcome.err, "cannot follow the model through the range");
  }
  // The same comparison is no obstacle if the range leaves its length out.
  check_every_length("(float[1,n] x) => (float[] y) { size = Size(x) " + bodies[0] + " }", 20, 36);
}

TEST_CASE_METHOD(RangesFixture, "A body runs at any length that stays outside it", "[lengths]") {
  const auto shrinking = [](const std::string& step) {
    return R"((float[n,16] x) => (float[] y) {
      size = Size(x) count = Cast<to = 1>(size) rows = MatMul(x, w) start = ReduceMean<axes = [0]>(rows)
      go = Equal(one, one) tiny = Constant<value = float {0.0001}>()
      too_many_to_unroll = Constant<value = int64 {4000}>()
      y = Loop(too_many_to_unroll, go, start) <body = b (int64 i, bool c, float[1,16] v) => (bool again, float[1,16] next) {
        product = MatMul(v, w) )" +
           step + R"( energy = ReduceSumSquare<keepdims = 0>(next) again = Greater(energy, tiny) }> })";
  };
  check_every_length(shrinking("next = Relu(product)"), 1, 12);
  use_model(shrinking("next = Div(product, count)"));
  CHECK_CONTAINS(convert({"--dim=n=1..12"}).err, "its body changes with the length");
}

TEST_CASE_METHOD(RangesFixture, "A comparison that only chooses a value is made on the device", "[lengths]") {
  check_every_length(R"((float[1,n] x) => (float[] y) {
    size = Size(x) is_special = Equal(size, rare) minus = Neg(x) y = Where(is_special, minus, x) })",
                     1, 60);
}

TEST_CASE_METHOD(RangesFixture, "Samples of differing lengths calibrate, report and run", "[lengths]") {
  use_model(kCausalAttention);
  const std::string calib = write_samples("calib", {1, 0, 16}, {3, 9, 20, 14, 1, 25, 7, 11});
  const std::string eval = write_samples("eval", {1, 0, 16}, {1, 5, 18, 48});
  const nlohmann::json report = report_of({"--input-shape=x:1,1..48,16", "--soc=npu310", "--quant=int8",
                                           "--calib-method=minmax", "--calib", calib, "--eval", eval});
  const double cosine = report["accuracy"]["outputs"][0]["cosine_min"];
  CHECK((cosine > 0.99 && cosine < 1));
  CHECK(report["compute"]["int8_share"] > 0);
  CHECK_CONTAINS(report["warnings"].dump(), "the NPU needs fixed shapes");

  succeed({"compare", folder / "model.onnx", container, "--data", eval, "--report", folder / "c.json"});
  CHECK(read_json(folder / "c.json")["accuracy"]["outputs"][0]["cosine_min"] == cosine);
  succeed({"run", container, "--data", eval, "--output-dir", folder / "out"});
  CHECK(saved("out/2.npz", "y").shape() == Shape{1, 18, 16});
  succeed({"compare", folder / "model.onnx", container, "--data", eval, "--expected", folder / "out",
           "--min-cosine=0.99999"});
  CHECK_CONTAINS(omforge({"run", container, "--data", write_samples("long", {1, 0, 16}, {49})}).err,
                 "input 'x': dimension 'n' is 49, outside its range 1..48");

  CHECK_CONTAINS(succeed({"inspect", container}).out, "y float32[1,1..48,16]");
  CHECK(nlohmann::json::parse(succeed({"bench", container, "--dim=n=5", "--runs=1", "--json"}).out)["lengths"]["n"] ==
        5);
  CHECK_CONTAINS(omforge({"bench", container, "--dim=m=5"}).err, "no dimension 'm' with a range, only 'n'");
}

TEST_CASE_METHOD(RangesFixture, "An export is for one length", "[lengths]") {
  use_model(kCausalAttention);
  report_of({"--dim=n=1..48"});
  const Words command{"export", container, "--format=onnx", "-o", folder / "exported.onnx"};
  CHECK_CONTAINS(omforge(command).err, "'n' has the range 1..48; choose a length with --dim");
  succeed(command + Words{"--dim=n=6"});
  const std::vector<Tensor> inputs{random.floats({1, 6, 16})};
  CHECK_CLOSE(run_graph(load_model(folder / "exported.onnx").graph, inputs).at(0),
              run_graph(import_model(source, {.dimensions = {{"n", 6}}}).graph, inputs).at(0), 1e-4);
}

TEST_CASE_METHOD(RangesFixture, "A cache that grows is carried as state", "[lengths]") {
  use_model(kDecoderStep);
  const Words cached{"--dim=n=0..11", "--state=past=present"};
  const std::string clips = write_samples("clips", {0, 1, 1, 16}, {12, 5, 9});
  report_of(cached);
  succeed({"run", container, "--data", clips, "--output-dir", folder / "out"});

  const std::vector<float> steps = saved("clips/0.npz", "x").to_floats();
  std::vector<float> expected;
  Tensor cache = Tensor::zeros({.dtype = DType::kFloat32, .shape = {1, 0, 16}});
  for (int64_t step = 0; step < 12; ++step) {
    const Tensor x = Tensor::copy_of({.dtype = DType::kFloat32, .shape = {1, 1, 16}}, &steps[16 * step]);
    const std::vector<Tensor> outputs =
        run_graph(import_model(source, {.dimensions = {{"n", step}}}).graph, {x, cache});
    std::ranges::copy(outputs[0].to_floats(), std::back_inserter(expected));
    cache = outputs[1];
  }
  CHECK_CLOSE(saved("out/0.npz", "y"), Tensor::of_floats({12, 1, 1, 16}, expected), 1e-4);
  CHECK_CONTAINS(omforge({"run", container, "--data", write_samples("long", {0, 1, 1, 16}, {13})}).err,
                 "the state is full: dimension 'n'");
  CHECK(nlohmann::json::parse(succeed({"bench", container, "--dim=n=5", "--runs=2", "--json"}).out)["lengths"]["n"] ==
        5);

  const nlohmann::json report = report_of(cached + Words{"--quant=int8", "--calib", clips, "--min-cosine=0.99"});
  CHECK(report["accuracy"]["samples"] == 26);
  CHECK(report["compute"]["int8_share"] > 0);
  succeed({"compare", folder / "model.onnx", container, "--data", clips, "--min-cosine=0.99"});
}

TEST_CASE_METHOD(RangesFixture, "An input that would grow with the cache has to be fixed", "[lengths]") {
  use_model(R"((float[1] x, float[n] past, float[n] mask) => (float[] y, float[] present) {
    seen = Mul(past, mask) present = Concat<axis = 0>(seen, x) y = ReduceSum(present) })");
  const Words cached{"--dim=n=0..20", "--state=past=present"};
  CHECK_CONTAINS(convert(cached).err, "fix it with --set-input mask=1");
  report_of(cached + Words{"--set-input=mask=2"});
  const Executable executable(open_container(container, {}).programs.at(0));
  Session session(executable);
  for (const float sum : {1.F, 3.F, 7.F, 15.F}) {
    session.set_next_inputs({Tensor::of_floats({1}, {1})});
    session.run();
    CHECK(session.outputs().at(0).to_floats() == std::vector{sum});
  }
}

TEST_CASE_METHOD(RangesFixture, "Two dimensions vary apart", "[lengths]") {
  use_model(
      "(float[a,16] x, float[b,16] z) => (float[] y) { t = Transpose(z) p = MatMul(x, t) y = Flatten<axis = 0>(p) }");
  report_of({"--dim=a=1..9", "--dim=b=2..20:3"});
  const Executable executable(open_container(container, {}).programs.at(0));
  Session session(executable);
  for (const auto& [a, b] : {std::pair(1, 2), {9, 5}, {4, 20}}) {
    const auto filled = [](int64_t rows) { return Tensor::of_floats({rows, 16}, std::vector<float>(rows * 16, 1)); };
    CHECK(session.infer({filled(a), filled(b)}).at(0).to_floats() ==
          std::vector<float>(static_cast<size_t>(a * b), 16));
  }
  folder.write("apart/x/0.npy", to_npy(random.floats({3, 16})));
  folder.write("apart/z/0.npy", to_npy(random.floats({8, 16})));
  succeed({"run", container, "--data", folder / "apart", "--output-dir", folder / "out"});
  CHECK(saved("out/0.npz", "y").shape() == Shape{1, 24});
  CHECK_CONTAINS(convert({"--dim=a=1..9", "--dim=b=2,3"}).err, "does not go with several sizes");
}

}  // namespace
}  // namespace omf::test
