#include "converter/report/benchmark_json.h"

#include "converter/report/json_text.h"

namespace omf {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const Timing& time) {
  return {{"p50", time.p50}, {"p95", time.p95}, {"mean", time.mean}, {"deviation", time.deviation}};
}

}  // namespace

std::string to_json(const Benchmark& result) {
  Json root{{"cpu", result.cpu},
            {"simd", result.simd},
            {"threads", result.threads},
            {"runs", result.runs},
            {"npu_simulated", result.backend.simulates_npu},
            {"backend", result.backend.name},
            {"backend_share", result.backend.share},
            {"fp16_imitated", result.fp16_imitated},
            {"load_ms", result.load_ms},
            {"first_run_ms", result.first_run_ms},
            {"latency_ms", json_of(result.latency)},
            {"peak_memory_bytes", result.peak_memory_bytes},
            {"arena_bytes", result.arena_bytes}};
  if (result.round_trip) root["round_trip_ms"] = json_of(*result.round_trip);
  if (!result.lengths.empty()) root["lengths"] = result.lengths;
  if (const auto& sound = result.sound) {
    root["sound"] = {
        {"step_ms", sound->step_ms}, {"prepare_ms", sound->prepare_ms}, {"real_time_factor", sound->real_time_factor}};
  }
  for (const Benchmark::Operation& operation : result.operations) {
    root["operations"].push_back({{"name", operation.name},
                                  {"op", operation.op},
                                  {"multiply_accumulates", operation.multiply_accumulates},
                                  {"time_ms", json_of(operation.time)}});
  }
  return indented_json(root);
}

std::string to_trace(const Program& program, const Timeline& timeline) {
  // Times are rounded before they are subtracted, so that one event ends exactly where the next begins.
  const auto nanoseconds = [&](double ms) { return std::round((ms - timeline[0][0]) * 1e6); };
  Json events = Json::array();
  const auto add_event = [&](const std::string& name, const char* category, double begin, double end) {
    events.push_back({{"name", name},
                      {"cat", category},
                      {"ph", "X"},  // A complete event, with its start and duration in microseconds.
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", nanoseconds(begin) / 1e3},
                      {"dur", (nanoseconds(end) - nanoseconds(begin)) / 1e3}});
  };
  for (const std::vector<double>& stamps : timeline) {
    add_event("run", "run", stamps.front(), stamps.back());
    for (size_t index = 0; index < program.operations.size(); ++index) {
      const Operation& operation = program.operations[index];
      add_event(operation.name, name_of(operation.op), stamps[index], stamps[index + 1]);
    }
  }
  return compact_json({{"traceEvents", events}, {"displayTimeUnit", "ms"}}) + "\n";
}

}  // namespace omf
