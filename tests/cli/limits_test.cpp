// Small files that ask for far too much. The command runs with its memory capped, and has to name the limit.

#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "helpers/onnx_text.h"

extern "C" [[gnu::weak]] void __asan_init();

namespace omf::test {
namespace {

Outcome capped(const Words& arguments) {
  // A sanitizer reserves terabytes of addresses.
  const char* cap = __asan_init != nullptr ? "export ASAN_OPTIONS=hard_rss_limit_mb=2000" : "ulimit -v 1000000";
  return spawn(Words{OMFORGE_COMMAND} + arguments + Words{"--threads=2"}, cap);
}

void check_refused(const Outcome& outcome, const std::string& reason) {
  CHECK(outcome.status == 1);
  CHECK_CONTAINS(outcome.err, reason);
}

std::string function(const std::string& name, const std::string& body) {
  return cat(R"( <domain: "local", opset_import: ["" : 17, "local" : 1]> )", name, "(a) => (b) { ", body, " }");
}

/// Each function calls the one before it twice.
std::string doubling_functions(int depth) {
  std::string text =
      cat("(float[1] x) => (float[] y) { y = local.F", depth, "(x) }", function("F0", "b = Identity(a)"));
  for (int level = 0; level < depth; ++level) {
    text += function(cat("F", level + 1), cat("t = local.F", level, "(a) b = local.F", level, "(t)"));
  }
  return text;
}

TEST_CASE("A model beyond a limit is refused", "[limits]") {
  const auto [text, reason] = GENERATE(table<std::string, std::string>({
      {"(float[100000,100000] x) => (float[] y) { y = Relu(x) }", "limit of 4 GiB"},
      {"(float[1] x) => (float[] y) <int64[2] s = {2000000000, 2000000000}> { y = Expand(x, s) }", "limit of 4 GiB"},
      {"(float[1] x) => (float[] y) <int64[2] s = {1000000, 1000000}> { c = ConstantOfShape(s) y = Add(x, c) }",
       "limit of 4 GiB"},
      {"(float[1] x) => (float[] y) <float a = {0}, float b = {1000000000000}, float c = {1}> { r = Range(a, b, c) y = "
       "Add(x, r) }",
       "limit"},
      {"(float[1,1,1,1,1,1,1,1,1] x) => (float[] y) { y = Relu(x) }", "rank 9 is above the limit"},
      {"(float[1] x) => (float[] y) { y = local.F(x) }" + function("F", "b = local.F(a)"),
       "nest deeper than the limit"},
      {doubling_functions(30), "limit of 1000000 nodes"},
  }));
  const TempFolder folder;
  check_refused(capped({"convert", folder.write("m.onnx", onnx_model(text).SerializeAsString())}), reason);
}

TEST_CASE("Folding does not bloat the file", "[limits]") {
  const TempFolder folder;
  const onnx::ModelProto model = onnx_model(
      "(float[1] x) => (float[] y) <int64[2] s = {3000, 3000}> { c = ConstantOfShape(s) m = Max(x, c) y = ReduceMax(m) "
      "}");
  CHECK(capped({"convert", folder.write("m.onnx", model.SerializeAsString()), "--no-compress"}).status == 0);
  CHECK(content_of(folder / "m.omf").size() < 10'000);
}

TEST_CASE("A sample beyond a limit is refused", "[limits]") {
  const auto [name, reason] = GENERATE(table<std::string, std::string>(
      {{"huge.png", "pixels"}, {"huge.jpg", "pixels"}, {"huge.npz", "unpacks to more than the limit"}}));
  const TempFolder folder;
  check_refused(capped({"convert", source_path("samples/fashion/model.onnx"), "-o", folder / "m.omf", "--quant=int8",
                        "--calib", source_path("tests/data/limits/" + name)}),
                reason);
}

}  // namespace
}  // namespace omf::test
