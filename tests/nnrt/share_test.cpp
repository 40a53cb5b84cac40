// From the command line to the stand-in: what a report puts on the NPU is what runs there.

#include <map>
#include <nlohmann/json.hpp>

#include "calibration/samples/npy.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "helpers/onnx_text.h"
#include "helpers/tensors.h"
#include "nnrt/fresh_stand_in.h"

namespace omf::test {
namespace {

/// The blocks of a small detector: strided slices, SiLU, HardSwish with a scale and a shift, a residual, squeeze and
/// excitation, PRelu after a pool, and both ways to enlarge a map.
constexpr const char* kDetector = R"((float[1,4,16,16] x) => (float[1,2,16,16] map, float[1,3] scores) {
  zero = Constant<value = int64[2] {0, 0}>()
  end = Constant<value = int64[2] {16, 16}>()
  axes = Constant<value = int64[2] {2, 3}>()
  two = Constant<value = int64[2] {2, 2}>()
  twice = Constant<value = float[4] {1, 1, 2, 2}>()
  half = Slice(x, zero, end, axes, two)
  stem = Conv<pads = [1, 1, 1, 1]>(half, w_stem)
  stem_gate = Sigmoid(stem)
  silu = Mul(stem, stem_gate)
  depthwise = Conv<pads = [1, 1, 1, 1], group = 16>(silu, w_depthwise)
  swish = HardSwish(depthwise)
  scaled = Mul(swish, gain)
  shifted = Add(scaled, shift)
  pointwise = Conv(shifted, w_pointwise)
  sum = Add(pointwise, silu)
  squeezed = GlobalAveragePool(sum)
  excited = Conv(squeezed, w_excite)
  factors = Sigmoid(excited)
  weighed = Mul(sum, factors)
  pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(weighed)
  leaky = PRelu(pooled, slope)
  enlarged = Resize<mode = "nearest">(leaky, , twice)
  neck = Conv<pads = [1, 1, 1, 1]>(enlarged, w_neck)
  features = Relu(neck)
  map = ConvTranspose<strides = [2, 2]>(features, w_map)
  mean = GlobalAveragePool(features)
  flat = Flatten(mean)
  scores = MatMul(flat, w_scores)
})";

class ShareFixture {
 protected:
  ShareFixture() {
    Random random(1);
    onnx::ModelProto detector = onnx_model(kDetector);
    for (const auto& [name, shape] : std::map<std::string, Shape>{{"w_stem", {16, 4, 3, 3}},
                                                                  {"w_depthwise", {16, 1, 3, 3}},
                                                                  {"gain", {16, 1, 1}},
                                                                  {"shift", {16, 1, 1}},
                                                                  {"w_pointwise", {16, 16, 1, 1}},
                                                                  {"w_excite", {16, 16, 1, 1}},
                                                                  {"slope", {16, 1, 1}},
                                                                  {"w_neck", {16, 16, 3, 3}},
                                                                  {"w_map", {16, 2, 2, 2}},
                                                                  {"w_scores", {16, 3}}}) {
      add_initializer(detector, name, random.floats(shape, -0.4F, 0.4F));
    }
    folder.write("model.onnx", detector.SerializeAsString());
    for (int sample = 0; sample < 8; ++sample)
      folder.write(cat("samples/", sample, ".npy"), to_npy(random.floats({1, 4, 16, 16})));
  }

  /// Without cost figures, since no run of so small a model would pay.
  std::string profile(const std::string& target) const {
    return folder.write("soc.json", cat(R"({"extends": ")", target, R"(", "npu": {"cost": null}})"));
  }
  nlohmann::json convert(const Words& flags) const {
    succeed(Words{"convert", model, "-o", container, "--report", report} + flags);
    return read_json(report);
  }
  Words comparison(const Words& flags) const {
    return Words{"compare", model, container, "--data", samples, "--threads=1", "--report", report} + flags;
  }
  nlohmann::json compare(const Words& flags) const {
    succeed(comparison(flags));
    return read_json(report);
  }

  stand_in::Controls& device = fresh_stand_in();
  TempFolder folder;
  std::string model = folder / "model.onnx", container = folder / "model.omf", report = folder / "report.json";
  std::string samples = folder / "samples";
  Words int8{"--quant=int8", "--calib", samples};
};

TEST_CASE_METHOD(ShareFixture, "The share that is reported for NNRt is the one that runs", "[nnrt]") {
  const std::string target = GENERATE("nnrt", "kirin");
  const std::string mode = GENERATE("none", "weight-int8", "minmax", "auto");
  INFO(target << ", " << mode);
  const bool is_int8 = mode == "minmax" || mode == "auto";
  const Words quantization = is_int8 ? int8 + Words{"--calib-method", mode} : Words{"--quant", mode};
  const nlohmann::json reported = convert(Words{"--soc", profile(target), "--eval", samples} + quantization);
  const nlohmann::json ran = compare({"--backend=nnrt"});

  CHECK(ran["compute"]["backend_share"] == reported["compute"]["npu_share"]);
  CHECK(ran["warnings"] == nlohmann::json::array());
  CHECK(device.broken_rules == std::vector<std::string>());
  CHECK(ran["accuracy"]["npu_simulated"] == false);
  // All but the transposed convolution, which has 4% of the products.
  CHECK(reported["compute"]["npu_share"] > 0.95);
  if (is_int8) CHECK(reported["compute"]["int8_share"] > 0.9);
  for (const size_t output : {0, 1}) {
    const double cosine = reported["accuracy"]["outputs"][output]["cosine_mean"];
    CHECK(cosine > 0.995);
    CHECK(ran["accuracy"]["outputs"][output]["cosine_mean"].get<double>() == Approx(cosine).margin(2e-4));
  }
}

TEST_CASE_METHOD(ShareFixture, "SiLU and its like do not cut an INT8 model for NNRt into pieces", "[nnrt]") {
  const nlohmann::json reported = convert(int8 + Words{"--soc", profile("nnrt"), "--calib-method=minmax"});
  std::vector<std::string> devices;
  for (const auto& partition : reported["partitions"]) devices.push_back(partition["device"]);
  // The last is the classifier, which has a float result.
  CHECK(devices == std::vector<std::string>{"cpu", "npu", "cpu", "npu"});
}

TEST_CASE_METHOD(ShareFixture, "A last layer stays INT8 for NNRt if it is heavy, and else computes in float",
                 "[nnrt]") {
  const Words for_nnrt = int8 + Words{"--soc", profile("nnrt"), "--calib-method=minmax"};
  const nlohmann::json whole = convert(for_nnrt);
  CHECK_CONTAINS(whole["operations"].dump(), "its result is needed in float");
  CHECK(whole["calibration"]["float_shares"]["ruled_out"] > 0);

  const nlohmann::json cut = convert(for_nnrt + Words{"--outputs=neck"});
  CHECK(cut["compute"]["int8_share"] == 1);
  CHECK(cut["compute"]["npu_share"] == 1);
  CHECK(cut["accuracy"]["outputs"][0]["cosine_mean"] > 0.995);
}

TEST_CASE_METHOD(ShareFixture, "Parameter files fit NNRt, whichever form they were saved for", "[nnrt]") {
  const std::string parameters = folder / "parameters.json";
  const Words for_nnrt = int8 + Words{"--soc", profile("nnrt")};
  convert(for_nnrt + Words{"--save-quant-params", parameters});
  const std::string first = content_of(container);
  convert(for_nnrt + Words{"--quant-params", parameters});
  CHECK((content_of(container) == first));
  CHECK(convert(int8 + Words{"--quant-params", parameters})["compute"]["int8_share"] > 0.9);

  convert(int8 + Words{"--save-quant-params", parameters});
  const nlohmann::json reported = convert(for_nnrt + Words{"--quant-params", parameters});
  CHECK_CONTAINS(reported["warnings"].dump(), "calibrate again");
  CHECK(compare({"--backend=nnrt"})["compute"]["backend_share"] == reported["compute"]["npu_share"]);
}

TEST_CASE_METHOD(ShareFixture, "What the CPU does in place of a backend is said, and counts against the gate",
                 "[nnrt]") {
  const double planned = convert({"--soc", profile("nnrt")})["compute"]["npu_share"];
  CHECK(compare({})["compute"]["backend"] == "simulated-npu");
  CHECK(read_json(report)["compute"]["backend_share"] == planned);
  CHECK(compare({"--backend=cpu"})["compute"]["backend_share"] == 1);
  CHECK(device.calls.empty());
  compare({"--backend=nnrt", "--min-npu-share=0.9"});

  constexpr int kConv2d = 8;
  device.rejected_operator = kConv2d;
  CHECK(omforge(comparison({"--backend=nnrt", "--min-npu-share=0.9"})).status == 3);
  CHECK(read_json(report)["compute"]["backend_share"] < 0.1);
  CHECK_CONTAINS(succeed({"run", container, "--data", samples, "--backend=nnrt", "--threads=1"}).err,
                 "the device does not support it");

  device.accelerators.clear();
  const Outcome timed = succeed({"bench", container, "--backend=nnrt", "--runs=1", "--json"});
  CHECK(nlohmann::json::parse(timed.out)["backend_share"] == 0);
  CHECK_CONTAINS(timed.err, "this system has no NPU");

  convert({});
  CHECK_CONTAINS(compare({"--backend=nnrt"})["warnings"].dump(), "no NPU partition");
  CHECK_CONTAINS(omforge(comparison({"--backend=nrt"})).err, "nnrt");
}

}  // namespace
}  // namespace omf::test
