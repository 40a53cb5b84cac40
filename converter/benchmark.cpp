#include "converter/benchmark.h"

#include "calibration/samples/samples.h"
#include "converter/options.h"
#include "converter/report/benchmark_json.h"
#include "format/container.h"
#include "format/file.h"
#include "format/precisions.h"
#include "runtime-lite/half_arithmetic.h"
#include "runtime-lite/session.h"
#include "runtime-lite/sound/stream.h"
#include "runtime-lite/this_device.h"
#include "support/file_guard.h"

namespace omf {
namespace {

/// After the first, which faults the pages in. These fill the caches.
constexpr int kWarmUpRuns = 2;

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

Benchmark benchmark_remotely(const BenchOptions& options, const Host& host) {
  if (options.profile || !options.trace.empty() || options.threads != 1)
    fail_as(ErrorKind::kUsage, "with --device, the server's own --threads holds, and there is no --profile or --trace");
  Model whole = open_container(options.container, options.keys);
  const RemoteDevice device(options.device, options.container, whole, options.precision, options.backend);
  const LoadedContainer container(with_only_precision(std::move(whole), options.precision));
  Program program = container.program(0);
  Lengths lengths = lengths_or_top(program.ranges, options.lengths);
  Benchmark result{.runs = options.runs, .arena_bytes = program.arena_bytes};
  for (size_t index = 0; index < lengths.size(); ++index) {
    const Dimension& dimension = program.ranges.dimensions[index];
    if (is_carried(program, index)) lengths[index] = dimension.low;  // Each request starts a stream.
    result.lengths[dimension.name] = lengths[index];
  }
  size_inputs(program, lengths);

  const SampleSet noise = SampleSet::synthetic(Signature::of(program, program.inputs), 1);
  const std::vector<Tensor> inputs = noise.load(0);
  const Predictor run = device.predictor(container, 0, 1);
  for (int done = -1 - kWarmUpRuns; done < options.runs; ++done) {
    if (done == 0) device.end_warm_up();
    run({.set = noise, .index = 0, .inputs = inputs}, 0);
  }
  const DeviceReport report = device.report();
  result.cpu = report.cpu;
  result.simd = report.simd;
  result.threads = report.threads;
  result.load_ms = report.load_ms;
  result.first_run_ms = report.first_run_ms;
  result.latency = report.latency;
  result.round_trip = report.round_trip;
  result.peak_memory_bytes = report.peak_memory_bytes;
  Warnings warnings(host);
  result.backend = device.backend_use(container.program(0), 0, warnings);
  return result;
}

}  // namespace

Benchmark benchmark(const BenchOptions& options, const Host& host) {
  if (options.device.is_wanted()) return benchmark_remotely(options, host);
  if (!options.trace.empty()) check_writable(options.trace);
  Benchmark result{.cpu = cpu_name(), .simd = simd::preferred().name, .threads = options.threads, .runs = options.runs};
  const double start = now_ms();
  Model model = with_only_precision(open_container(options.container, options.keys), options.precision);
  const Executable executable(std::move(model.programs.front()), load_options_for(options.backend, model));
  model.programs.clear();  // They would keep the weights segment alive.
  model.heads.clear();
  Session session(executable, options.threads);
  result.load_ms = now_ms() - start;

  const Program& program = session.program();
  const std::vector<Tensor> inputs = inputs_at(lengths_or_top(program.ranges, options.lengths), session);
  for (size_t index = 0; index < program.ranges.dimensions.size(); ++index)
    result.lengths[program.ranges.dimensions[index].name] = session.lengths()[index];
  result.first_run_ms = time_one_run(session, inputs);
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
