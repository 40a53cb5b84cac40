#include <nlohmann/json.hpp>

#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"
#include "helpers/onnx_text.h"

namespace omf::test {
namespace {

const std::string kHostile = "</script><img src=x onerror=\"document.title='broken'\">|`[link](x)\n\x1B[2J\xFF";

/// Reports on the sample, with one layer renamed.
struct Reports : TempFolder {
  explicit Reports(const Words& flags = {}) {
    onnx::ModelProto model;
    REQUIRE(model.ParseFromString(content_of(source_path("samples/fashion/model.onnx"))));
    model.mutable_graph()->mutable_node(0)->set_name(kHostile);
    summary = succeed(Words{"convert", write("model.onnx", model.SerializeAsString()), "--config",
                            source_path("samples/fashion/model.omforge.json"), "--soc=npu310", "--quant=int8",
                            "--min-cosine=0.99", "--cpu-nodes=*script*", "--report", *this / "r.json", "--report",
                            *this / "r.md", "--report", *this / "r.html"} +
                      flags)
                  .out;
  }

  std::string summary;
};

TEST_CASE("Names stay text in every report", "[cli]") {
  const Reports reports;
  CHECK_CONTAINS(reports.summary, "onerror");
  CHECK(reports.summary.find('\x1B') == std::string::npos);
  CHECK_CONTAINS(read_json(reports / "r.json")["operations"].dump(), "</script><img");
  CHECK(content_of(reports / "r.html").find("<img") == std::string::npos);
  const std::string markdown = content_of(reports / "r.md");
  CHECK_CONTAINS(markdown, "- `‹/script›‹img src=x onerror=\"document.title='broken'\"›¦'[link](x) ?[2J");
  CHECK(markdown.starts_with("### Passed: `model.onnx`"));
}

TEST_CASE("Reports lead with the task, and hold pictures only on request", "[cli]") {
  const bool asked = GENERATE(false, true);
  const Reports reports(asked ? Words{"--thumbnails"} : Words{});
  CHECK(reports.summary.find("Agreement") < reports.summary.find("Target"));
  const std::string markdown = content_of(reports / "r.md");
  CHECK(markdown.find("Agreement") < markdown.find("cosine"));
  CHECK((content_of(reports / "r.html").find(";base64,") != std::string::npos) == asked);
  CHECK(content_of(reports / "r.json").find(";base64,") == std::string::npos);
}

TEST_CASE("The HTML report draws and sorts in a browser", "[browser][.]") {
  const char* browser = std::getenv("CHROMIUM");
  REQUIRE(browser != nullptr);
  const Reports reports({"--thumbnails"});
  const std::string probe = content_of(source_path("tests/converter/report_probe.js"));
  const std::string page =
      reports.write("probed.html", cat(content_of(reports / "r.html"), "<script>", probe, "</script>"));
  const Outcome shown =
      spawn({browser, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
             "--user-data-dir=" + reports / "profile", "--dump-dom", "file://" + page});
  INFO(shown.out.substr(0, 300) << shown.err);
  const size_t start = shown.out.find("{\"first\"");
  REQUIRE(start != std::string::npos);
  const auto seen = nlohmann::json::parse(shown.out.substr(start, shown.out.rfind('}') + 1 - start));

  const nlohmann::json operations = read_json(reports / "r.json")["operations"];
  const auto layers =
      std::count_if(operations.begin(), operations.end(), [](const auto& entry) { return entry.contains("weights"); });
  CHECK(seen["first"].get<std::string>().starts_with("Passed: model.onnx"));
  CHECK_CONTAINS(seen["task"], "agreement: the same top class");
  CHECK(seen["drawn"] == 2 * read_json(reports / "r.json")["task"]["worst_samples"].size());
  CHECK(seen["images"] == seen["drawn"]);
  CHECK_CONTAINS(seen["names"], "onerror");
  CHECK(seen["bars"] == layers);
  CHECK(seen["histograms"] == layers);
  CHECK(seen["map"] == operations.size());
  CHECK(std::ranges::is_sorted(seen["ascending"].get<std::vector<double>>()));
  CHECK(std::ranges::is_sorted(seen["descending"].get<std::vector<double>>(), std::greater()));
}

}  // namespace
}  // namespace omf::test
