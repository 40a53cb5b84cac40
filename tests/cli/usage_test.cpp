#include <sstream>
#include <thread>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "format/error.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"

namespace omf::test {
namespace {

TEST_CASE("Every command has an example, and every flag is in the manual", "[cli]") {
  const std::string command = GENERATE("convert", "run", "bench", "inspect", "compare", "keygen", "verify", "operators",
                                       "seal", "slot", "derive-key", "export", "socs", "batch");
  const std::string help = succeed({command, "--help"}).out;
  CHECK_CONTAINS(help, "Example:\n  omforge " + command);
  const std::string manual = content_of(source_path("docs/batch.md")) + content_of(source_path("docs/command-line.md"));
  for (size_t at = 0; (at = help.find("--", at + 1)) != std::string::npos;) {
    const std::string flag = help.substr(at, help.find_first_not_of("-abcdefghijklmnopqrstuvwxyz", at) - at);
    INFO(flag);
    CHECK(manual.find(flag) != std::string::npos);
  }
}

TEST_CASE("Bash completes commands, flags and values", "[cli]") {
  const auto [words, expected] = GENERATE(table<Words, std::string>({
      {Words{"conv"}, "convert converter_lite"},
      {Words{"batch", "models", "--sh"}, "--shard"},
      {Words{"convert", "--soc", "=", "npu3"}, "npu310 npu310p"},
      {Words{"slot", "ro"}, "rollback"},
      {Words{"convert", "--calib", "ph"}, ""},
  }));
  const std::string script = succeed({"completion"}).out +
                             R"(COMP_WORDS=(omforge "$@"); COMP_CWORD=$#; _omforge; printf %s "${COMPREPLY[*]}")";
  CHECK(spawn(Words{"bash", "-c", script, "bash"} + words).out == expected);
}

TEST_CASE("Bad usage exits 2, with the nearest right word", "[cli]") {
  const auto [arguments, advice] = GENERATE(table<Words, std::string>({
      {Words{}, "name a command"},
      {{"covnert"}, "did you mean 'convert'"},
      {{"convert", "m.onnx", "--qaunt=int8"}, "did you mean '--quant'"},
      {{"convert", "m.onnx", "--quant=int9"}, "did you mean 'int8'"},
      {{"convert", "m.onnx", "--soc=npu301"}, "did you mean 'npu310'"},
      {{"convert", "m.onnx", "--report=r.pdf"}, ".json, .html or .md"},
      {{"convert", "m.onnx", "--max-size=big"}, "like 7MB"},
      {{"convert", "m.onnx", "--min-cosine=99"}, "at most 1"},
      {{"convert", "m.onnx", "--resize=letterbox:256"}, "letterbox:114"},
      {{"convert", "m.onnx", "--resize=leterbox"}, "did you mean 'letterbox'"},
      {{"convert", "m.onnx", "--sign-key", ""}, "empty"},
  }));
  const Outcome outcome = omforge(arguments);
  CHECK(outcome.status == 2);
  CHECK_CONTAINS(outcome.err, advice);
}

TEST_CASE("A config beside the model is announced, and flags win over it", "[cli]") {
  const TempFolder folder;
  const std::string model = folder.write("m.onnx", content_of(source_path("tests/data/v1/model.onnx")));
  folder.write("m.omforge.json",
               "\xEF\xBB\xBF{\r\n\"soc\": \"npu310\",\r\n\r\n\t\"quant\": \"fp16\", \"report\": [\"r.md\"]}\r\n");
  const Outcome outcome = succeed({"convert", model, "--quant=weight-int8"});
  CHECK_CONTAINS(outcome.err, "using " + folder / "m.omforge.json");
  CHECK_CONTAINS(outcome.out, "npu310, weight-int8");
  CHECK(folder.list() == Words{"m.omf", "m.omforge.json", "m.onnx", "r.md"});

  const auto error_with = [&](const std::string& text) {
    return omforge({"convert", model, "--config", folder.write("c.json", text)}).err;
  };
  CHECK_CONTAINS(error_with(R"({"calib_metod": "kl"})"), "did you mean 'calib-method'");
  CHECK_CONTAINS(error_with(R"({"soc": "cpu", "soc": "npu310"})"), "given twice");
  CHECK_CONTAINS(error_with(R"({"soc": )"), "c.json is not valid JSON");
  CHECK(omforge({"convert", model, "-o", model}).status == 1);
  CHECK_CONTAINS(omforge({"convert", model, "-o", model}).err, "would be both the model");
}

TEST_CASE("A broken invariant is told apart from a refusal", "[cli]") {
  CHECK_CONTAINS(explain(InternalError("a value has two definitions")), "The fault is omforge's");
  CHECK(explain(Error(ErrorKind::kBadInput, "m.onnx is empty")) == "m.onnx is empty");
}

TEST_CASE("Progress shows on a terminal and not in a log", "[cli]") {
  const bool interactive = GENERATE(false, true);
  std::ostringstream text;
  Terminal terminal({text, text, interactive});
  std::this_thread::sleep_for(std::chrono::milliseconds(120));
  terminal.progress("calibrating", 1, 4);
  CHECK((text.str().find("calibrating 1/4") != std::string::npos) == interactive);
}

TEST_CASE("The time left follows from the pace so far", "[cli]") {
  using std::chrono::seconds;
  CHECK(time_left(seconds(4), 10, 30) == ", 12 s left");
  CHECK(time_left(seconds(60), 1, 5) == ", 5 min left");
  CHECK(time_left(seconds(0), 10, 30).empty());
  CHECK(time_left(seconds(4), 0, 30).empty());
}

}  // namespace
}  // namespace omf::test
