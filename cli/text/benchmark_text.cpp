#include <fmt/format.h>

#include "cli/text/text.h"
#include "converter/report/phrases.h"
#include "support/text.h"

namespace omf {
namespace {

std::string profile_row(const Benchmark::Operation& operation) {
  const Timing& time = operation.time;
  const double giga_per_second = static_cast<double>(operation.multiply_accumulates) / time.p50 / 1e6;
  const std::string speed = operation.multiply_accumulates > 0 ? fmt::format("{:.1f}", giga_per_second) : "";
  return fmt::format("  {:8.4f}   {:8.4f}  {:8.4f}  {:>7}  {:<22}  {}\n", time.mean, time.deviation, time.p95, speed,
                     operation.op, printable_name(operation.name));
}

}  // namespace

std::string benchmark_text(const Benchmark& result) {
  std::string text = fmt::format("{} with {}, {}\n", result.cpu.empty() ? "This CPU" : printable_name(result.cpu),
                                 printable_name(result.simd), counted(result.threads, "thread"));
  for (const auto& [name, length] : result.lengths)
    text += fmt::format("  Dimension    {} {}\n", printable_name(name), length);
  text += fmt::format("  Load         {:.2f} ms\n", result.load_ms);
  text += fmt::format("  First run    {:.2f} ms\n", result.first_run_ms);
  text += fmt::format("  Latency      p50 {:.3f} ms, p95 {:.3f} ms over {} runs\n", result.latency.p50,
                      result.latency.p95, result.runs);
  if (const auto& trip = result.round_trip)
    text += fmt::format("  Round trip   p50 {:.3f} ms, p95 {:.3f} ms from this machine\n", trip->p50, trip->p95);
  if (const auto& sound = result.sound) {
    text += fmt::format("  Real time    factor {:.3g}: a run takes {:g} ms of sound, prepared in {:.3f} ms\n",
                        sound->real_time_factor, sound->step_ms, sound->prepare_ms);
  }
  text += fmt::format("  Peak memory  {} for the process, {} of it arena\n", readable_bytes(result.peak_memory_bytes),
                      readable_bytes(result.arena_bytes));
  if (result.backend.is_device)
    text += cat("  Backend      ", result.backend.name, " ran ", percent(result.backend.share), " of the compute\n");
  if (result.backend.simulates_npu)
    text += "  NPU partitions were simulated on this CPU: these times say nothing about an NPU.\n";
  if (result.fp16_imitated)
    text += "  FP16 arithmetic was imitated on this CPU, which is slow: these times say nothing about a device.\n";
  if (!result.operations.empty()) text += "\n   mean ms  deviation    p95 ms   GMAC/s  operator                name\n";
  for (const Benchmark::Operation& operation : result.operations) text += profile_row(operation);
  return text;
}

}  // namespace omf
