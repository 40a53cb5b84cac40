// What needs no other runtime. tests/export runs the files in those.

#include <filesystem>
#include <nlohmann/json.hpp>

#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "helpers/onnx_text.h"
#include "helpers/tensors.h"
#include "support/text.h"

namespace omf::test {
namespace {

class ExportFixture {
 protected:
  ExportFixture() {
    onnx::ModelProto proto = onnx_model(R"((float[N,3,H,W] x) => (float[] y) {
      a = Conv(x, first)  s = Sigmoid(a)  b = Mul(a, s)  c = Conv(b, second)  y = Softmax<axis = 1>(c) })");
    proto.mutable_graph()->mutable_node(4)->set_name("shares");
    add_initializer(proto, "first", Random(1).floats({8, 3, 3, 3}, -0.3F, 0.3F));
    add_initializer(proto, "second", Random(2).floats({4, 8, 1, 1}, -1, 1));
    folder.write("m.onnx", proto.SerializeAsString());
    std::filesystem::create_directory(pictures);
    for (const int seed : {1, 2, 3}) {
      std::string picture = "P6 8 8 255\n";
      for (const float level : Random(seed).floats({8, 8, 3}, 0, 255).to_floats())
        picture += static_cast<char>(static_cast<int>(level));
      folder.write(cat("pictures/p", seed, ".ppm"), picture);
    }
  }

  void convert(const Words& flags) const {
    succeed(Words{"convert", model, "-o", container, "--calib", pictures, "--mean=123.675,116.28,103.53",
                  "--std=58.395,57.12,57.375", "--report", report} +
            flags);
  }
  Outcome export_as(const std::string& format, const Words& flags = {}) const {
    return succeed(Words{"export", container, "--format", format, "-o", folder / ("out." + format)} + flags);
  }
  /// Of the last report.
  double cosine() const { return read_json(report)["accuracy"]["outputs"][0]["cosine_mean"]; }
  Words compare(const std::string& file) const {
    return {"compare", model, file, "--data", pictures, "--report", report};
  }

  /// Runs the atc line that an export has printed, through `omforge atc`.
  Outcome read_back(const Outcome& exported, const std::string& more = "") const {
    const std::string line = trimmed(exported.out.substr(exported.out.find("  atc ")));
    Outcome outcome = spawn({"sh", "-c", cat(shell_command({OMFORGE_COMMAND}), " ", line, more)});
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    return outcome;
  }

  TempFolder folder;
  std::string model = folder / "m.onnx", container = folder / "m.omf", pictures = folder / "pictures";
  std::string report = folder / "report.json", shape = "--input-shape=x:1,3,8,8";
  Words int8{shape, "--quant=int8", "--calib-method=minmax"};
};

TEST_CASE_METHOD(ExportFixture, "The atc line of an export gives the container's settings back", "[cli]") {
  convert(int8 + Words{"--soc=Ascend310B4", "--color=bgr", "--resize=center-crop:12", "--cpu-nodes=shares"});
  const Outcome exported = export_as("ascend");
  CHECK_CONTAINS(exported.err, "AIPP does not resize");
  CHECK_CONTAINS(content_of(folder / "out.aipp.cfg"), "rbuv_swap_switch: true");
  CHECK_CONTAINS(content_of(folder / "out.aipp.cfg"), "mean_chn_0: 123\n  min_chn_0: 0.675");
  CHECK_CONTAINS(content_of(folder / "out.keep_dtype.cfg"), "shares\n");
  const std::string native = read_back(exported, " --color=bgr").out;
  for (const char* setting : {"--soc=Ascend310B4", "--input-shape=x:1,3,8,8", "--cpu-nodes=shares", "--color=bgr",
                              "--resize=center-crop:12", "--mean=123.675,116.28,103.53", "--std=58.395,57.12,57.375"})
    CHECK_CONTAINS(native, setting);
  CHECK_CONTAINS(export_as("ascend", {"--soc-version=Ascend910B3"}).out, "--soc_version=Ascend910B3");
}

TEST_CASE_METHOD(ExportFixture, "Several shapes become ATC's gears", "[cli]") {
  const auto atc_line = [&](const char* other) {
    convert({shape, cat("--input-shape=x:", other), "--soc=npu310"});
    const Outcome exported = export_as("ascend");
    CHECK_CONTAINS(read_back(exported).out, cat(shape, " --input-shape=x:", other));
    return exported.out;
  };
  CHECK_CONTAINS(atc_line("1,3,8,12"), "x:1,3,-1,-1 '--dynamic_image_size=8,8;8,12'");
  CHECK_CONTAINS(export_as("ascend", {"--shape=1"}).out, "--input_shape=x:1,3,8,12 ");
}

TEST_CASE_METHOD(ExportFixture, "What AIPP cannot do is named", "[cli]") {
  convert({shape, "--resize=letterbox-center:114"});
  CHECK_CONTAINS(export_as("ascend").err, "letterbox each picture to 8 x 8, in the middle of gray level 114");
  convert({shape, "--input-layout=nhwc"});
  const Outcome exported = export_as("ascend");
  CHECK_CONTAINS(exported.err, "AIPP needs an NCHW input");
  CHECK(exported.out.find("--insert_op_conf") == std::string::npos);
}

TEST_CASE("What ATC would refuse or misread is refused by name", "[cli]") {
  const TempFolder folder;
  const std::string model = folder.write("m.onnx", onnx_model(R"(
    (float[1,1,4,4] x, int64[1,1] at, float[1,1,4,4] u) => (float[] a, float[] b, float[] c)
    <float[4] twice = {1, 1, 2, 2}> {
      a = Resize<mode = "cubic", cubic_coeff_a = -0.5>(x, , twice)
      b = GatherND<batch_dims = 1>(x, at)
      c = ScatterND<reduction = "mul">(x, at, u) })")
                                                       .SerializeAsString());
  const Outcome outcome = omforge({"convert", model, "--for-export=ascend"});
  CHECK(outcome.status != 0);
  for (const char* cause : {"cubic_coeff_a", "batch_dims", "that multiplies"}) CHECK_CONTAINS(outcome.err, cause);
  CHECK(!std::filesystem::exists(folder / "m.omf"));
}

TEST_CASE_METHOD(ExportFixture, "With --for-export, the exported file gets the container's verdict", "[cli]") {
  for (const std::string format : {"onnx", "ascend", "tflite"}) {
    INFO(format);
    convert(int8 + Words{"--for-export=" + format});
    const double promised = cosine();
    CHECK(export_as(format).err.find("rounds in more places") == std::string::npos);
    CHECK_CONTAINS(succeed(compare(folder / ("out." + format))).out, "by omforge's runtime, not by the vendor's");
    CHECK(cosine() == Approx(promised).margin(2e-6));
    CHECK(read_json(report)["compute"]["int8_share"] == 1.0);
  }
  convert(int8);
  CHECK_CONTAINS(export_as("onnx").err, "--for-export=onnx");
}

TEST_CASE_METHOD(ExportFixture, "Outputs from a device get the verdict that they deserve", "[cli]") {
  convert(int8);
  const double promised = cosine();
  succeed({"run", container, "--data", pictures, "--save-inputs", folder / "inputs"});
  CHECK(content_of(folder / "inputs/p2.bin").size() == sizeof(float) * 3 * 8 * 8);
  succeed({"run", container, "--data", folder / "inputs", "--output-dir", folder / "device"});
  const Words judge = compare(container) + Words{"--device-outputs", folder / "device", "--min-cosine=0.99"};
  CHECK_CONTAINS(succeed(judge).out, "saved from a device");
  CHECK(cosine() == promised);

  std::filesystem::remove(folder / "device/p2.npz");
  CHECK_CONTAINS(omforge(judge).err, "output 'y' is missing");
  folder.write("device/p2_0.bin", "short");
  CHECK_CONTAINS(omforge(judge).err, "it has 5 bytes");
  folder.write("device/p2_0.bin", std::string(Random(1).floats({1, 4, 6, 6}, -1, 1).bytes().view()));
  CHECK(omforge(judge).status == 3);
}

}  // namespace
}  // namespace omf::test
