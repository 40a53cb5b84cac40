// No command writes over a file that it reads.

#include <filesystem>

#include "calibration/samples/npy.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "helpers/onnx_text.h"
#include "helpers/tensors.h"

namespace omf::test {
namespace {

class FilesFixture {
 protected:
  FilesFixture() {
    onnx::ModelProto proto = onnx_model("(float[1,4] x) => (float[] y) { y = MatMul(x, w) }");
    add_initializer(proto, "w", random.floats({4, 4}));
    onnx::TensorProto& weights = *proto.mutable_graph()->mutable_initializer(0);
    folder.write("m.data", weights.raw_data());
    weights.clear_raw_data();
    weights.set_data_location(onnx::TensorProto::EXTERNAL);
    onnx::StringStringEntryProto& location = *weights.add_external_data();
    location.set_key("location");
    location.set_value("m.data");
    folder.write("m.onnx", proto.SerializeAsString());

    folder.write("data/s.npy", to_npy(random.floats({8, 4})));
    folder.write("m.omforge.json", "{}");
    folder.write("soc.json", succeed({"socs", "npu310"}).out);
    succeed({"keygen", "--output-dir", folder.path()});
    succeed({"convert", model, "--quant=int8", "--calib", data, "--save-quant-params", folder / "params.json"});
  }

  TempFolder folder;
  Random random{3};
  std::string model = folder / "m.onnx", container = folder / "m.omf", data = folder / "data";
};

TEST_CASE("An array that fixes an input is found beside its config, and is not written over", "[cli]") {
  const TempFolder folder;
  const std::string model = folder.write(
      "m.onnx", onnx_model("(float[1,2] x, float[1,2] k) => (float[] y) { y = Mul(x, k) }").SerializeAsString());
  const std::string array = folder.write("k.npy", to_npy(Tensor::of_floats({1, 2}, {2, 3})));
  folder.write("m.omforge.json", R"({"set-input": "k=k.npy"})");
  succeed({"convert", model});
  const std::string ones = folder.write("x.npy", to_npy(Tensor::of_floats({1, 2}, {1, 1})));
  succeed({"compare", model, folder / "m.omf", "--set-input", "k=" + array, "--data", ones, "--min-cosine=0.9999"});
  CHECK_CONTAINS(omforge({"convert", model, "-o", array}).err, "would be both");
}

TEST_CASE_METHOD(FilesFixture, "No command writes over what it reads, by any path", "[cli]") {
  // Each command is completed by the path of its victim.
  const std::vector<std::pair<Words, std::string>> attempts{
      {{"convert", model, "-o"}, "m.onnx"},
      {{"convert", model, "-o"}, "m.data"},
      {{"convert", model, "--report"}, "m.omforge.json"},
      {{"convert", model, "--calib", data, "-o"}, "data/s.npy"},
      {{"convert", model, "--sign-key", folder / "sign.pem", "-o"}, "sign.pem"},
      {{"convert", model, "--config", folder.write("c.json", R"({"encrypt-key": "encrypt.key"})"), "-o"},
       "encrypt.key"},
      {{"convert", model, "--soc", folder / "soc.json", "--report"}, "soc.json"},
      {{"convert", model, "--quant=int8", "--quant-params", folder / "params.json", "--report"}, "params.json"},
      {{"compare", model, container, "--data", data, "--labels", folder / "params.json", "--report"}, "params.json"},
      {{"seal", container, "--encrypt-key", folder / "encrypt.key", "-o"}, "encrypt.key"},
      {{"inspect", model, "--dot"}, "m.data"},
      {{"inspect", container, "--dot"}, "m.omf"},
      {{"bench", container, "--runs=1", "--trace"}, "m.omf"},
      {{"export", container, "--format=onnx", "--decrypt-key", folder / "encrypt.key", "-o"}, "encrypt.key"}};
  std::filesystem::create_directory_symlink(folder.path(), folder / "link");
  for (const auto& [command, victim] : attempts) {
    const std::string before = content_of(folder / victim);
    for (const std::string& path : {folder / victim, folder / ("link/" + victim), folder / ("data/../" + victim)}) {
      INFO(command.front() << " onto " << path);
      CHECK_CONTAINS(omforge(command + Words{path}).err, "would be both");
      CHECK((content_of(folder / victim) == before));
    }
  }
}

TEST_CASE_METHOD(FilesFixture, "What is no input may be replaced", "[cli]") {
  succeed({"seal", container, "-o", container, "--model-version=2"});
  for (int run = 0; run < 2; ++run) succeed({"convert", model, "--eval", data, "--report", folder / "data/r.json"});
}

TEST_CASE_METHOD(FilesFixture, "run keeps its results apart from the samples", "[cli]") {
  const Outcome outcome = omforge({"run", container, "--data", data, "--output-dir", data + GENERATE("", "/out")});
  CHECK(outcome.status == 1);
  CHECK_CONTAINS(outcome.err, "in the folder of the samples");
  succeed({"run", container, "--data", data, "--output-dir", data + "-out"});
}

}  // namespace
}  // namespace omf::test
