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
  REQUIRE(expected.size() >= 33);
  for (const auto& [name, pixels] : expected) {
    INFO(name);
    const Image image = decode_image(picture(name));
    const TensorType type{DType::kFloat32, {image.height, image.width, 3}};
    // Decoders of lossy formats may differ in the last bits.
    const Preprocessing steps{.layout = Layout::kNhwc, .deviation = {256}};
    const Lookup wanted(as_floats(pixels));
    CHECK_CLOSE(preprocess(image.view(), steps, type),
                tabulate(pixels.shape, [&](const Shape& at) { return wanted(at) / 256; }),
                name.ends_with(".jpg") || name == "lossy.webp" ? 2.0 / 256 : 0);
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
  const Bytes file = picture(GENERATE("rgb.png", "baseline.jpg", "progressive.jpg", "rgb.bmp", "rgb.ppm", "lossy.webp",
                                      "alpha_lzw.tif", "tiled_planar.tif"));
  for (size_t size = 0; size + 32 < file.size(); size += 7) CHECK_THROWS_AS(decode_image(file.slice(0, size)), Error);
}

TEST_CASE("A JPEG that lacks only its end marker is whole", "[calibration]") {
  const Bytes file = picture("baseline.jpg");
  CHECK(decode_image(file.slice(0, file.size() - 2)).pixels == decode_image(file).pixels);
  CHECK_REFUSED(decode_image(file.slice(0, file.size() - 6)), "the JPEG is damaged");
}

TEST_CASE("A 16-bit picture keeps its low byte", "[calibration]") {
  const auto [name, fit] = GENERATE(table<std::string, Fit>({{"same", Fit::kStretch},
                                                             {"enlarged", Fit::kStretch},
                                                             {"cropped", Fit::kCenterCrop},
                                                             {"centred", Fit::kLetterboxCentered}}));
  const std::string format = GENERATE("png", "tif", "pgm");
  INFO(name << " from " << format);
  const Bytes file = read_file(source_path("tests/data/deep/gray." + format));
  CHECK(has_deep_pixels(file));
  const Tensor expected = as_floats(parse_npz(read_file(source_path("tests/data/deep/resized.npz"))).at(name));
  const Preprocessing steps{
      .color = Color::kGray, .fit = fit, .short_side = fit == Fit::kCenterCrop ? 10 : 0, .pad_value = 114};
  const TensorType input{DType::kFloat32, {1, expected.shape()[0], expected.shape()[1]}};
  CHECK_CLOSE(to_model_input(decode_image(file), steps, input).reshaped(expected.shape()), expected, 1e-6);
}

TEST_CASE("A picture comes back from a model's input, and from its own encoding", "[calibration]") {
  const Image image = decode_image(picture("rgb.png"));
  const Preprocessing steps{.color = Color::kBgr, .mean = {100, 110, 120}, .deviation = {50, 60, 70}};
  const TensorType input{DType::kFloat32, {2, 3, image.height, image.width}};
  CHECK(from_model_input(to_model_input(image, steps, input), steps).pixels == image.pixels);
  CHECK(decode_image(bytes_of(encode_png(image))).pixels == image.pixels);

  const Image gray = decode_image(picture("gray16.png"));
  const Image lossy = decode_image(bytes_of(encode_jpeg(gray)));
  REQUIRE(lossy.pixels.size() == gray.pixels.size());
  CHECK(std::ranges::equal(lossy.pixels, gray.pixels, [](int a, int b) { return std::abs(a - b) < 16; }));
}

}  // namespace
}  // namespace omf::test
