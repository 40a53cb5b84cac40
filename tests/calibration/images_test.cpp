// The expected pixels are Pillow's; see tests/data/make_samples.py.

#include "calibration/samples/image.h"
#include "calibration/samples/npz.h"
#include "format/file.h"
#include "helpers/catch.h"
#include "helpers/files.h"
#include "helpers/tensors.h"

namespace omf::test {
namespace {

Bytes picture(const std::string& name) { return read_file(source_path("tests/data/images/" + name)); }

Tensor as_floats(const StoredArray& array) { return array.extract(0, {DType::kFloat32, array.shape}); }

TEST_CASE("Pictures of every kind decode as in Pillow", "[calibration]") {
  const auto expected = parse_npz(picture("decoded.npz"));
  REQUIRE(expected.size() >= 19);
  for (const auto& [name, pixels] : expected) {
    INFO(name);
    const Image image = decode_image(picture(name));
    const TensorType type{DType::kFloat32, {image.height, image.width, 3}};
    // JPEG decoders may differ in the last bits.
    const Preprocessing steps{.layout = Layout::kNhwc, .deviation = {256}};
    const Lookup wanted(as_floats(pixels));
    CHECK_CLOSE(preprocess(image.view(), steps, type),
                tabulate(pixels.shape, [&](const Shape& at) { return wanted(at) / 256; }),
                name.ends_with(".jpg") ? 2.0 / 256 : 0);
  }
}

TEST_CASE("Resizing gives Pillow's bytes", "[calibration]") {
  const auto [name, steps] = GENERATE(table<std::string, Preprocessing>({
      {"shrunk", {.layout = Layout::kNhwc}},
      {"enlarged", {.layout = Layout::kNhwc}},
      {"gray", {.color = Color::kGray, .layout = Layout::kNhwc}},
      {"cropped", {.layout = Layout::kNhwc, .fit = Fit::kCenterCrop, .short_side = 10}},
      {"letterboxed", {.layout = Layout::kNhwc, .fit = Fit::kLetterbox, .pad_value = 114}},
      {"centred", {.layout = Layout::kNhwc, .fit = Fit::kLetterboxCentered, .pad_value = 114}},
      {"normalized_bgr_planes", {.color = Color::kBgr, .mean = {100, 110, 120}, .deviation = {50, 60, 70}}},
  }));
  INFO(name);
  const Tensor expected = as_floats(parse_npz(picture("resized.npz")).at(name));
  CHECK_CLOSE(preprocess(decode_image(picture("rgb.png")).view(), steps, expected.type()), expected, 1e-6);
}

TEST_CASE("A picture that is cut short is refused, not filled in", "[calibration]") {
  const Bytes file = picture(GENERATE("rgb.png", "baseline.jpg", "progressive.jpg", "rgb.bmp"));
  for (size_t size = 0; size + 32 < file.size(); size += 7) CHECK_THROWS_AS(decode_image(file.slice(0, size)), Error);
}

}  // namespace
}  // namespace omf::test
