// The JSON report, and the HTML page that draws it. docs/report.md lists the keys; they may be added to, never changed.

#include <nlohmann/json.hpp>

#include "converter/report/report.h"

namespace omf {
namespace {

using Json = nlohmann::ordered_json;
constexpr int kSchemaVersion = 1;

constexpr std::string_view kPage =
#include "page.html.inc"
    ;

const char* name_of(Device device) { return device == Device::kNpu ? "npu" : "cpu"; }

Json describe(const OutputReport& output) {
  const OutputAccuracy& found = output.accuracy;
  Json entry{{"name", output.name},
             {"cosine_mean", found.cosine_mean()},
             {"cosine_min", found.cosine_min()},
             {"sqnr_db", found.sqnr_db()},
             {"largest_error", found.largest_error()}};
  if (found.top1_agreement()) entry["top1_agreement"] = *found.top1_agreement();
  if (const auto hits = found.hits()) {
    entry["top1"] = {{"before", hits->first.top1}, {"after", hits->second.top1}};
    entry["top5"] = {{"before", hits->first.top5}, {"after", hits->second.top5}};
  }
  for (const auto& [name, cosine] : found.worst())
    entry["worst_samples"].push_back({{"name", name}, {"cosine", cosine}});
  return entry;
}

Json describe(const OperationReport& operation) {
  Json entry{{"name", operation.name},
             {"op", operation.op},
             {"device", name_of(operation.device)},
             {"precision", operation.precision},
             {"multiply_accumulates", operation.multiply_accumulates}};
  if (!operation.weights.empty()) entry["weights"] = operation.weights;
  if (!operation.cpu_reason.empty()) entry["cpu_reason"] = operation.cpu_reason;
  if (!operation.float_reason.empty()) entry["float_reason"] = operation.float_reason;
  if (!operation.error) return entry;
  const LayerError& error = *operation.error;
  entry["own_sqnr_db"] = error.own_db;
  entry["accumulated_sqnr_db"] = error.accumulated_db;
  if (!error.input) return entry;
  entry["input"] = {{"range", {error.input->range.low, error.input->range.high}},
                    {"observed", {error.input->observed.low, error.input->observed.high}},
                    {"rule", error.input->rule},
                    {"clipped_share", error.clipped_share},
                    {"histogram", error.histogram.counts}};
  return entry;
}

Json describe(const Partition& partition) {
  return {{"device", name_of(partition.device)}, {"first", partition.first}, {"count", partition.count}};
}
Json describe(const RecipeStep& step) {
  return {{"step", step.name}, {"cosine", step.cosine}, {"float_share", step.float_share}, {"kept", step.kept}};
}
Json describe(const GateResult& gate) {
  return {{"flag", gate.flag}, {"passed", gate.passed}, {"verdict", gate.verdict}};
}

template <class Item>
Json list(const std::vector<Item>& items) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(describe(item));
  return array;
}

std::string text_of(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string to_json(const Report& report) {
  Json root{
      {"schema_version", kSchemaVersion},
      {"omforge_version", OMFORGE_VERSION},
      {"model", report.model},
      {"container", report.container},
      {"soc", report.soc},
      {"quantization", report.quantization},
      {"signed", report.file.is_signed},
      {"encrypted", report.file.is_encrypted},
      {"passed", report.passed()},
      {"gates", list(report.gates)},
      {"warnings", report.warnings},
      {"accuracy",
       {{"reference", report.reference},
        {"sample_source", report.sample_source},
        {"samples", report.samples},
        {"npu_simulated", report.npu_partitions() > 0},
        {"outputs", list(report.outputs)}}},
      {"size", {{"model_bytes", report.model_bytes}, {"container_bytes", report.file.file_bytes}}},
      {"memory",
       {{"weight_bytes", report.weight_memory},
        {"arena_bytes", report.arena_bytes},
        {"peak_live_bytes", report.peak_live_bytes}}},
      {"compute",
       {{"multiply_accumulates", report.multiply_accumulates},
        {"int8_share", report.int8_share},
        {"npu_share", report.npu_share}}},
      {"calibration",
       {{"method", report.calibration_method},
        {"samples", report.calibration_samples},
        {"recipe", list(report.recipe)}}},
      {"partitions", list(report.partitions)},
      {"traced_samples", report.traced_samples},
      {"operations", list(report.operations)},
  };
  if (report.estimate)
    root["estimate"] = {{"partitioned_us", report.estimate->partitioned_us},
                        {"cpu_only_us", report.estimate->cpu_only_us}};
  return text_of(root, 2) + "\n";
}

std::string with_container_path(std::string_view json, const std::string& path) {
  Json root = Json::parse(json);
  root["container"] = path;
  return text_of(root, 2) + "\n";
}

std::string as_valid_utf8(const std::string& text) { return Json::parse(text_of(text, -1)); }

std::string to_html(const Report& report) { return html_of(to_json(report)); }

std::string html_of(std::string_view json) {
  constexpr std::string_view kSlot = "{{report}}";
  std::string data;
  // Escaped, no name can close the script element that holds the data.
  for (const char letter : text_of(Json::parse(json), -1)) letter == '<' ? data += "\\u003c" : data += letter;
  const size_t slot = kPage.find(kSlot);
  return cat(kPage.substr(0, slot), data, kPage.substr(slot + kSlot.size()));
}

}  // namespace omf
