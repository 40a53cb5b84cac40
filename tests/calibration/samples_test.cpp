#include "calibration/samples/samples.h"

#include "calibration/samples/labels.h"
#include "calibration/samples/npy.h"
#include "calibration/samples/npz.h"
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
  CHECK(read_labels(folder.path(), set, {}) == Shape{0, 1, 2});
  CHECK(read_labels(folder.path(), set, {"猫", "b", "other", "a"}) == Shape{3, 1, 0});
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

TEST_CASE("Label lists are read however they were saved", "[calibration]") {
  const TempFolder folder;
  for (const char* name : {"data/one.npy", "data/two b.npy"}) folder.write(name, clean_npy());
  const auto labels = [&](const std::string& text) {
    return read_labels(folder.write("labels.txt", text), open(folder / "data"), {"cat", "dog", "fox"});
  };
  for (const char* text :
       {"one.npy 2\ntwo b.npy 0", "\xEF\xBB\xBFone.npy,2\r\n\r\ntwo b.npy,0\r\n", "file\tlabel\ntwo b\t0\none\t2\n",
        "\"one.npy\";\"fox\"\n\"two b.npy\";\"cat\"\n", "2.0,val/one.npy\r0.0,val\\two b.npy\r", "2\n0\n"}) {
    INFO(text);
    CHECK(labels(text) == Shape{2, 0});
  }
  CHECK_REFUSED(labels("one.npy 2\n"), "no label for 'two b.npy'");
  CHECK_REFUSED(labels("one.npy 2\none.npy 1\n"), "line 2: this sample already has another label");
  CHECK_REFUSED(labels("one.npy,2,1\n"), "line 1: expected a file name and one class");
}

}  // namespace
}  // namespace omf::test
