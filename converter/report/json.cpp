// The JSON report, and the HTML page that draws it. docs/report.md lists the keys; they may be added to, never changed.

#include "converter/report/json_text.h"
#include "converter/report/phrases.h"

namespace omf {
namespace {

using Json = nlohmann::ordered_json;
constexpr int kSchemaVersion = 1;

constexpr std::string_view kPage =
#include "page.html.inc"
    ;

Json json_of(const OutputReport& output) {
  const OutputAccuracy& found = output.accuracy;
  Json entry{{"name", output.name},
             {"cosine_mean", found.cosine_mean()},
             {"cosine_min", found.cosine_min()},
             {"fidelity", output.fidelity.value},
             {"sqnr_db", found.sqnr_db()},
             {"largest_error", found.largest_error()}};
  if (found.top1_agreement()) entry["top1_agreement"] = *found.top1_agreement();
  if (const auto hits = found.hits()) {
    entry["top1"] = {{"before", hits->first.top1}, {"after", hits->second.top1}};
    entry["top5"] = {{"before", hits->first.top5}, {"after", hits->second.top5}};
  }
  for (const auto& [name, cosine] : found.worst())
    entry["worst_samples"].push_back({{"name", name}, {"cosine", cosine}});
  if (const ErrorCurve& curve = output.over_time; !curve.rms.empty()) {
    entry["over_time"] = {
        {"steps_per_point", curve.steps_per_point}, {"rms_error", curve.rms}, {"largest_error", curve.largest}};
  }
  return entry;
}

void add_figure(Json& entry, const std::string& key, const Figure& figure) {
  entry[key] = figure.value;
  if (figure.interval) entry[key + "_interval"] = {figure.interval->low, figure.interval->high};
}

Json json_of(const LabelledMetric& metric) {
  Json entry{{"name", metric.name}};
  add_figure(entry, "before", metric.before);
  add_figure(entry, "after", metric.after);
  add_figure(entry, "change", metric.change);
  return entry;
}

Json json_of(const TaskResult& task) {
  Json entry{{"kind", name_of(task.kind)}};
  add_figure(entry, "agreement", task.agreement);
  entry["agreement_means"] = agreement_meaning(task.kind);
  entry["output"] = task.output;
  entry["nothing_found"] = task.nothing_found;
  for (const TaskResult::WorstSample& sample : task.worst)
    entry["worst_samples"].push_back({{"name", sample.name}, {"agreement", sample.agreement}});
  if (task.metrics.empty()) return entry;
  entry["labelled_samples"] = task.labelled_samples;
  entry["metric"] = json_of(task.metrics.front());
  for (const LabelledMetric& metric : task.metrics) entry["metrics"].push_back(json_of(metric));
  return entry;
}

Json json_of(const Thumbnail& thumbnail) {
  const auto side = [](const Thumbnail::Side& answer) { return Json{{"text", answer.text}, {"svg", answer.svg}}; };
  return {{"sample", thumbnail.sample},
          {"agreement", thumbnail.agreement},
          {"reference", side(thumbnail.reference)},
          {"container", side(thumbnail.container)}};
}

Json json_of(const PruningReport& pruning) {
  return {{"share", pruning.share},
          {"multiply_accumulates_before", pruning.multiply_accumulates_before},
          {"channels_removed", pruning.channels_removed}};
}

Json json_of(const OperationReport& operation) {
  Json entry{{"name", operation.name},
             {"op", operation.op},
             {"device", name_of(operation.device)},
             {"precision", precision_name(operation.precision)},
             {"multiply_accumulates", operation.multiply_accumulates}};
  if (operation.weights) entry["weights"] = *operation.weights;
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

Json json_of(const Partition& partition) {
  return {{"device", name_of(partition.device)}, {"first", partition.first}, {"count", partition.count}};
}
Json json_of(const RecipeStep& step) {
  return {{"step", step.name}, {"cosine", step.cosine}, {"float_share", step.float_share}, {"kept", step.kept}};
}
Json json_of(const FloatShares& shares) {
  return {{"chosen", shares.chosen},
          {"guarded", shares.guarded},
          {"ruled_out", shares.ruled_out},
          {"no_int8_form", shares.no_int8_form}};
}
Json json_of(const GateResult& gate) {
  return {{"flag", gate.flag}, {"passed", gate.passed}, {"verdict", gate.verdict}};
}

template <class Item>
Json json_list(const std::vector<Item>& items) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(json_of(item));
  return array;
}

Json task_json(const Report& report) {
  Json entry = json_of(report.accuracy.task);
  entry["guessed"] = report.accuracy.task_was_guessed;
  entry["unverified"] = report.accuracy.is_unverified();
  if (!report.facts.postprocess.empty()) entry["postprocess"] = report.facts.postprocess;
  return entry;
}

Json shapes_json(const Report& report) {
  Json shapes = Json::array();
  for (size_t index = 0; index < report.facts.shapes.size(); ++index) {
    const ShapeFacts& facts = report.facts.shapes[index];
    const ShapeAccuracy& measured = report.accuracy.shapes[index];
    Json entry{{"shape", facts.name},
               {"int8_share", facts.int8_share},
               {"npu_share", facts.npu_share},
               {"samples", measured.samples}};
    if (!report.backends.empty()) entry["backend_share"] = report.backends[index].share;
    if (measured.samples > 0) {
      entry["task"] = json_of(measured.task);
      entry["outputs"] = json_list(measured.outputs);
    }
    shapes.push_back(std::move(entry));
  }
  return shapes;
}

Json compute_json(const Report& report) {
  const ShapeFacts& shape = report.facts.first_shape();
  Json compute{{"multiply_accumulates", shape.multiply_accumulates},
               {"int8_share", shape.int8_share},
               {"npu_share", shape.npu_share}};
  if (!report.backends.empty()) {
    compute["backend"] = report.backends.front().name;
    compute["backend_share"] = report.backends.front().share;
  }
  return compute;
}

const char* name_of(OutputSource source) {
  switch (source) {
    case OutputSource::kContainer:
      return "container";
    case OutputSource::kExportedFile:
      return "exported file";
    case OutputSource::kDevice:
      return "device";
  }
  internal_error("unknown source of outputs");
}

Json json_of(const Report& report) {
  const ShapeFacts& shape = report.facts.first_shape();
  Json root{
      {"schema_version", kSchemaVersion},
      {"omforge_version", OMFORGE_VERSION},
      {"model", report.source.file_name},
      {"container", report.container},
      {"soc", report.facts.soc},
      {"quantization", report.facts.quantization},
      {"signed", report.file.is_signed},
      {"encrypted", report.file.is_encrypted},
      {"passed", report.passed()},
      {"gates", json_list(report.gates)},
      {"warnings", report.warnings},
      {"task", task_json(report)},
      {"accuracy",
       {{"reference", report.accuracy.reference},
        {"sample_source", name_of(report.accuracy.origin)},
        {"samples", report.accuracy.samples},
        {"sequences", report.accuracy.sequences},
        {"unverified", report.accuracy.is_unverified()},
        {"used_in_search", report.accuracy.used_in_search},
        {"npu_simulated", report.npu_was_simulated()},
        {"outputs_from", name_of(report.accuracy.source)},
        {"outputs", json_list(report.accuracy.outputs)}}},
      {"size", {{"model_bytes", report.source.bytes}, {"container_bytes", report.file.file_bytes}}},
      {"memory",
       {{"weight_bytes", report.facts.weight_bytes},
        {"arena_bytes", report.facts.arena_bytes},
        {"state_bytes", report.facts.state_bytes},
        {"peak_live_bytes", report.facts.peak_live_bytes}}},
      {"compute", compute_json(report)},
      {"calibration",
       {{"method", report.calibration.method},
        {"samples", report.calibration.samples},
        {"held_back_samples", report.calibration.held_back_samples},
        {"recipe", json_list(report.calibration.recipe)},
        {"float_shares", json_of(report.calibration.float_shares)},
        {"budget_ended_search", report.calibration.budget_ended_search}}},
      {"pruning", report.pruning ? json_of(*report.pruning) : Json()},
      {"partitions", json_list(shape.partitions)},
      {"traced_samples", report.traced_samples},
      {"operations", json_list(shape.operations)},
  };
  if (report.accuracy.seconds_per_step) root["accuracy"]["seconds_per_step"] = *report.accuracy.seconds_per_step;
  if (const auto& device = report.device) {
    root["device"] = {{"url", device->url},
                      {"cpu", device->cpu},
                      {"simd", device->simd},
                      {"threads", device->threads},
                      {"load_ms", device->load_ms},
                      {"latency_ms", {{"p50", device->latency.p50}, {"p95", device->latency.p95}}},
                      {"peak_memory_bytes", device->peak_memory_bytes},
                      {"summary", describe_device(*device)}};
  }
  if (report.estimate)
    root["estimate"] = {{"partitioned_us", report.estimate->partitioned_us},
                        {"cpu_only_us", report.estimate->cpu_only_us}};
  if (report.facts.shapes.size() > 1) root["shapes"] = shapes_json(report);
  return root;
}

}  // namespace

std::string to_json(const Report& report) { return indented_json(json_of(report)); }

std::string to_page_data(const Report& report) {
  Json root = json_of(report);
  root["thumbnails"] = json_list(report.accuracy.thumbnails);
  return compact_json(root);
}

std::string with_container_path(std::string_view json, const std::string& path) {
  Json root = Json::parse(json);
  root["container"] = path;
  return indented_json(root);
}

std::string as_valid_utf8(const std::string& text) { return Json::parse(compact_json(text)); }

std::string to_html(const Report& report) { return html_of(to_page_data(report)); }

std::string html_of(std::string_view page_data) {
  constexpr std::string_view kSlot = "{{report}}";
  std::string data;
  // Escaped, no name can close the script element that holds the data.
  for (const char letter : compact_json(Json::parse(page_data))) {
    if (letter == '<') {
      data += "\\u003c";
    } else {
      data += letter;
    }
  }
  const size_t slot = kPage.find(kSlot);
  return cat(kPage.substr(0, slot), data, kPage.substr(slot + kSlot.size()));
}

}  // namespace omf
