#include <filesystem>
#include <nlohmann/json.hpp>
#include <numeric>

#include "calibration/samples/npy.h"
#include "calibration/samples/npz.h"
#include "converter/benchmark.h"
#include "format/file.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "helpers/onnx_text.h"
#include "helpers/tensors.h"

namespace omf::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

std::string sample(const std::string& name) { return source_path("samples/fashion/" + name); }
std::string v1(const std::string& name) { return source_path("tests/data/v1/" + name); }
double cosine(const json& report) { return report["accuracy"]["outputs"][0]["cosine_mean"]; }

class ConvertFixture {
 protected:
  Words command(const Words& flags) const {
    return Words{"convert", model, "-o", output, "--report", folder / "r.json"} + flags;
  }
  json report() const { return read_json(folder / "r.json"); }
  json convert(const Words& flags) const {
    succeed(command(flags));
    return report();
  }

  TempFolder folder;
  std::string model = sample("model.onnx"), output = folder / "model.omf";
};

TEST_CASE_METHOD(ConvertFixture, "The sample converts to INT8, keeps its answers and predicts", "[cli]") {
  const json result = convert(
      {"--soc=npu310", "--quant=int8", "--calib-method", GENERATE("auto", "minmax", "kl", "percentile", "mse")});
  const json& accuracy = result["accuracy"]["outputs"][0];
  CHECK(cosine(result) > 0.995);
  CHECK(accuracy["top1"]["before"] >= 0.8);
  CHECK(accuracy["top1_agreement"] >= 0.96);
  CHECK(result["task"]["kind"] == "classify");
  CHECK(result["task"]["agreement"] == accuracy["top1_agreement"]);
  CHECK(result["task"]["metric"]["after"] == accuracy["top1"]["after"]);
  CHECK(result["compute"]["int8_share"] > 0.9);
  CHECK(result["compute"]["npu_share"] == 1);
  CHECK(result["size"]["container_bytes"] == fs::file_size(output));
  CHECK(fs::file_size(output) < fs::file_size(model) * 4 / 10);
  CHECK_CONTAINS(succeed({"run", output, "--data", sample("eval/bag/0018.png")}).out, ": bag ");
}

TEST_CASE_METHOD(ConvertFixture, "The report measures what FP16 arithmetic loses, on any host", "[cli]") {
  const double with_half_weights = cosine(convert({"--soc=cpu", "--quant=fp16"}));
  const json result = convert({"--soc=cpu", "--quant=fp16", "--fp16-arithmetic"});
  CHECK(cosine(result) < with_half_weights);
  CHECK(cosine(result) > 0.9999);
  for (const json& operation : result["operations"]) {
    if (operation["op"] == "FullyConnected") CHECK(operation["precision"] == "fp16");
    if (!operation.contains("weights")) CHECK(operation["precision"] == "fp32");
  }
  CHECK_CONTAINS(omforge(command({"--fp16-arithmetic"})).err, "needs --quant=fp16");
  CHECK_CONTAINS(omforge(command({"--soc=npu310", "--quant=fp16", "--fp16-arithmetic"})).err, "use --soc=cpu");
}

TEST_CASE_METHOD(ConvertFixture, "The reported cosine is the one measured from outside", "[cli]") {
  convert({});
  succeed({"run", output, "--data", sample("eval"), "--output-dir", folder / "float"});
  const double reported = cosine(convert({"--soc=npu310", "--quant", GENERATE("int8", "weight-int8", "fp16")}));
  succeed({"run", output, "--data", sample("eval"), "--output-dir", folder / "quantized"});

  const auto scores = [](const std::string& path) {
    return parse_npz(read_file(path)).begin()->second.extract(0, {DType::kFloat32, {10}}).to_floats();
  };
  std::vector<double> cosines;
  for (const auto& file : fs::recursive_directory_iterator(folder / "float")) {
    if (file.is_directory()) continue;
    const std::vector<float> a = scores(file.path());
    const std::vector<float> b = scores(folder / "quantized" / fs::relative(file, folder / "float"));
    const auto dot = [](const auto& x, const auto& y) {
      return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
    };
    cosines.push_back(dot(a, b) / std::sqrt(dot(a, a) * dot(b, b)));
  }
  CHECK(reported < 1);
  CHECK(reported == Approx(std::reduce(cosines.begin(), cosines.end()) / 50).epsilon(1e-7));

  const Words compare{"compare", model, output, "--data", sample("eval"), "--report", folder / "r.json"};
  for (const Words& reference : {Words{}, Words{"--expected", folder / "float"}}) {
    succeed(compare + reference);
    CHECK(cosine(report()) == Approx(reported).epsilon(1e-7));
  }
}

TEST_CASE_METHOD(ConvertFixture, "A missed gate writes the report and leaves the old container", "[cli]") {
  folder.write("model.omf", "earlier");
  const std::string gate = GENERATE("--min-cosine=0.9999999", "--max-size=1kB", "--max-memory=1kB");
  const Outcome outcome = omforge(command({"--quant=int8", "--calib-method=minmax", gate}));
  CHECK(outcome.status == 3);
  CHECK_CONTAINS(outcome.err, gate.substr(0, gate.find('=')) + " is not met");
  CHECK(report()["passed"] == false);
  CHECK(content_of(output) == "earlier");
  CHECK(folder.list() == Words{"model.omf", "r.json"});
}

TEST_CASE_METHOD(ConvertFixture, "A write that is cut off leaves the old container", "[cli]") {
  folder.write("model.omf", "earlier");
  // The limit on file size kills the process in the middle of writing or, with the signal ignored, fails the write.
  const Outcome outcome =
      spawn(Words{OMFORGE_COMMAND} + command({}), cat("ulimit -c 0; ulimit -f 16;", GENERATE("", "trap '' XFSZ")));
  CHECK(outcome.status != 0);
  CHECK(content_of(output) == "earlier");
  CHECK(convert({})["passed"] == true);
}

TEST_CASE_METHOD(ConvertFixture, "The recipe searches to meet a cosine or a size", "[cli]") {
  const json usual = convert({"--quant=int8"});
  CHECK(usual["accuracy"]["used_in_search"] == false);
  const double goal = 1 - (1 - cosine(usual)) / 3;
  CHECK_CONTAINS(succeed(command({"--quant=int8", "--min-cosine", json(goal).dump()})).out, "took the share in float");
  CHECK(cosine(report()) >= goal);
  CHECK(report()["compute"]["int8_share"] < usual["compute"]["int8_share"]);

  const int64_t budget = usual["size"]["container_bytes"].get<int64_t>() * 85 / 100;
  const json small = convert({"--quant=int8", "--max-size", cat(budget)});
  CHECK(small["size"]["container_bytes"] <= budget);
  CHECK(cosine(small) > 0.99);
  CHECK(omforge(command({"--quant=int8", "--max-size", cat(budget), "--min-cosine=0.999999"})).status == 3);
}

TEST_CASE_METHOD(ConvertFixture, "A search leaves the report's samples alone, or the report says so", "[cli]") {
  const double goal = 1 - (1 - cosine(convert({"--quant=int8"}))) / GENERATE(1.1, 3);
  const Words search{"--quant=int8", "--min-cosine", json(goal).dump()};
  const bool said_so = convert(search)["accuracy"]["used_in_search"];
  const std::string with_eval = content_of(output);
  // The same search without those samples. If they had no say, it makes the same file.
  const std::string bare = folder.write("bare.onnx", content_of(model));
  const std::string config = folder.write("config.json", R"({"color": "gray", "mean": [73], "std": [90]})");
  omforge(
      Words{"convert", bare, "--config", config, "--calib", sample("calib"), "--class-names", sample("classes.txt")} +
      search);
  CHECK((said_so || content_of(folder / "bare.omf") == with_eval));
}

TEST_CASE_METHOD(ConvertFixture, "Saved parameters give the same file again, and edits take effect", "[cli]") {
  const std::string saved = folder / "params.json";
  convert({"--quant=int8", "--save-quant-params", saved});
  const std::string first = content_of(output);
  convert({"--quant=int8", "--quant-params", saved});
  CHECK((content_of(output) == first));

  json edited = read_json(saved);
  for (json& layer : edited["layers"]) layer["precision"] = "float";
  CHECK(convert({"--quant=int8", "--quant-params",
                 folder.write("edited.json", edited.dump())})["compute"]["int8_share"] == 0);
  CHECK_CONTAINS(omforge(command({"--quant=int8", "--quant-params", v1("params.json")})).err,
                 "belongs to another model");
}

TEST_CASE_METHOD(ConvertFixture, "The config and parameter files of version 1 still work", "[cli]") {
  model = v1("model.onnx");
  const json result = convert({"--quant-params", v1("params.json")});
  CHECK(result["soc"] == "npu310");
  CHECK(result["signed"] == true);
  CHECK(result["compute"]["int8_share"] == 1);
  CHECK(cosine(result) > 0.999);
}

TEST_CASE_METHOD(ConvertFixture, "--keep-float and --cpu-nodes take names or operator types", "[cli]") {
  const json result =
      convert({"--soc=npu310", "--quant=int8", "--keep-float=Gemm", "--cpu-nodes=Gemm", "--cpu-nodes=nothing*"});
  CHECK(result["operations"].back()["float_reason"] == "--keep-float Gemm");
  CHECK(result["operations"].back()["cpu_reason"] == "--cpu-nodes Gemm");
  CHECK_CONTAINS(result["warnings"].dump(), "'nothing*' matches no node");
}

TEST_CASE_METHOD(ConvertFixture, "Without samples, INT8 is for the weights only and says so", "[cli]") {
  model = folder.write("bare.onnx", content_of(model));
  const Outcome outcome = succeed(command({"--quant=int8"}));
  CHECK_CONTAINS(outcome.err, "give --calib");
  CHECK_CONTAINS(outcome.out, "not real data");
  CHECK(report()["quantization"] == "weight-int8");
  CHECK(report()["compute"]["int8_share"] == 0);
}

TEST_CASE_METHOD(ConvertFixture, "Several shapes share their weights, and the input chooses", "[cli]") {
  Random random(1);
  onnx::ModelProto open = onnx_model("(float[1,N,128] x) => (float[] y) { y = MatMul(x, w) }");
  add_initializer(open, "w", random.floats({128, 128}));
  model = folder.write("open.onnx", open.SerializeAsString());
  folder.write("data/short.npy", to_npy(random.floats({8, 2, 128})));
  folder.write("data/long.npy", to_npy(random.floats({1, 5, 128})));
  const json result =
      convert({"--quant=int8", "--calib", folder / "data", "--input-shape=x:1,2,128", "--input-shape=x:1,5,128"});
  CHECK(result["accuracy"]["samples"] == 9);
  CHECK(cosine(result) > 0.999);
  CHECK(result["size"]["container_bytes"] < 128 * 128 * 3 / 2);
  CHECK_CONTAINS(succeed({"run", output, "--data", folder / "data/long.npy"}).out, "float32[1,5,128]");
}

TEST_CASE("Timings are summarized by nearest rank", "[cli]") {
  std::vector<double> times(20);
  std::iota(times.rbegin(), times.rend(), 1.0);
  const Timing timing = Timing::of(times);
  CHECK(timing.p50 == 10);
  CHECK(timing.p95 == 19);
  CHECK(timing.mean == Approx(10.5));
  CHECK(timing.deviation == Approx(std::sqrt((20 * 20 - 1) / 12.0)));  // That of a uniform distribution.
}

TEST_CASE_METHOD(ConvertFixture, "bench and inspect speak the model's node names", "[cli]") {
  const json operations = convert({})["operations"];
  const std::string name = operations.back()["name"];
  const json timed =
      json::parse(succeed({"bench", output, "--runs=3", "--json", "--profile", "--trace", folder / "t.json"}).out);
  CHECK(timed["runs"] == 3);
  CHECK(timed["operations"].back()["name"] == name);
  CHECK(read_json(folder / "t.json")["traceEvents"].size() == 3 * (operations.size() + 1));
  CHECK_CONTAINS(succeed({"inspect", output}).out, name);
  CHECK_CONTAINS(succeed({"inspect", model, "--soc=npu310"}).out, name);
}

}  // namespace
}  // namespace omf::test
