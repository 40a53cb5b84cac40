#include "converter/report/phrases.h"

#include <fmt/ranges.h>

#include "converter/choices.h"
#include "support/text.h"

namespace omf {
namespace {

/// Two significant digits, which is all that an estimate is good for, but never with an exponent.
std::string in_milliseconds(double microseconds) {
  const double milliseconds = microseconds / 1000;
  return milliseconds < 10 ? fmt::format("{:.2g}", milliseconds) : fmt::format("{:.0f}", milliseconds);
}

}  // namespace

const char* name_of(Device device) { return device == Device::kNpu ? "npu" : "cpu"; }

const char* name_of(SampleOrigin origin) {
  constexpr NameTable<SampleOrigin, 3> kNames{{{"evaluation", SampleOrigin::kEvaluation},
                                               {"calibration", SampleOrigin::kCalibration},
                                               {"synthetic", SampleOrigin::kSynthetic}}};
  return name_in(kNames, origin);
}

const char* precision_name(DType precision) {
  const bool is_float = precision == DType::kFloat32 || precision == DType::kFloat16;
  return is_float ? name_in(kPortTypes, precision) : name_of(precision);
}

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string describe_output_source(const AccuracyReport& accuracy) {
  switch (accuracy.source) {
    case OutputSource::kContainer:
      return "";
    case OutputSource::kExportedFile:
      return "The exported file was run by omforge's runtime, not by the vendor's.";
    case OutputSource::kDevice:
      return "The outputs are those saved from a device; omforge ran only the reference.";
  }
  internal_error("unknown source of outputs");
}

std::string describe_samples(const AccuracyReport& accuracy) {
  std::string text = counted(accuracy.samples, cat(name_of(accuracy.origin), " sample"));
  if (accuracy.sequences > 0) text += cat(" in ", counted(accuracy.sequences, "sequence"));
  if (accuracy.is_unverified()) return text + " (unverified: seeded noise, not real data)";
  if (accuracy.origin == SampleOrigin::kCalibration) return text + " (give --eval for a fair figure)";
  return accuracy.used_in_search ? text + " (they also guided the conversion, so the figures may flatter)" : text;
}

const char* agreement_meaning(TaskKind kind) {
  constexpr NameTable<TaskKind, kTaskNames.size()> kMeanings{
      {{"the same top class", TaskKind::kClassify},
       {"F1 of matched boxes", TaskKind::kDetect},
       {"points in the same place", TaskKind::kKeypoints},
       {"mean IoU of the masks", TaskKind::kSegment},
       {"cosine of the centered vectors", TaskKind::kEmbed},
       {"share of the variation that is kept", TaskKind::kRegress},
       {"the same side of 0.5", TaskKind::kDecide},
       {"the same characters", TaskKind::kText}}};
  return name_in(kMeanings, kind);
}

std::string describe_task(const Report& report) {
  std::string text(name_of(report.accuracy.task.kind));
  if (report.accuracy.task_was_guessed) text += " (guessed)";
  if (!report.facts.postprocess.empty()) text += ", after " + report.facts.postprocess;
  return text;
}

std::string describe_figure(const Figure& figure) {
  if (!figure.interval) return fmt::format("{:.3f}", figure.value);
  return fmt::format("{:.3f} ({:.3f} to {:.3f})", figure.value, figure.interval->low, figure.interval->high);
}

std::string describe_change(const Figure& change) {
  if (!change.interval) return fmt::format("{:+.3f}", change.value);
  const auto [low, high] = *change.interval;
  const bool may_be_noise = change.value != 0 && low <= 0 && 0 <= high;
  return fmt::format("{:+.3f} ({:+.3f} to {:+.3f}){}", change.value, low, high, may_be_noise ? ", within noise" : "");
}

std::string describe_device(const DeviceReport& device) {
  return fmt::format("Run by {}: {} with {}, {}, p50 {:.3f} ms, p95 {:.3f} ms", device.url, device.cpu, device.simd,
                     counted(device.threads, "thread"), device.latency.p50, device.latency.p95);
}

std::string describe_memory(const ModelFacts& facts) {
  return cat(readable_bytes(facts.weight_bytes), " of weights, ", readable_bytes(facts.arena_bytes), " of arena",
             facts.state_bytes > 0 ? cat(", ", readable_bytes(facts.state_bytes), " of state") : "");
}

std::string describe_compute(const ShapeFacts& shape) {
  return fmt::format("{:.1f} M multiply-accumulates, {} in INT8", static_cast<double>(shape.multiply_accumulates) / 1e6,
                     percent(shape.int8_share));
}

std::string describe_estimate(const Estimate& estimate) {
  std::string text =
      fmt::format("{} ms, against {} ms on the device's CPU alone (from the profile's figures, not measured)",
                  in_milliseconds(estimate.partitioned_us), in_milliseconds(estimate.cpu_only_us));
  if (estimate.partitioned_us > estimate.cpu_only_us) text += "; the whole model may belong on the CPU, with --soc=cpu";
  return text;
}

std::string preprocessing_flags(const Preprocessing& steps) {
  std::string resize = name_in(kFits, steps.fit);
  const int parameter = steps.fit == Fit::kCenterCrop ? steps.short_side : steps.pad_value;
  if (parameter != 0) resize += cat(":", parameter);
  return fmt::format("--color {} --layout {} --resize {} --mean {} --std {}", name_in(kColors, steps.color),
                     name_in(kLayouts, steps.layout), resize, fmt::join(steps.mean, ","),
                     fmt::join(steps.deviation, ","));
}

std::vector<OutputReport> worst_outputs(const AccuracyReport& accuracy, size_t count) {
  std::vector<OutputReport> outputs = accuracy.outputs;
  std::ranges::stable_sort(outputs, {}, [](const OutputReport& output) {
    return std::min(output.accuracy.cosine_mean(), output.fidelity.value);
  });
  outputs.resize(std::min(outputs.size(), count));
  return outputs;
}

}  // namespace omf
