#include "converter/benchmark.h"

#include <fmt/format.h>

#include <chrono>
#include <fstream>
#include <nlohmann/json.hpp>

#include "converter/evaluate.h"
#include "format/file.h"
#include "runtime-lite/session.h"

namespace omf {
namespace {

using Json = nlohmann::ordered_json;

double now_ms() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// The value of a "key: value" line of a file under /proc, or nothing.
std::string proc_field(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return line.substr(std::min(line.size(), line.find_first_not_of(": \t", key.size())));
  }
  return "";
}

/// Per run, the time at which it starts and at which each operation ends.
using Timeline = std::vector<std::vector<double>>;

Timeline record(Session& session, const std::vector<Tensor>& inputs, int runs) {
  Timeline timeline(runs, std::vector<double>(session.program().operations.size() + 1));
  for (std::vector<double>& stamps : timeline) {
    session.set_inputs(inputs);
    stamps[0] = now_ms();
    session.run([&](size_t operation) { stamps[operation + 1] = now_ms(); });
  }
  return timeline;
}

std::vector<Benchmark::Operation> per_operation(const Program& program, const Timeline& timeline) {
  std::vector<Benchmark::Operation> operations;
  for (const Operation& operation : program.operations) {
    std::vector<double> times;
    for (const std::vector<double>& stamps : timeline)
      times.push_back(stamps[operations.size() + 1] - stamps[operations.size()]);
    const Operands in = program.operands(operation);
    const bool depthwise = as_layer(operation.op) != nullptr && layer_geometry(operation.op, in).depthwise();
    operations.push_back(
        {operation.name, cat(name_of(operation.op), depthwise ? " depthwise" : "", in[0].is_quantized() ? " int8" : ""),
         multiply_accumulates(operation.op, in), Timing::of(times)});
  }
  return operations;
}

std::string to_trace(const Program& program, const Timeline& timeline) {
  Json events = Json::array();
  const auto add = [&](const std::string& name, const char* category, double begin, double end) {
    const auto nanoseconds = [&](double ms) { return std::round((ms - timeline[0][0]) * 1e6); };
    events.push_back({{"name", name},
                      {"cat", category},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", nanoseconds(begin) / 1e3},
                      {"dur", (nanoseconds(end) - nanoseconds(begin)) / 1e3}});
  };
  for (const std::vector<double>& stamps : timeline) {
    add("run", "run", stamps.front(), stamps.back());
    for (size_t index = 0; index < program.operations.size(); ++index) {
      add(program.operations[index].name, name_of(program.operations[index].op), stamps[index], stamps[index + 1]);
    }
  }
  return dump({{"traceEvents", events}, {"displayTimeUnit", "ms"}}, -1);
}

Json describe(const Timing& time) {
  return {{"p50", time.p50}, {"p95", time.p95}, {"mean", time.mean}, {"deviation", time.deviation}};
}

}  // namespace

Timing Timing::of(std::vector<double> times) {
  std::ranges::sort(times);
  const auto count = static_cast<double>(times.size());
  const auto percentile = [&](double share) { return times[static_cast<size_t>(std::ceil(share * count)) - 1]; };
  Timing timing{0, 0, percentile(0.5), percentile(0.95)};
  for (const double time : times) timing.mean += time / count;
  for (const double time : times) timing.deviation += (time - timing.mean) * (time - timing.mean) / count;
  timing.deviation = std::sqrt(timing.deviation);
  return timing;
}

Benchmark benchmark(const BenchOptions& options) {
  constexpr int kWarmUpRuns = 3;
  if (!options.trace.empty()) check_writable(options.trace);
  Benchmark result{proc_field("/proc/cpuinfo", "model name"), simd::preferred().name, options.threads, options.runs};
  const double start = now_ms();
  const Executable executable(std::move(open_container(options.container, options.keys).programs.front()));
  Session session(executable, options.threads);
  result.load_ms = now_ms() - start;

  const Program& program = executable.program();
  const std::vector<Tensor> inputs =
      encode_inputs(program, SampleSet::synthetic(Signature::of(program, program.inputs), 1).load(0));
  const auto timed_run = [&] {
    session.set_inputs(inputs);
    const double begin = now_ms();
    session.run();
    return now_ms() - begin;
  };
  result.first_run_ms = timed_run();
  for (int run = 1; run < kWarmUpRuns; ++run) timed_run();
  std::vector<double> times(options.runs);
  std::ranges::generate(times, timed_run);
  result.latency = Timing::of(times);
  result.peak_memory_bytes = 1024 * std::strtoll(proc_field("/proc/self/status", "VmHWM").c_str(), nullptr, 10);
  result.arena_bytes = program.arena_bytes;
  result.npu_simulated = std::ranges::count(program.partitions, Device::kNpu, &Partition::device) > 0;

  if (!options.profile && options.trace.empty()) return result;
  const Timeline timeline = record(session, inputs, options.runs);
  if (options.profile) result.operations = per_operation(program, timeline);
  if (!options.trace.empty()) write_file(options.trace, to_trace(program, timeline));
  return result;
}

std::string Benchmark::to_text() const {
  std::string text = fmt::format(
      "{} with {}, {} thread{}\n  Load         {:.2f} ms\n  First run    {:.2f} ms\n  Latency      p50 {:.3f} ms, p95 "
      "{:.3f} ms over {} runs\n"
      "  Peak memory  {} for the process, {} of it arena\n",
      cpu.empty() ? "This CPU" : cpu, simd, threads, threads == 1 ? "" : "s", load_ms, first_run_ms, latency.p50,
      latency.p95, runs, readable_bytes(peak_memory_bytes), readable_bytes(arena_bytes));
  if (npu_simulated) text += "  NPU partitions were simulated on this CPU: these times say nothing about an NPU.\n";
  if (!operations.empty()) text += "\n   mean ms  deviation    p95 ms   GMAC/s  operator                name\n";
  for (const auto& [name, op, macs, time] : operations) {
    text += fmt::format("  {:8.4f}   {:8.4f}  {:8.4f}  {:>7}  {:<22}  {}\n", time.mean, time.deviation, time.p95,
                        macs > 0 ? fmt::format("{:.1f}", static_cast<double>(macs) / time.p50 / 1e6) : "", op, name);
  }
  return printable(text);
}

std::string Benchmark::to_json() const {
  Json root{{"cpu", cpu},
            {"simd", simd},
            {"threads", threads},
            {"runs", runs},
            {"npu_simulated", npu_simulated},
            {"load_ms", load_ms},
            {"first_run_ms", first_run_ms},
            {"latency_ms", describe(latency)},
            {"peak_memory_bytes", peak_memory_bytes},
            {"arena_bytes", arena_bytes}};
  for (const auto& [name, op, macs, time] : operations) {
    root["operations"].push_back(
        {{"name", name}, {"op", op}, {"multiply_accumulates", macs}, {"time_ms", describe(time)}});
  }
  return dump(root, 2);
}

}  // namespace omf
