#include <nlohmann/json.hpp>
#include <set>

#include "format/file.h"
#include "helpers/catch.h"
#include "helpers/command.h"
#include "helpers/files.h"

namespace omf::test {
namespace {

/// The sample classifier, with a few of its pictures.
class CompressionFixture {
 protected:
  Words command(const Words& flags) const {
    return Words{"convert", source_path("samples/fashion/model.onnx"), "-o", output, "--report", folder / "r.json"} +
           flags;
  }
  nlohmann::json convert(const Words& flags) const {
    succeed(command(flags));
    return read_json(folder / "r.json");
  }
  std::string container() const { return std::string(read_file(output).view()); }

  static int64_t weight_bytes(const nlohmann::json& report) { return report["memory"]["weight_bytes"]; }
  static int64_t memory_bytes(const nlohmann::json& report) {
    return weight_bytes(report) + report["memory"]["arena_bytes"].get<int64_t>();
  }
  static std::set<std::string> weight_formats(const nlohmann::json& report) {
    std::set<std::string> formats;
    for (const auto& operation : report["operations"]) {
      if (operation.contains("weights")) formats.insert(operation["weights"].get<std::string>());
    }
    return formats;
  }

  TempFolder folder;
  std::string output = folder / "model.omf", parameters = folder / "parameters.json";
};

TEST_CASE_METHOD(CompressionFixture, "Packed weights take less memory, and limits choose their bits", "[cli]") {
  const nlohmann::json whole = convert({"--quant=none"});
  const nlohmann::json eight = convert({"--quant=weight-int8"});
  const nlohmann::json four = convert({"--quant=weight-int4"});
  CHECK(weight_bytes(eight) < weight_bytes(whole) / 2);
  CHECK(weight_bytes(four) < weight_bytes(eight));
  CHECK(four["quantization"] == "weight-int4");
  CHECK(weight_formats(four).contains("int4"));
  CHECK(four["accuracy"]["outputs"][0]["cosine_mean"] > 0.98);
  CHECK_CONTAINS(succeed({"export", output, "--format=onnx", "-o", folder / "model.onnx"}).err,
                 "packed weights are rounded once more");

  const nlohmann::json mixed = convert({"--quant=weight-int8", cat("--max-memory=", memory_bytes(eight) - 1)});
  CHECK(weight_bytes(mixed) > weight_bytes(four));
  const int64_t file_bytes = eight["size"]["container_bytes"];
  CHECK(weight_formats(convert({"--quant=weight-int8", cat("--max-size=", file_bytes - 1)})).contains("int4"));
}

TEST_CASE_METHOD(CompressionFixture, "The summary says when the budget for float ended the search", "[cli]") {
  const Words flags{"--quant=int8", "--max-float-share=0", "--min-cosine=0.9999999"};
  CHECK_CONTAINS(omforge(command(flags)).out, "a higher --max-float-share would be more accurate");
  CHECK(read_json(folder / "r.json")["calibration"]["budget_ended_search"] == true);
}

TEST_CASE_METHOD(CompressionFixture, "An INT8 model packs a few layers to meet --max-memory", "[cli]") {
  const Words int8{"--quant=int8", "--calib-method=minmax"};
  const int64_t unlimited = memory_bytes(convert(int8));
  const nlohmann::json limited = convert(int8 + Words{cat("--max-memory=", unlimited - 1)});
  CHECK(weight_formats(limited).contains("int4"));
  CHECK(limited["compute"]["int8_share"] > 0.5);
}

TEST_CASE_METHOD(CompressionFixture, "A parameter file gives the pruned and packed container again", "[cli]") {
  const Words scheme =
      GENERATE(Words{"--quant=none"}, Words{"--quant=weight-int4"}, Words{"--quant=int8", "--calib-method=minmax"});
  const nlohmann::json report = convert(scheme + Words{"--prune=0.1", "--save-quant-params", parameters});
  const double before = report["pruning"]["multiply_accumulates_before"];
  const double after = report["compute"]["multiply_accumulates"];
  CHECK(after <= 0.9 * before);
  CHECK(report["pruning"]["share"] == Approx(1 - after / before));
  // Against the whole model, so the loss shows.
  CHECK(report["accuracy"]["outputs"][0]["cosine_mean"] < 0.99999);
  CHECK(report["task"]["agreement"] > 0.85);
  const std::string first = container();
  convert(scheme + Words{"--quant-params", parameters});
  CHECK((container() == first));
}

TEST_CASE_METHOD(CompressionFixture, "--prune=auto goes as far as the gates allow", "[cli]") {
  CHECK_CONTAINS(omforge(command({"--prune=auto"})).err, "needs --min-cosine");
  CHECK_CONTAINS(omforge(command({"--prune=0.99"})).err, "at most");
  const nlohmann::json report = convert({"--quant=none", "--prune=auto", "--min-agreement=0.9"});
  CHECK(report["pruning"]["share"] > 0.05);
  CHECK(report["accuracy"]["used_in_search"] == true);
}

}  // namespace
}  // namespace omf::test
