// Bundles, roll-outs, and the verdict from a device that is a server on loopback.

#include <nlohmann/json.hpp>

#include "format/file.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "runtime-lite/network/inference_server.h"

namespace omf::test {
namespace {

class FleetFixture {
 protected:
  std::string convert(const std::string& name, const Words& flags) const {
    succeed(Words{"convert", model, "-o", folder / name, "--calib-method=minmax"} + flags);
    return folder / name;
  }

  Outcome compare(const std::string& container, const Words& flags = {}) const {
    return omforge(Words{"compare", model, container, "--data", pictures, "--report", folder / "r.json"} + flags);
  }

  nlohmann::json report_of(const std::string& container, const Words& flags = {}) const {
    const Outcome outcome = compare(container, flags);
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    return read_json(folder / "r.json");
  }

  Words serve(const std::string& container, const std::string& backend) {
    server.emplace(network::ServeOptions{
        .containers = {container}, .run = {.backend = backend}, .listen = {.port = 0, .most_connections = 4}});
    return {"--device", server->url()};
  }

  TempFolder folder;
  std::string model = source_path("samples/fashion/model.onnx"), pictures = source_path("samples/fashion/eval/bag");
  std::optional<network::InferenceServer> server;
};

TEST_CASE_METHOD(FleetFixture, "Each precision of a bundle keeps its own verdict", "[cli]") {
  const std::string fp16 = convert("fp16.omf", {"--quant=fp16"});
  const std::string int8 = convert("int8.omf", {"--quant=int8"});
  const std::string both = folder / "both.omf";
  succeed({"bundle", fp16, int8, "-o", both, "--names", "exact,quick"});
  CHECK_CONTAINS(succeed({"inspect", both}).out, "exact, quick");
  CHECK(report_of(both)["accuracy"] == report_of(fp16)["accuracy"]);
  const nlohmann::json of_int8 = report_of(int8)["accuracy"];
  CHECK(report_of(both, {"--precision=quick"})["accuracy"] == of_int8);
  CHECK(report_of(both, serve(both, "simulated-npu") + Words{"--precision=quick"})["accuracy"]["outputs"] ==
        of_int8["outputs"]);
  CHECK_CONTAINS(compare(both, {"--precision=int4"}).err, "only exact, quick");
  CHECK_CONTAINS(succeed({"operators", both}).out, "Conv2d;");
  CHECK_CONTAINS(succeed({"operators", both}).out, "FloatProducts");

  CHECK_CONTAINS(omforge({"bundle", fp16, fp16, "-o", both}).err, "give --names");
  CHECK_CONTAINS(omforge({"bundle", fp16, convert("other.omf", {"--mean=1"}), "-o", both}).err, "other preprocessing");
  CHECK_CONTAINS(omforge({"bundle", fp16, convert("other.omf", {"--input-type=fp16"}), "-o", both}).err,
                 "other inputs");
}

TEST_CASE_METHOD(FleetFixture, "A device's verdict is on its own answers, head included", "[cli]") {
  const std::string container = convert("m.omf", {"--quant=int8", "--postprocess=topk"});
  const nlohmann::json here = report_of(container);
  const Words device = serve(container, "nnrt");
  const nlohmann::json there = report_of(container, device);
  CHECK(there["accuracy"]["outputs"] == here["accuracy"]["outputs"]);
  CHECK(there["task"] == here["task"]);
  CHECK((there["device"]["latency_ms"]["p50"] > 0 && there["compute"]["backend"] == "cpu" && !here.contains("device")));
  CHECK(compare(container, device + Words{"--min-cosine=0.999999"}).status == 3);

  const auto timed = nlohmann::json::parse(succeed(Words{"bench", container, "--json", "--runs=3"} + device).out);
  CHECK(timed["round_trip_ms"]["p50"] > timed["latency_ms"]["p50"]);
  CHECK_CONTAINS(compare(convert("other.omf", {}), device).err, "give --upload");
  CHECK_CONTAINS(compare(container, device + Words{"--upload"}).err, "--accept-uploads");
  server.reset();
  CHECK_CONTAINS(compare(container, device).err, "cannot connect");
}

TEST_CASE_METHOD(FleetFixture, "What a device's CPU has run never counts for another backend", "[cli]") {
  const std::string container = convert("m.omf", {"--quant=int8", "--soc=npu310"});
  const Words gate{"--min-npu-share=0.5"};
  CHECK(compare(container, gate).status == 0);
  const Words on_cpu = serve(container, "cpu");
  CHECK(compare(container, on_cpu + gate).status == 3);
  CHECK_CONTAINS(compare(container, on_cpu + Words{"--backend=nnrt"}).err, "runs its models on cpu, not on nnrt");

  const nlohmann::json report = report_of(container, serve(container, "nnrt") + Words{"--backend=nnrt"});
  CHECK(report["compute"]["backend_share"] == 0);
  CHECK_CONTAINS(report["warnings"].dump(), "in place of nnrt");
}

TEST_CASE_METHOD(FleetFixture, "seal names a roll-out's share, and slot runs a trial", "[cli]") {
  const std::string store = folder / "store";
  const std::string container = convert("m.omf", {"--model-version=1"});
  succeed({"slot", "install", store, container});
  CHECK_CONTAINS(succeed({"seal", container, "--model-version=2", "--rollout=0"}).out, "for 0% of devices");
  const Words install{"slot", "install", store, container, "--trial=2", "--device-id=watch"};
  CHECK_CONTAINS(omforge(install).err, "not yet in the model's roll-out");
  succeed({"seal", container, "--rollout=1"});
  CHECK_CONTAINS(succeed(install).out, "model version 2, on trial");
  if (GENERATE(true, false)) {
    CHECK_CONTAINS(succeed({"slot", "confirm", store}).out, "model version 2\n");
  } else {
    CHECK_CONTAINS(succeed({"slot", "rollback", store}).out, "model version 2, which has failed its trial");
    CHECK_CONTAINS(omforge(install).err, "has failed its trial");
  }
}

}  // namespace
}  // namespace omf::test
