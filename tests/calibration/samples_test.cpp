#include "calibration/samples/samples.h"

#include "calibration/fixture.h"
#include "calibration/samples/npy.h"
#include "calibration/samples/npz.h"
#include "format/limits.h"
#include "helpers/catch.h"
#include "helpers/files.h"
#include "helpers/tensors.h"

namespace omf::test {
namespace {

const std::vector<float> kValues{1, 2, 3, 4, 5, 6};

SampleSet open(const std::string& path, DType dtype = DType::kFloat32) {
  return SampleSet::open(path, {{{"x"}, {{dtype, {1, 2, 3}}}}}, std::nullopt).front();
}

std::string clean_npy() { return to_npy(Tensor::of_floats({1, 2, 3}, kValues)); }

TEST_CASE("Arrays load however NumPy saved them", "[calibration]") {
  const std::string name = GENERATE("float64.npy", "float16.npy", "uint8.npy", "fortran.npy", "big_endian.npy",
                                    "no_batch.npy", "compressed.npz", "raw.bin");
  INFO(name);
  const SampleSet set = open(source_path("tests/data/arrays/" + name));
  REQUIRE(set.size() == 1);
  CHECK(set.load(0).front().to_floats() == kValues);
}

TEST_CASE("A stack holds many samples", "[calibration]") {
  const std::string name = GENERATE("stacked.npy", "stacked_fortran.npy", "stacked.npz");
  const SampleSet set = open(source_path("tests/data/arrays/" + name));
  REQUIRE(set.size() == 3);
  CHECK(set.name(2) == name + "[2]");
  CHECK(set.load(2).front().to_floats() == std::vector<float>{13, 14, 15, 16, 17, 18});
}

TEST_CASE("A folder gives its samples in order, without its clutter", "[calibration]") {
  const TempFolder folder;
  for (const char* name : {"b/2.npy", "a/1.NPY", "猫/图 1.npy"}) folder.write(name, clean_npy());
  for (const char* name : {".DS_Store", "a/._1.npy", "__MACOSX/a/1.npy", ".cache/3.npy", "notes.txt"})
    folder.write(name, "clutter");
  const SampleSet set = open(folder.path());
  REQUIRE(set.size() == 3);
  CHECK(std::vector{set.name(0), set.name(1), set.name(2)} ==
        std::vector<std::string>{"a/1.NPY", "b/2.npy", "猫/图 1.npy"});
}

TEST_CASE("A bad sample is named, with its fault", "[calibration]") {
  const auto [name, content, fault] = GENERATE(table<std::string, std::string, std::string>({
      {"nan.npy", to_npy(Tensor::of_floats({2, 3}, {1, 2, NAN, 4, 5, 6})), "holds NaN"},
      {"shape.npy", to_npy(Tensor::of_floats({3, 2}, kValues)), "has shape [3,2], but input 'x' needs [1,2,3]"},
      {"short.npy", clean_npy().substr(0, clean_npy().size() - 1), "cut short"},
      {"text.npy", "this is not an array", "not a NumPy array"},
      {"short.npz", "PK\x03\x04", "not a complete NumPy archive"},
      {"odd.bin", std::string(25, '\0'), "it has 25 bytes"},
  }));
  const TempFolder folder;
  const std::string path = folder.write(name, content);
  CHECK_REFUSED(open(folder.path()).load(0), fault);
  CHECK_REFUSED(open(folder.path()).load(0), path);
}

TEST_CASE("A value is never truncated to fit an integer input", "[calibration]") {
  const TempFolder folder;
  const std::string path =
      folder.write("x.npy", to_npy(Tensor::of_floats({2, 3}, {1, 2, 3, 4, 5, GENERATE(0.5F, 256.0F, -1.0F)})));
  CHECK_REFUSED(open(path, DType::kUint8).load(0), "not a valid uint8");
}

TEST_CASE("An archive is matched to the inputs by name", "[calibration]") {
  const TempFolder folder;
  const Tensor a = Tensor::of_floats({1}, {1});
  const Tensor b = Tensor::of_floats({1}, {2});
  const auto load = [&](const std::string& second) {
    const std::string path = folder.write("s.npz", to_npz({{second, b}, {"a", a}}));
    return SampleSet::open(path, {{{"a", "b"}, {a.type(), b.type()}}}, std::nullopt).front().load(0);
  };
  CHECK_CLOSE(load("b")[1], b);
  CHECK_REFUSED(load("c"), "no array named 'b'");
}

TEST_CASE("What is passed over is counted, and unread pictures are warned of", "[calibration]") {
  const TempFolder folder;
  for (const char* name : {"a.npy", "labels.txt", ".hidden.gif"}) folder.write(name, clean_npy());
  CHECK_FALSE(open(folder.path()).notes().at(0).is_warning);
  for (const char* name : {"b.HEIC", "c/d.heic"}) folder.write(name, "?");
  const SampleNote note = open(folder.path()).notes().at(0);
  CHECK(note.is_warning);
  CHECK_CONTAINS(note.text, "2 .heic, 1 .txt");
  CHECK_REFUSED(open(folder / "c"), "holds no samples, only 1 .heic");
}

TEST_CASE("A list file names samples in its own order", "[calibration]") {
  const TempFolder folder;
  for (const char* name : {"data/b/2 x.npy", "data/a/1.npy", "data/unlisted.npy"}) folder.write(name, clean_npy());
  const std::string list =
      folder.write("lists/val.csv", "file,label\r\n../data/b/2 x.npy 7\r\n3,\"..\\data\\a\\1.npy\"\r\n");
  const SampleSet set = open(list);
  REQUIRE(set.size() == 2);
  CHECK(set.name(0) == "b/2 x.npy");
  CHECK(set.stem(1) == "a/1");
  CHECK(SampleSet::files_of(list) == std::vector{list, folder / "data/b/2 x.npy", folder / "data/a/1.npy"});
  CHECK(open(folder.write("calib", "data/a/1.npy\n")).size() == 1);
  CHECK_REFUSED(open(folder.write("stale.txt", "gone.npy\ndata/a/1.npy\nlost.npy\n")),
                "line 1: gone.npy\n  line 3: lost.npy");
}

TEST_CASE("Stems stay unique when stacks are taken apart", "[calibration]") {
  const TempFolder folder;
  folder.write("s.npy", content_of(source_path("tests/data/arrays/stacked.npy")));
  for (const char* name : {"s_0.npy", "s_0.npy.npy", "s_3.npy"}) folder.write(name, clean_npy());
  const SampleSet set = open(folder.path());
  std::vector<std::string> stems(set.size());
  for (size_t index = 0; index < set.size(); ++index) stems[index] = set.stem(index);
  CHECK(stems == std::vector<std::string>{"s_0", "s_1", "s_2", "s_0.npy", "s_0.npy.npy", "s_3"});
}

TEST_CASE("Folders may nest as deeply as the limit says", "[calibration]") {
  const TempFolder folder;
  std::string path;
  for (int depth = 0; depth < limits::kNesting; ++depth) path += "d/";
  folder.write(path + "a.npy", clean_npy());
  CHECK(open(folder.path()).size() == 1);
  folder.write(path + "d/b.npy", clean_npy());
  CHECK_REFUSED(open(folder.path()), "nest too deeply");
}

TEST_CASE("All damaged pictures are named at once", "[calibration]") {
  const TempFolder folder;
  folder.write("a.png", "\x89PNG");
  folder.write("b.png", encode_png(gray_image(4, 4)));
  folder.write("c.tif", "no picture");
  const SampleSet set = SampleSet::open(folder.path(), {model_with({}).inputs}, Preprocessing{}).front();
  for (const char* part : {"2 pictures cannot be read", "a.png: the PNG is damaged", "c.tif: not a JPEG"})
    CHECK_REFUSED(set.load(0), part);
}

TEST_CASE("Arrays of uint8 are normalized as pictures are, and other arrays are not", "[calibration]") {
  const TempFolder folder;
  const Signature input{.names = {"x"}, .types = {{DType::kFloat32, {1, 3, 1, 2}}}};
  const Preprocessing steps{.mean = {1, 2, 3}, .deviation = {2}};
  const auto open_as = [&](DType dtype, const Preprocessing& chosen) {
    const std::string path = folder.write("x.npy", to_npy(Tensor::of_ints({3, 1, 2}, {1, 2, 3, 4, 5, 6}, dtype)));
    return SampleSet::open(path, {input}, chosen).front();
  };
  const SampleSet pixels = open_as(DType::kUint8, steps);
  CHECK(pixels.load(0)[0].to_floats() == std::vector<float>{0, 0.5F, 0.5F, 1, 1, 1.5F});
  CHECK_CONTAINS(pixels.notes().at(0).text, "normalized with --mean and --std");
  const SampleSet plain = pixels.with_preprocessing({});
  CHECK(plain.load(0)[0].to_floats() == kValues);
  CHECK(plain.notes().empty());
  CHECK(plain.digest() != pixels.digest());
  CHECK(open_as(DType::kInt32, steps).load(0)[0].to_floats() == kValues);
}

}  // namespace
}  // namespace omf::test
