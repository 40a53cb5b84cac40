#include "support/cache.h"

#include "batch/fixture.h"
#include "format/keys.h"
#include "helpers/onnx_text.h"

namespace omf::test {
namespace {

using nlohmann::json;

TEST_CASE_METHOD(BatchFixture, "A rerun does only what changed", "[batch]") {
  succeed({"keygen", "--output-dir", folder / "keys"});
  succeed({"keygen", "--output-dir", folder / "other"});
  folder.write("soc.json", succeed({"socs", "npu310"}).out);
  std::string weights(8, '\0');
  onnx::ModelProto model = onnx_model("(float[2] x) => (float[2] y) { y = Add(x, w) }");
  onnx::TensorProto& external = *model.mutable_graph()->add_initializer();
  external.set_name("w");
  external.set_data_type(onnx::TensorProto::FLOAT);
  external.add_dims(2);
  external.set_data_location(onnx::TensorProto::EXTERNAL);
  external.add_external_data()->set_key("location");
  external.mutable_external_data(0)->set_value("w.bin");
  folder.write("c.onnx", model.SerializeAsString());
  folder.write("w.bin", weights);
  const std::string jobs = R"([{"model": "a.onnx", "quant": "int8", "calib": "calib", "calib-method": "kl"},
    {"model": "b.onnx", "soc": "soc.json", "sign-key": "keys/sign.pem", "encrypt-key": "keys/encrypt.key"}, "c.onnx"])";
  const auto redone = [&](const Words& flags = {}) {
    REQUIRE(batch_of(jobs, flags).status == 0);
    std::string names;
    const json cached = column("cached");
    for (const auto& job : cached.items()) names += job.value() == true ? "" : job.key();
    return names;
  };
  const auto replace = [&](const std::string& path, const std::string& with) {
    folder.write(path, content_of(folder / with));
  };

  CHECK(redone() == "abc");
  const std::string container = content_of(folder / "a.omf");
  replace("a.onnx", "a.onnx");
  std::filesystem::remove(folder / "a.omf");
  CHECK(redone({"--threads=3"}).empty());
  CHECK(content_of(folder / "a.omf") == container);

  folder.write("calib/0.bin", std::string(content_of(folder / "calib/0.bin")).replace(0, 4, 4, '\0'));
  CHECK(redone() == "a");
  folder.write("w.bin", weights.replace(3, 1, "?"));
  CHECK(redone() == "c");
  folder.write("soc.json", succeed({"socs", "kirin"}).out);
  CHECK(redone() == "b");
  for (const char* key : {"/sign.pem", "/encrypt.key"}) {
    replace(cat("keys", key), cat("other", key));
    CHECK(redone() == "b");
  }
  replace("c.onnx", "a.onnx");
  CHECK(redone() == "c");
  CHECK(redone({"--model-version=2"}) == "abc");
  CHECK(redone({"--no-cache"}) == "abc");
}

TEST_CASE_METHOD(BatchFixture, "A job is done again when its head, its list of samples or a label changes", "[batch]") {
  const auto write_model = [&](const char* name, const char* text) {
    folder.write(name, onnx_model(text).SerializeAsString());
  };
  write_model("m.onnx", "(float[1,2] x) => (float[1,2] y) { y = Abs(x) }");
  write_model("head.onnx", "(float[1,2] y) => (float[1,2] z) { z = Neg(y) }");
  const auto write_sample = [&](const char* name, float value) {
    folder.write(name, Tensor::of_floats({2}, {value, 1}).bytes().view());
  };
  write_sample("eval/0/first.bin", 2);
  write_sample("eval/1/second.bin", 0);
  folder.write("list.txt", "eval/0/first.bin\n");
  folder.write("labels.txt", "first.bin 0\nsecond.bin 1\n");
  const auto is_cached = [&] {
    const Outcome outcome =
        batch_of(R"([{"model": "m.onnx", "postprocess": "head.onnx", "eval": "list.txt", "labels": "labels.txt"}])");
    INFO(outcome.out);
    REQUIRE(outcome.status == 0);
    return column("cached")["m"] == true;
  };
  CHECK_FALSE(is_cached());
  CHECK(is_cached());
  write_model("head.onnx", "(float[1,2] y) => (float[1,2] z) { z = Exp(y) }");
  CHECK_FALSE(is_cached());
  folder.write("list.txt", "eval/0/first.bin\neval/1/second.bin\n");
  CHECK_FALSE(is_cached());
  write_sample("eval/1/second.bin", 3);
  CHECK_FALSE(is_cached());
  folder.write("labels.txt", "first.bin 0\nsecond.bin 0\n");
  CHECK_FALSE(is_cached());
}

TEST_CASE_METHOD(BatchFixture, "A page from the cache keeps its thumbnails", "[batch]") {
  folder.write("m.onnx", content_of(source_path("samples/fashion/model.onnx")));
  const Words flags{"--eval", source_path("samples/fashion/eval/bag"), "--thumbnails", "--report=page.html"};
  REQUIRE(batch_of(R"(["m.onnx"])", flags).status == 0);
  const std::string page = content_of(folder / "page.html");
  CHECK_CONTAINS(page, ";base64,");
  std::filesystem::remove(folder / "page.html");
  REQUIRE(batch_of(R"(["m.onnx"])", flags).status == 0);
  CHECK(column("cached")["m"] == true);
  CHECK((content_of(folder / "page.html") == page));
}

TEST_CASE_METHOD(BatchFixture, "Jobs share calibration statistics, and the result is the same", "[batch]") {
  const Words job = Words{"jobs.json"} + int8;
  folder.write("jobs.json", R"(["a.onnx"])");
  REQUIRE(batch(job).status == 0);
  const size_t entries = files_under(".omforge-cache").size();
  CHECK(entries > 1);
  REQUIRE(batch(job + Words{"--model-version=2"}).status == 0);
  CHECK(files_under(".omforge-cache").size() == entries + 1);
  REQUIRE(batch(job + Words{"--model-version=2", "--no-cache", "-o", "afresh.omf"}).status == 0);
  CHECK(content_of(folder / "a.omf") == content_of(folder / "afresh.omf"));
}

TEST_CASE_METHOD(BatchFixture, "The cache holds nothing of an encrypted model in the clear", "[batch]") {
  const bool encrypted = GENERATE(false, true);
  const Words job = Words{".", "--no-compress", "--save-quant-params={name}.params.json"} + int8;
  REQUIRE(batch(job + Words{"--no-cache"}).status == 0);
  const std::string container = content_of(folder / "a.omf");
  REQUIRE(
      batch(job + (encrypted ? Words{"--encrypt-key", source_path("tests/data/v1/encrypt.key")} : Words{})).status ==
      0);
  std::string cache;
  for (const auto& path : files_under(".omforge-cache")) cache += content_of(path);
  bool leaks = cache.find("scale") != std::string::npos;
  for (size_t at = container.size() / 2; at + 32 < container.size(); at += 32)
    leaks |= cache.find(container.substr(at, 32)) != std::string::npos;
  CHECK(leaks == !encrypted);
}

TEST_CASE_METHOD(BatchFixture, "After a kill, a full disk or damage, every file is whole and a rerun completes",
                 "[batch]") {
  REQUIRE(batch(Words{".", "--output-dir=right", "--no-cache"} + int8).status == 0);
  const Words job = Words{".", "--output-dir=out"} + int8;
  const auto check_files = [&](size_t at_least) {
    size_t count = 0;
    for (const auto& path : files_under("out")) {
      if (path.extension() == ".omf")
        CHECK(content_of(path) == content_of(folder / cat("right/", path.filename().string())));
      if (path.extension() == ".json") CHECK(json::accept(content_of(path)));
      count += path.has_extension() ? 1 : 0;
    }
    CHECK(count >= at_least);
  };
  const std::string mishap =
      GENERATE("(sleep 0.01; kill -9 $$) &", "(sleep 0.02; kill -9 $$) &", "(sleep 0.04; kill -9 $$) &",
               "trap '' XFSZ; ulimit -f 2", "trap '' XFSZ; ulimit -f 8", "ulimit -f 8");
  // The shell outlives the batch, so that the kill cannot hit another process with its number.
  spawn(Words{"sh", "-c", R"(sh -c "$0"'
exec "$@"' sh "$@"; sleep 0.05)",
              mishap, OMFORGE_COMMAND, "batch"} +
            job,
        cat("cd '", folder.path(), "'"));
  check_files(0);
  CHECK(batch(job).status == 0);
  check_files(4);

  for (const auto& path : files_under("out/.omforge-cache"))
    std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
  CHECK(batch(job).status == 0);
  CHECK(column("cached") == json{{"a", false}, {"b", false}});
  check_files(4);
}

TEST_CASE_METHOD(BatchFixture, "Two batches share one cache at once", "[batch]") {
  const char* both = R"("$@" --output-dir=one & "$@" --output-dir=two && wait $!)";
  const Words job = Words{".", "--cache=cache"} + int8;
  CHECK(spawn(Words{"sh", "-c", both, "sh", OMFORGE_COMMAND, "batch"} + job, cat("cd '", folder.path(), "'")).status ==
        0);
  CHECK(content_of(folder / "one/a.omf") == content_of(folder / "two/a.omf"));
  CHECK(batch(job + Words{"--output-dir=three"}).status == 0);
  CHECK(column("cached") == json{{"a", true}, {"b", true}});
  CHECK(read_json(folder / "three/a.report.json").dump().find("three/a.omf") != std::string::npos);
}

TEST_CASE("Cache entries of version 1 open, each for its own tool and key", "[batch]") {
  const TempFolder folder;
  std::filesystem::copy(source_path("tests/data/v1/cache"), folder.path(), std::filesystem::copy_options::recursive);
  const auto key = parse_encryption_key(content_of(source_path("tests/data/v1/encrypt.key")));
  CHECK(Cache(folder.path(), "tool", {}, {}).load_bytes("inputs") == "plain");
  CHECK(Cache(folder.path(), "tool", key, {}).load_bytes("inputs") == "secret");
  CHECK_FALSE(Cache(folder.path(), "later tool", key, {}).load_bytes("inputs"));
}

}  // namespace
}  // namespace omf::test
