#include <nlohmann/json.hpp>

#include "calibration/samples/npz.h"
#include "format/file.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"

namespace omf::test {
namespace {

class DeployFixture {
 protected:
  DeployFixture() { succeed({"keygen", "--output-dir", folder.path()}); }

  TempFolder folder;
  std::string model = source_path("samples/fashion/model.onnx"), pictures = source_path("samples/fashion/eval");
  std::string file = folder / "model.omf";
  Words convert{"convert", model, "-o", file, "--report", folder / "r.json"};
  Words sign{"--sign-key", folder / "sign.pem"}, verify{"--verify-key", folder / "verify.pem"};
};

TEST_CASE_METHOD(DeployFixture, "Ports take other types and another layout", "[cli]") {
  const auto [type, stored] =
      GENERATE(table<std::string, std::string>({{"fp16", "float16"}, {"uint8", "uint8"}, {"int8", "int8"}}));
  succeed(convert + Words{"--soc=npu310", "--quant", GENERATE("none", "int8"), "--calib-method=minmax", "--input-type",
                          type, "--output-type", type, "--input-layout=nhwc"});
  const nlohmann::json accuracy = read_json(folder / "r.json")["accuracy"];
  CHECK(accuracy["outputs"][0]["cosine_mean"] > 0.999);
  const std::string described = succeed({"inspect", file}).out;
  CHECK_CONTAINS(described, "image " + stored + "[1,28,28,1]");
  CHECK_CONTAINS(described, "logits " + stored + "[1,10]");

  CHECK_CONTAINS(succeed({"run", file, "--data", pictures + "/bag/0018.png", "--output-dir", folder / "out"}).out,
                 ": bag ");
  CHECK(parse_npz(read_file(folder / "out/0018.npz")).at("logits").kind == stored[0]);
  succeed({"compare", model, file, "--data", pictures, "--labels", pictures, "--report", folder / "r.json"});
  CHECK(read_json(folder / "r.json")["accuracy"]["outputs"][0]["cosine_mean"].get<double>() ==
        Approx(accuracy["outputs"][0]["cosine_mean"].get<double>()).epsilon(2e-6));
}

TEST_CASE_METHOD(DeployFixture, "seal protects and re-keys, and takes no protection away", "[cli]") {
  succeed(convert);
  const std::string answers = succeed({"run", file, "--data", pictures}).out;
  succeed(Words{"seal", file, "--encrypt-key", folder / "encrypt.key", "--model-version=7"} + sign);

  succeed({"derive-key", "--seed", folder.write("seed", "30313233343536373839616263646566\n"),
           "--app-id=com.example.app", "-o", folder / "app.key"});
  CHECK(content_of(folder / "app.key") == "971139ffb590d9ad4d8d4f18b8fab85af6d6953d81a1e9dce328b7b4a2af4046\n");
  const Words rekey =
      Words{"seal", file, "--decrypt-key", folder / "encrypt.key", "--encrypt-key", folder / "app.key"} + verify;
  CHECK_CONTAINS(omforge(rekey).err, "would lose its signature");
  CHECK_CONTAINS(succeed(rekey + sign).out, "model version 7");
  CHECK_CONTAINS(succeed(Words{"seal", file, "--decrypt-key", folder / "app.key"} + sign).out, ", encrypted");
  CHECK(succeed(Words{"run", file, "--data", pictures, "--decrypt-key", folder / "app.key"} + verify).out == answers);
}

TEST_CASE_METHOD(DeployFixture, "slot installs, shows and rolls back", "[cli]") {
  const auto install = [&](const char* version, const Words& flags = {}) {
    succeed(convert + sign + Words{"--model-version", version});
    return omforge(Words{"slot", "install", folder / "store", file} + verify + flags);
  };
  CHECK(install("2").out == "Active a: model version 2\nSpare  b: empty\n");
  CHECK_CONTAINS(install("1").err, "older than the installed 2");
  CHECK(install("1", {"--allow-downgrade"}).out == "Active b: model version 1\nSpare  a: model version 2\n");
  CHECK_CONTAINS(succeed(Words{"slot", "rollback", folder / "store"} + verify).out, "Active a: model version 2");
  folder.write("store/a.omf", "damaged");
  CHECK_CONTAINS(succeed(Words{"slot", "status", folder / "store"} + verify).out, "fall back");
  folder.write("store/b.omf", "damaged");
  CHECK(omforge(Words{"slot", "status", folder / "store"} + verify).status == 1);
}

}  // namespace
}  // namespace omf::test
