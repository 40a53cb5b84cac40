#include "calibration/fixture.h"
#include "calibration/samples/npy.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "helpers/onnx_text.h"

namespace omf::test {
namespace {

/// A color picture, a mask and a number. The pictures have one pixel.
SampleSet open_inpainting(const TempFolder& folder) {
  const Signature inputs{
      .names = {"photo", "in/mask:0", "strength"},
      .types = {{DType::kFloat32, {1, 3, 1, 1}}, {DType::kFloat32, {1, 1, 1, 1}}, {DType::kFloat32, {1}}}};
  return SampleSet::open(folder.path(), {inputs}, Preprocessing{.mean = {10, 20, 30}, .deviation = {2}}).front();
}

void write_inpainting(const TempFolder& folder, const std::string& stem, uint8_t level) {
  folder.write(cat("photo/", stem, ".png"), encode_png(gray_image(1, 1, {level})));
  folder.write(cat("in_mask_0/", stem, ".pgm"), cat("P5 1 1 255 ", std::string(1, static_cast<char>(level))));
  folder.write(cat("strength/", stem, ".npy"), to_npy(Tensor::of_floats({1}, {static_cast<float>(level)})));
}

TEST_CASE("Each input can have a folder, whose files are matched by stem", "[calibration]") {
  const TempFolder folder;
  write_inpainting(folder, "b", 255);
  write_inpainting(folder, "day/a", 0);
  folder.write("truth/b.png", "not read");
  const SampleSet samples = open_inpainting(folder);
  REQUIRE(samples.size() == 2);
  CHECK(samples.name(0) == "b.png");
  CHECK(samples.stem(1) == "day/a");
  const auto values_of = [&](size_t sample) {
    PortValues values;
    for (const Tensor& input : samples.load(sample)) values.push_back(input.to_floats());
    return values;
  };
  CHECK(values_of(0) == PortValues{{122.5, 117.5, 112.5}, {1}, {255}});
  CHECK(values_of(1) == PortValues{{-5, -10, -15}, {0}, {0}});
  CHECK_CONTAINS(samples.notes().front().text, "truth/b.png");
}

TEST_CASE("Folders that do not match are refused with what they lack", "[calibration]") {
  const TempFolder folder;
  folder.write("photo/a.png", encode_png(gray_image(1, 1)));
  CHECK_REFUSED(open_inpainting(folder), "no samples in in_mask_0/, strength/");
  write_inpainting(folder, "b", 1);
  CHECK_REFUSED(open_inpainting(folder), "strength/a");
  write_inpainting(folder, "a", 1);
  folder.write("strength/a.npy", to_npy(Tensor::of_floats({2, 1}, {1, 2})));
  CHECK_REFUSED(open_inpainting(folder), "a file holds one sample");
  folder.write("photo/a.jpg", encode_jpeg(gray_image(1, 1)));
  CHECK_REFUSED(open_inpainting(folder), "have the same stem");
}

TEST_CASE("Pairs of pictures calibrate and run a model with two inputs", "[cli]") {
  const TempFolder folder;
  const std::string model = folder.write("stereo.onnx", onnx_model(R"(
      (float[1,1,2,2] left, float[1,1,2,2] right) => (float[] y) <float[1,1,1,1] w = {3}> {
      d = Sub(left, right)  y = Conv(d, w) })")
                                                            .SerializeAsString());
  for (const uint8_t level : {40, 90}) {
    folder.write(cat("pairs/left/", int{level}, ".png"), encode_png(gray_image(2, 2, {level, 200, 7, 100})));
    folder.write(cat("pairs/right/", int{level}, ".png"), encode_png(gray_image(2, 2, {9, level, 80, 30})));
  }
  succeed({"convert", model, "--quant=int8", "--calib", folder / "pairs", "--std=255", "--min-cosine=0.999"});
  succeed({"run", folder / "stereo.omf", "--data", folder / "pairs", "--output-dir", folder / "out"});
  CHECK_FALSE(content_of(folder / "out/90.npz").empty());
}

}  // namespace
}  // namespace omf::test
