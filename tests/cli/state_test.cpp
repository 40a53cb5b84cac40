#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "calibration/samples/npz.h"
#include "format/file.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "helpers/onnx_text.h"
#include "helpers/tensors.h"
#include "optimizer/states.h"

namespace omf::test {
namespace {

constexpr const char* kAccumulator = R"((float[1,2] x, float[1,2] h0) => (float[1,2] y, float[1,2] hn) {
  hn = Add(h0, x)
  y = Neg(hn)
})";

class StateFixture {
 protected:
  Words convert(const onnx::ModelProto& model) const {
    return {"convert", folder.write("m.onnx", model.SerializeAsString()), "--report", folder / "r.json"};
  }
  Words convert(const std::string& text) const { return convert(onnx_model(text)); }

  std::string steps(const std::string& name, const std::vector<float>& values) const {
    return folder.write(name, to_npy(Tensor::of_floats({std::ssize(values) / 2, 1, 2}, values)));
  }

  /// The output `y` that `run` gives for a file of these steps.
  std::vector<float> outputs_for(const std::vector<float>& values) const {
    succeed({"run", folder / "m.omf", "--data", steps("data/a.npy", values), "--output-dir", folder / "out"});
    const StoredArray stacked = parse_npz(read_file(folder / "out/a.npz")).at("y");
    CHECK(stacked.shape == Shape{std::ssize(values) / 2, 1, 2});
    return stacked.extract(0, {DType::kFloat32, stacked.shape}).to_floats();
  }

  nlohmann::json accuracy() const { return read_json(folder / "r.json")["accuracy"]; }

  TempFolder folder;
};

TEST_CASE_METHOD(StateFixture, "--state carries a tensor along each file, from zeros", "[streams]") {
  succeed(convert(kAccumulator) + Words{"--state=h0=hn", "--soc", GENERATE("cpu", "npu310")});
  CHECK(read_json(folder / "r.json")["memory"]["state_bytes"] == 2 * sizeof(std::array<float, 2>));
  CHECK_CONTAINS(succeed({"inspect", folder / "m.omf"}).out, "h0 float32[1,2], from hn");
  CHECK(outputs_for({1, 2, 3, 4, 5, 6}) == std::vector<float>{-1, -2, -4, -6, -9, -12});

  steps("data/b.npy", {1, 1, 1, 1});
  succeed({"run", folder / "m.omf", "--data", folder / "data", "--output-dir", folder / "out", "--threads=1"});
  CHECK(parse_npz(read_file(folder / "out/b.npz")).at("y").extract(0, {DType::kFloat32, {4}}).to_floats() ==
        std::vector<float>{-1, -1, -2, -2});

  for (const Words& reference : {Words{}, Words{"--expected", folder / "out"}}) {
    succeed(Words{"compare", folder / "m.onnx", folder / "m.omf", "--data", folder / "data", "--min-cosine=0.9999",
                  "--report", folder / "r.json"} +
            reference);
    CHECK((accuracy()["samples"] == 5 && accuracy()["sequences"] == 2));
  }
}

TEST_CASE_METHOD(StateFixture, "A state may be a reshape, an input, or another state", "[streams]") {
  // A delay of two steps.
  succeed(convert(R"((float[1,2] x, float[2] a, float[2] b) => (float[1,2] y, float[2] a_next, float[2] b_next) {
    flat = Constant<value = int64[1] {2}>()
    a_next = Reshape(x, flat)
    b_next = Identity(a)
    y = Add(b, x)
  })") + Words{"--state", "*=*_next"});
  CHECK(outputs_for({1, 2, 10, 20, 100, 200, 0, 0}) == std::vector<float>{1, 2, 10, 20, 101, 202, 10, 20});
}

TEST_CASE_METHOD(StateFixture, "The report follows each model's own state, so drift shows", "[streams]") {
  // FP16 stores these weights as 1, so nothing decays in the container.
  constexpr float kDecay = 0.9998F;
  constexpr int64_t kWidth = 64;
  constexpr int64_t kSteps = 100;
  onnx::ModelProto model = onnx_model(R"((float[1,64] x, float[1,64] h0) => (float[1,64] y, float[1,64] hn) {
    kept = MatMul(h0, w)
    hn = Add(kept, x)
    y = Neg(hn)
  })");
  add_initializer(model, "w", tabulate({kWidth, kWidth}, [](const Shape& at) { return at[0] == at[1] ? kDecay : 0; }));
  const std::string ones = folder.write("x.npy", to_npy(tabulate({kSteps, kWidth}, [](const Shape&) { return 1; })));
  succeed(convert(model) + Words{"--state=h0=hn", "--quant=fp16", "--eval", ones});

  const std::vector<double> errors = accuracy()["outputs"][0]["over_time"]["largest_error"];
  REQUIRE(errors.size() == kSteps);
  for (const int step : {1, 50, 100})
    CHECK(errors[step - 1] == Approx(step - (1 - std::pow(double{kDecay}, step)) / (1.0 - kDecay)).margin(0.005));
}

TEST_CASE_METHOD(StateFixture, "Calibration sees the state that a stream reaches", "[streams]") {
  onnx::ModelProto model = onnx_model(R"((float[1,2] x, float[1,2] h0) => (float[1,2] y, float[1,2] hn) {
    hn = Add(h0, x)
    y = MatMul(h0, w)
  })");
  add_initializer(model, "w", Tensor::of_floats({2, 2}, {1, 0, 0, 1}));
  const std::vector<float> ones(80, 1);
  const Words int8 = convert(model) + Words{"--state=h0=hn", "--quant=int8", "--calib-method=minmax", "--calib"};
  succeed(int8 + Words{steps("calib.npy", ones)});
  CHECK(read_json(folder / "r.json")["compute"]["int8_share"] == 1);
  CHECK(outputs_for(ones).back() == Approx(39).margin(0.2));

  CHECK_CONTAINS(succeed(int8 + Words{steps("one.npy", {1, 1})}).err, "each calibration sample is a single step");
}

TEST_CASE_METHOD(StateFixture, "A recurrent step that is shorter than the NPU's launch stays on the CPU", "[streams]") {
  onnx::ModelProto model = onnx_model(R"((float[1,1,2] x, float[1,1,4] h0) => (float[1,1,1,4] y, float[1,1,4] hn) {
    y, hn = GRU<hidden_size = 4, linear_before_reset = 1>(x, w, r, , , h0)
  })");
  Random random(1);
  add_initializer(model, "w", random.floats({1, 12, 2}));
  add_initializer(model, "r", random.floats({1, 12, 4}));
  const Words int8 = convert(model) + Words{"--state=h0=hn", "--soc=npu310", "--quant=int8", "--calib",
                                            folder.write("calib.npy", to_npy(random.floats({40, 1, 2})))};
  CHECK_CONTAINS(succeed(int8).out, "us to start");
  CHECK(read_json(folder / "r.json")["compute"]["npu_share"] == 0);
  succeed(int8 + Words{"--min-npu-share=0.1"});
}

TEST_CASE_METHOD(StateFixture, "A wrong --state is refused with the names that there are", "[streams]") {
  const auto [flag, message] = GENERATE(table<std::string, std::string>({{"h0", "write INPUT=OUTPUT"},
                                                                         {"h*=hn", "as many *"},
                                                                         {"c0=hn", "matches no input"},
                                                                         {"h0=cn", "the model's are: y, hn, wide"},
                                                                         {"h0=wide", "they need one type"}}));
  const Outcome outcome =
      omforge(convert(R"((float[1,2] x, float[1,2] h0) => (float[1,2] y, float[1,2] hn, float[1,4] wide) {
    hn = Add(h0, x)
    y = Neg(hn)
    wide = Concat<axis = 1>(x, h0)
  })") + Words{"--state", flag});
  CHECK(outcome.status != 0);
  CHECK_CONTAINS(outcome.err, message);
}

TEST_CASE_METHOD(StateFixture, "--state is suggested where ports plainly pair up", "[streams]") {
  CHECK_CONTAINS(succeed(convert(kAccumulator)).err, "--state h0=hn");

  const auto suggested = [](const std::string& input, const std::string& output) {
    const std::string text = cat("(float[2] x, float[2] ", input, ") => (float[2] y, float[2] ", output,
                                 ") { y = Neg(x) ", output, " = Add(x, ", input, ") }");
    return !likely_states(import_model(onnx_model(text)).graph).empty();
  };
  CHECK(suggested("state", "stateN"));
  CHECK(suggested("cache_in", "cache_out"));
  CHECK(suggested("past_key_values_0_key", "present_0_key"));
  CHECK_FALSE(suggested("mask", "scores"));
  CHECK_FALSE(suggested("input", "output"));
}

}  // namespace
}  // namespace omf::test
