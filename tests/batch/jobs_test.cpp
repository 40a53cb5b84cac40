#include "batch/fixture.h"
#include "calibration/samples/npy.h"
#include "helpers/onnx_text.h"

namespace omf::test {
namespace {

using nlohmann::json;

TEST_CASE_METHOD(BatchFixture, "A batch writes the bytes that convert does", "[batch]") {
  folder.write("b.omforge.json", R"({"soc": "npu310", "quant": "fp16", "output": "ignored.omf"})");
  folder.write(".hidden.onnx", "");
  REQUIRE(batch(Words{".", "--output-dir=out"} + int8).status == 0);
  CHECK(column("figures/soc") == json{{"a", "cpu"}, {"b", "npu310"}});
  succeed({"convert", folder / "b.onnx", "--quant=int8", "--calib", folder / "calib", "--calib-method=kl"});
  CHECK(content_of(folder / "out/b.omf") == content_of(folder / "ignored.omf"));
  CHECK(read_json(folder / "out/b.report.json")["size"]["container_bytes"] == content_of(folder / "out/b.omf").size());
}

TEST_CASE_METHOD(BatchFixture, "A job wins over the matrix, and the matrix over the defaults", "[batch]") {
  const std::string jobs = R"({
    "output-dir": "out",
    "defaults": {"quant": "weight-int8", "model_version": 7, "no-compress": true, "report": "out/{name}/r.md"},
    "matrix": {"soc": ["cpu", "npu310"], "size": [{"name": "small"}, {"name": "half", "quant": "fp16"}]},
    "jobs": ["a.onnx", {"model": "b.onnx", "name": "mine", "soc": "kirin", "quant": "none"}]})";
  REQUIRE(batch_of(jobs).status == 0);
  CHECK(column("figures/quantization") == json{{"a-cpu-small", "weight-int8"},
                                               {"a-cpu-half", "fp16"},
                                               {"a-npu310-small", "weight-int8"},
                                               {"a-npu310-half", "fp16"},
                                               {"mine-small", "none"},
                                               {"mine-half", "none"}});
  CHECK(std::filesystem::exists(folder / "out/mine-half/r.md"));

  REQUIRE(
      batch_of(R"({"matrix": {"model": ["a.onnx", "b.onnx"], "soc": ["cpu", "npu310"]}})", {"--soc=kirin"}).status ==
      0);
  CHECK(column("figures/soc") == json{{"a", "kirin"}, {"b", "kirin"}});
}

TEST_CASE_METHOD(BatchFixture, "A mistyped choice fails its own job, and the others run", "[batch]") {
  CHECK(batch_of(R"([{"model": "a.onnx", "quant": "int9"}, "b.onnx"])").status == 1);
  CHECK(column("status") == json{{"a", "failed"}, {"b", "passed"}});
}

TEST_CASE_METHOD(BatchFixture, "A faulty list of jobs is refused before any starts", "[batch]") {
  const auto [jobs, advice] = GENERATE(table<std::string, std::string>({
      {R"({"job": []})", "did you mean 'jobs'"},
      {R"({"jobs": []})", "one or more"},
      {R"([{"quant": "int8"}])", "job 1 has no \"model\""},
      {R"([{"model": "a.onnx", "qaunt": "int8"}])", "did you mean 'quant'"},
      {R"([{"model": "a.onnx", "soc": ["cpu", "kirin"]}])", "give one value"},
      {R"([{"model": "a.onnx", "min-cosine": 99}])", "job 'a': --min-cosine"},
      {R"([{"model": "a.onnx", "name": "../a"}])", "cannot hold a slash"},
      {R"(["a.onnx", "a.onnx"])", "two jobs are named 'a'"},
      {R"({"defaults": {"output": "x.omf"}, "jobs": ["a.onnx", "b.onnx"]})", "put {name} into the path"},
      {R"([{"model": "a.onnx", "output": "b.onnx"}, "b.onnx"])", "both a model and the output of 'a'"},
      {R"([{"model": "a.onnx", "output": "k"}, {"model": "b.onnx", "sign-key": "k"}])", "both the sign-key of 'b'"},
      {R"({"matrix": {"soc": "cpu"}, "jobs": ["a.onnx"]})", "must be a list"},
  }));
  const Outcome outcome = batch_of(jobs);
  CHECK(outcome.status != 0);
  CHECK_CONTAINS(outcome.err, advice);
  CHECK(folder.list() == Words{"a.onnx", "b.onnx", "calib", "jobs.json"});
}

TEST_CASE_METHOD(BatchFixture, "Jobs that fail or hang stop no others, and the exit status tells", "[batch]") {
  folder.write("broken.onnx", "not a model");
  REQUIRE(spawn({"mkfifo", folder / "never"}).status == 0);
  const Outcome outcome = batch_of(R"(["broken.onnx", {"model": "a.onnx", "name": "hangs", "class-names": "never"},
                                       {"model": "b.onnx", "max-size": 10}, "a.onnx"])",
                                   {"--timeout=3"});
  CHECK(outcome.status == 1);
  CHECK(column("status") == json{{"broken", "failed"}, {"hangs", "timed_out"}, {"b", "gate_missed"}, {"a", "passed"}});
  CHECK_CONTAINS(outcome.out, "b: --max-size is not met");
  CHECK_FALSE(std::filesystem::exists(folder / "b.omf"));
  CHECK(batch_of(R"([{"model": "b.onnx", "max-size": 10}, "a.onnx"])").status == 3);
}

TEST_CASE_METHOD(BatchFixture, "Shards share out the jobs, counted from 0 or from 1", "[batch]") {
  const std::string jobs = R"({"matrix": {"model-version": [1, 2, 3]}, "jobs": ["a.onnx"]})";
  const auto [shard, names] = GENERATE(table<std::string, Words>(
      {{"1/2", Words{"a-1", "a-3"}}, {"2/2", Words{"a-2"}}, {"0/2", Words{"a-2"}}, {"4/5", Words{}}}));
  REQUIRE(batch_of(jobs, {"--shard", shard}).status == 0);
  json expected = json::object();
  for (const std::string& name : names) expected[name] = "passed";
  CHECK(column("status") == expected);
  CHECK(batch_of(jobs, {"--shard=3/2"}).status == 2);
}

TEST_CASE_METHOD(BatchFixture, "A baseline catches a loss of accuracy, size or NPU share", "[batch]") {
  const Words job{".", "--soc=npu310", "--quant=fp16"};
  REQUIRE(batch(job).status == 0);
  json old = read_json(folder / "summary.json");
  json& figures = old["jobs"][0]["figures"];
  const auto against_old = [&](const Words& more = {}) {
    return batch(job + Words{"--baseline", folder.write("old.json", old.dump())} + more);
  };
  CHECK(against_old().status == 0);
  const auto [key, change, cause, tolerance] = GENERATE(table<std::string, double, std::string, std::string>(
      {{"cosines", 0.01, "the cosine of", "--max-cosine-drop=0.02"},
       {"container_bytes", -200, "the container grew", "--max-size-growth=0.5"},
       {"npu_share", 0.1, "the NPU share fell", "--max-npu-share-drop=0.2"}}));
  figures[key].front() = figures[key].front().get<double>() + change;
  const Outcome outcome = against_old();
  CHECK(outcome.status == 3);
  CHECK_CONTAINS(outcome.out, cause);
  CHECK(column("status") == json{{"a", "regressed"}, {"b", "passed"}});
  CHECK(against_old({tolerance}).status == 0);
  CHECK_CONTAINS(batch(job + Words{"--baseline=summary.json"}).err, "both the baseline and a summary");
}

TEST_CASE_METHOD(BatchFixture, "A baseline catches a task that got worse, though every cosine is 1", "[batch]") {
  // Each model gives its input as class scores. The second has the two classes the wrong way round.
  const auto write_model = [&](const char* node) {
    folder.write("m.onnx",
                 onnx_model(cat("(float[1,2] x) => (float[1,2] y) { y = ", node, "(x) }")).SerializeAsString());
  };
  folder.write("eval/first.bin", Tensor::of_floats({2}, {2, 1}).bytes().view());
  folder.write("eval/second.bin", Tensor::of_floats({2}, {1, 2}).bytes().view());
  folder.write("labels.txt", "first.bin 0\nsecond.bin 1\n");
  const std::string jobs = R"([{"model": "m.onnx", "eval": "eval", "labels": "labels.txt", "task": "classify"}])";
  write_model("Abs");
  REQUIRE(batch_of(jobs).status == 0);
  const json task{{"kind", "classify"},
                  {"agreement", 1},
                  {"nothing_found", false},
                  {"metric", {{"name", "top1"}, {"before", 1}, {"after", 1}}}};
  CHECK(column("figures/task")["m"] == task);
  json old = read_json(folder / "summary.json");
  const Words baseline{"--baseline", folder.write("old.json", old.dump()), "--max-size-growth=1"};

  CHECK_CONTAINS(batch_of(R"([{"model": "m.onnx", "eval": "eval"}])", baseline).out, "top1 is no longer measured");
  write_model("Neg");
  const Outcome outcome = batch_of(jobs, baseline);
  CHECK(outcome.status == 3);
  CHECK_CONTAINS(outcome.out, "m: top1 fell from 1.00000 to 0.00000\n");
  CHECK(batch_of(jobs, baseline + Words{"--max-task-drop=1"}).status == 0);

  old["jobs"][0]["figures"]["task"]["agreement"] = 1.5;
  folder.write("old.json", old.dump());
  CHECK_CONTAINS(batch_of(jobs, baseline).out, "the agreement with the float model fell");
}

TEST_CASE_METHOD(BatchFixture, "A baseline catches what agrees because nothing is left to compare", "[batch]") {
  const auto write_model = [&](const char* node) {
    folder.write("m.onnx",
                 onnx_model(cat("(float[1,1,2,W] x) => (float[] y) { y = ", node, "(x) }")).SerializeAsString());
  };
  folder.write("eval/narrow.npy", to_npy(Tensor::of_floats({1, 1, 2, 2}, {0, 1, 1, 0})));
  folder.write("eval/wide.npy", to_npy(Tensor::of_floats({1, 1, 2, 3}, {0, 1, 1, 0, 1, 1})));
  const std::string jobs =
      R"([{"model": "m.onnx", "eval": "eval", "task": "segment", "input-shape": ["x:1,1,2,2", "x:1,1,2,3"]}])";
  write_model("Abs");
  REQUIRE(batch_of(jobs).status == 0);
  const Words baseline{"--baseline", folder.write("old.json", content_of(folder / "summary.json")),
                       "--max-size-growth=1"};
  CHECK(batch_of(jobs, baseline).status == 0);
  write_model("Neg");
  CHECK_CONTAINS(batch_of(jobs, baseline).out, "m: it no longer finds anything");
  write_model("Abs");
  std::filesystem::remove(folder / "eval/wide.npy");
  CHECK_CONTAINS(batch_of(jobs, baseline).out, "m: no sample fits the shape [1,1,2,3]");
}

TEST_CASE_METHOD(BatchFixture, "A baseline notices a job that was left out", "[batch]") {
  REQUIRE(batch_of(R"(["a.onnx", "b.onnx"])").status == 0);
  const Words baseline{"--baseline", folder.write("old.json", content_of(folder / "summary.json"))};
  CHECK(batch_of(R"(["a.onnx", "b.onnx"])", baseline + Words{"--shard=1/2"}).status == 0);
  const Outcome outcome = batch_of(R"(["a.onnx"])", baseline);
  CHECK(outcome.status == 3);
  CHECK_CONTAINS(outcome.out, "b: it is in the baseline, but missing");
  CHECK(column("status") == json{{"a", "passed"}, {"b", "regressed"}});
  CHECK(batch_of(R"(["a.onnx"])", baseline + Words{"--allow-missing-jobs"}).status == 0);
}

TEST_CASE_METHOD(BatchFixture, "Summaries mark noise, and are written though the table cannot be", "[batch]") {
  CHECK(batch({".", "--summary=s.md", "--summary=s.xml"}, "exec >/dev/full").status == 1);
  CHECK(column("figures/unverified") == json{{"a", true}, {"b", true}});
  for (const char* name : {"s.md", "s.xml"}) CHECK_CONTAINS(content_of(folder / name), "1.00000 unverified");
  CHECK(batch({".", "--eval=calib"}).out.find("unverified") == std::string::npos);
}

TEST_CASE_METHOD(BatchFixture, "A key that does not reach a Slurm task fails the job", "[batch]") {
  // Stand-ins that run the one task here, after a line of the test's own.
  const auto run_task_after = [&](const std::string& line) {
    folder.write("bin/sbatch",
                 cat("#!/bin/sh\n", line, "\nfor script; do :; done\nSLURM_ARRAY_TASK_ID=0 sh $script\necho 1\n"));
    folder.write("bin/squeue", "#!/bin/sh\n");
    folder.write("jobs.json", R"(["a.onnx"])");
    return batch({"jobs.json", "--executor=slurm", "--no-cache"},
                 R"sh(chmod +x bin/*; PATH="$PWD/bin:$PATH"
                      export OMFORGE_SIGN_KEY="$(cat keys/sign.pem)" OMFORGE_ENCRYPT_KEY="$(cat keys/encrypt.key)")sh");
  };
  succeed({"keygen", "--output-dir", folder / "keys"});
  succeed({"keygen", "--output-dir", folder / "other"});
  const auto [mishap, message] = GENERATE(table<std::string, std::string>({
      {"unset OMFORGE_SIGN_KEY", "OMFORGE_SIGN_KEY did not reach the job"},
      {"unset OMFORGE_ENCRYPT_KEY", "OMFORGE_ENCRYPT_KEY did not reach the job"},
      {"OMFORGE_SIGN_KEY=$(cat other/sign.pem)", "came back without the protection"},
      {"OMFORGE_ENCRYPT_KEY=$(cat other/encrypt.key)", "came back without the protection"},
      {"", "1 passed"},
  }));
  const Outcome outcome = run_task_after(mishap);
  CHECK_CONTAINS(outcome.out, message);
  CHECK(outcome.status == (mishap.empty() ? 0 : 1));
  CHECK(std::filesystem::exists(folder / "a.omf") == mishap.empty());
}

TEST_CASE_METHOD(BatchFixture, "Names stay text in every summary", "[batch]") {
  const std::string name = "-<a href=\"x\">&'$(touch hit)%j|`\x01";
  folder.write(name + ".onnx", content_of(folder / "a.onnx"));
  folder.write("\xFF.onnx", "not a model");
  CHECK(batch({".", "--summary=s.xml", "--summary=s.md"}).status == 1);
  CHECK(column("status")[name] == "passed");
  CHECK(std::filesystem::exists(folder / (name + ".omf")));
  CHECK_FALSE(std::filesystem::exists(folder / "hit"));
  CHECK(spawn({"xmllint", "--xpath", "concat(//testsuite/@tests, //testsuite/@errors)", folder / "s.xml"}).out ==
        "41\n");
  CHECK_CONTAINS(spawn({"xmllint", "--xpath", "string(//testcase/@name)", folder / "s.xml"}).out,
                 name.substr(0, name.size() - 1));
  CHECK_CONTAINS(content_of(folder / "s.md"), "%j¦");
}

TEST_CASE_METHOD(BatchFixture, "A jobs file and a summary of version 1 still serve", "[batch]") {
  const Outcome outcome = batch({source_path("tests/data/v1/jobs.json"), "--output-dir=out", "--max-size-growth=0.1",
                                 "--baseline", source_path("tests/data/v1/summary.json")});
  CHECK(outcome.status == 0);
  CHECK(column("warnings").size() == 4);
  CHECK(outcome.err.find("not in the baseline") == std::string::npos);
}

}  // namespace
}  // namespace omf::test
