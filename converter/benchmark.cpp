#include "converter/benchmark.h"

#include <chrono>
#include <fstream>

#include "calibration/samples/samples.h"
#include "converter/options.h"
#include "converter/report/benchmark_json.h"
#include "format/container.h"
#include "format/file.h"
#include "runtime-lite/half_arithmetic.h"
#include "runtime-lite/session.h"
#include "runtime-lite/sound/stream.h"
#include "support/file_guard.h"

namespace omf {
namespace {

double now_ms() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// The value of a "key: value" line of a file under /proc, or nothing.
std::string proc_field(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return line.substr(std::min(line.size(), line.find_first_not_of(": \t", key.size())));
  }
  return "";
}

int64_t peak_resident_bytes() {
  constexpr int64_t kBytesPerKiB = 1024;
  return kBytesPerKiB * std::strtoll(proc_field("/proc/self/status", "VmHWM").c_str(), nullptr, 10);
}

/// Noise of the chosen lengths. A cache is brought to its length by running the steps that lead up to it.
std::vector<Tensor> inputs_at(const Lengths& lengths, Session& session) {
  session.set_lengths(lengths);
  const Program& program = session.program();
  std::vector<Tensor> inputs =
      encode_inputs(program, SampleSet::synthetic(Signature::of(program, program.inputs), 1).load(0));
  const auto is_short = [&] { return !std::ranges::equal(session.lengths(), lengths, std::greater_equal()); };
  for (Lengths before; is_short() && session.lengths() != before;) {
    before = session.lengths();
    session.set_next_inputs(inputs);
    session.run();
  }
  return inputs;
}

/// Each run starts from the same state.
double time_one_run(Session& session, const std::vector<Tensor>& inputs) {
  session.set_next_inputs(inputs);
  const double begin = now_ms();
  session.try_out();
  return now_ms() - begin;
}

Benchmark::Sound time_sound(const SoundInput& sound, const TensorType& input, const Benchmark& model) {
  const int64_t step = sound.hop > 0 ? sound.hop : sound.window(input);
  const Tensor noise =
      SampleSet::synthetic({.types = {{.dtype = DType::kFloat32, .shape = {step}}}}, 1).load(0).front();
  SoundStream stream(sound, input);
  std::vector<double> times(model.runs);
  for (double& time : times) {
    const double begin = now_ms();
    stream.feed(noise.data<float>(), step);
    stream.values();
    stream.advance();
    time = now_ms() - begin;
  }
  const double step_ms = 1000 * static_cast<double>(step) / sound.sample_rate;
  const double prepare_ms = Timing::of(times).p50;
  return {.step_ms = step_ms, .prepare_ms = prepare_ms, .real_time_factor = (prepare_ms + model.latency.p50) / step_ms};
}

Timeline record_timeline(Session& session, const std::vector<Tensor>& inputs, int runs) {
  Timeline timeline(runs, std::vector<double>(session.program().operations.size() + 1));
  for (std::vector<double>& stamps : timeline) {
    session.set_next_inputs(inputs);
    stamps[0] = now_ms();
    session.try_out([&](size_t operation) { stamps[operation + 1] = now_ms(); });
  }
  return timeline;
}

/// The operator, with what sets its speed apart: "Conv2d depthwise int8".
std::string kernel_name(const Op& op, const Operands& operands) {
  const bool is_depthwise = as_layer(op) != nullptr && layer_geometry(op, operands).depthwise();
  const bool is_int8 = operands[0].is_quantized() || has_int8_products(op, operands);
  return cat(name_of(op), is_depthwise ? " depthwise" : "", is_int8 ? " int8" : "");
}

std::vector<Benchmark::Operation> time_per_operation(const Program& program, const Timeline& timeline) {
  std::vector<Benchmark::Operation> timed;
  for (size_t index = 0; index < program.operations.size(); ++index) {
    std::vector<double> times;
    times.reserve(timeline.size());
    for (const std::vector<double>& stamps : timeline) times.push_back(stamps[index + 1] - stamps[index]);
    const Operation& operation = program.operations[index];
    const Operands operands = program.operands(operation);
    timed.push_back({.name = operation.name,
                     .op = kernel_name(operation.op, operands),
                     .multiply_accumulates = multiply_accumulates(operation.op, operands),
                     .time = Timing::of(times)});
  }
  return timed;
}

}  // namespace

Timing Timing::of(std::vector<double> times) {
  std::ranges::sort(times);
  const auto count = static_cast<double>(times.size());
  const auto percentile = [&](double share) { return times[static_cast<size_t>(std::ceil(share * count)) - 1]; };
  double mean = 0;
  for (const double time : times) mean += time / count;
  double variance = 0;
  for (const double time : times) variance += (time - mean) * (time - mean) / count;
  return {.mean = mean, .deviation = std::sqrt(variance), .p50 = percentile(0.5), .p95 = percentile(0.95)};
}

Benchmark benchmark(const BenchOptions& options, const Host& host) {
  if (!options.trace.empty()) check_writable(options.trace);
  Benchmark result{.cpu = proc_field("/proc/cpuinfo", "model name"),
                   .simd = simd::preferred().name,
                   .threads = options.threads,
                   .runs = options.runs};
  const double start = now_ms();
  Model model = open_container(options.container, options.keys);
  const Executable executable(std::move(model.programs.front()), load_options_for(options.backend));
  model.programs.clear();  // They would keep the weights segment alive.
  model.heads.clear();
  Session session(executable, options.threads);
  result.load_ms = now_ms() - start;

  const Program& program = session.program();
  const std::vector<Tensor> inputs = inputs_at(lengths_or_top(program.ranges, options.lengths), session);
  for (size_t index = 0; index < program.ranges.dimensions.size(); ++index)
    result.lengths[program.ranges.dimensions[index].name] = session.lengths()[index];
  result.first_run_ms = time_one_run(session, inputs);
  constexpr int kWarmUpRuns = 2;  // After the first, which faults the pages in. These fill the caches.
  for (int run = 0; run < kWarmUpRuns; ++run) time_one_run(session, inputs);
  std::vector<double> times(options.runs);
  for (double& time : times) time = time_one_run(session, inputs);
  result.latency = Timing::of(times);
  if (model.sound) result.sound = time_sound(*model.sound, program.type(program.inputs[0].tensor), result);
  result.peak_memory_bytes = peak_resident_bytes();
  result.arena_bytes = program.arena_bytes;
  Warnings warnings(host);
  result.backend = BackendUse::of(executable, options.backend, warnings);
  result.fp16_imitated =
      simd::preferred().multiply_halves == nullptr && std::ranges::any_of(program.partitions, asks_for_half_arithmetic);

  if (!options.profile && options.trace.empty()) return result;
  const Timeline timeline = record_timeline(session, inputs, options.runs);
  if (options.profile) result.operations = time_per_operation(program, timeline);
  if (!options.trace.empty()) write_file(options.trace, to_trace(program, timeline));
  return result;
}

}  // namespace omf
