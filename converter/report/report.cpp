#include "converter/report/report.h"

#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "format/file.h"
#include "optimizer/memory_plan.h"
#include "runtime-lite/executable.h"
#include "support/text.h"

namespace omf {
namespace {

using Renderer = std::string (*)(const Report&);

Renderer renderer_for(const std::string& path) {
  const std::string extension = lowercase(std::filesystem::path(path).extension().string());
  if (extension == ".json") return to_json;
  if (extension == ".md") return to_markdown;
  if (extension == ".html" || extension == ".htm") return to_html;
  fail_as(ErrorKind::kUsage, "--report ", path, " must end in .json, .html or .md");
}

OperationReport describe_operation(const Program& program, const Operation& operation, const Partition& partition) {
  const TensorType& input = program.type(operation.inputs[0]);
  const TensorType& result = program.type(operation.outputs[0]);
  OperationReport report{operation.name, name_of(operation.op), partition.device};
  const bool is_layer = as_layer(operation.op) != nullptr;
  const bool int8 = is_layer ? input.is_quantized() : input.is_quantized() && result.is_quantized();
  report.precision = int8                       ? "int8"
                     : !input.is_real()         ? name_of(input.dtype)
                     : partition.half_precision ? "fp16"
                                                : "fp32";
  if (is_layer) {
    const Encoding& weights = program.type(operation.inputs[Layer::kWeights]).encoding;
    report.weights = weights.is_int8() ? "int8" : weights.is_half() ? "fp16" : "fp32";
  }
  report.multiply_accumulates = multiply_accumulates(operation.op, program.operands(operation));
  report.cpu_reason = operation.cpu_reason;
  return report;
}

}  // namespace

void Report::describe(const Model& loaded) {
  soc = loaded.soc;
  quantization = loaded.quantization;
  weight_memory = loaded_weight_bytes(loaded, true);
  for (const Program& program : loaded.programs) {
    arena_bytes = std::max(arena_bytes, program.arena_bytes);
    peak_live_bytes = std::max(peak_live_bytes, omf::peak_live_bytes(program));
  }
  const Program& program = loaded.programs.front();
  partitions = program.partitions;
  int64_t in_int8 = 0;
  int64_t on_npu = 0;
  for (const Partition& partition : partitions) {
    for (const Operation& operation : std::span(program.operations).subspan(partition.first, partition.count)) {
      const int64_t macs =
          operations.emplace_back(describe_operation(program, operation, partition)).multiply_accumulates;
      multiply_accumulates += macs;
      in_int8 += program.is_integer_layer(operation) ? macs : 0;
      on_npu += partition.device == Device::kNpu ? macs : 0;
    }
  }
  const auto total = static_cast<double>(std::max<int64_t>(multiply_accumulates, 1));
  int8_share = static_cast<double>(in_int8) / total;
  npu_share = static_cast<double>(on_npu) / total;
}

void Report::apply_gates(const Gates& limits) {
  if (limits.min_cosine) {
    const auto worst =
        std::ranges::min_element(outputs, {}, [](const OutputReport& output) { return output.accuracy.cosine_mean(); });
    const double cosine = worst->accuracy.cosine_mean();
    gates.push_back(
        {"--min-cosine",
         fmt::format("output '{}' has mean cosine {:.6f}, and needs {}", worst->name, cosine, *limits.min_cosine),
         cosine >= *limits.min_cosine});
  }
  if (limits.min_npu_share) {
    gates.push_back(
        {"--min-npu-share",
         fmt::format("{:.4f} of the compute is on the NPU, and {} is needed", npu_share, *limits.min_npu_share),
         npu_share >= *limits.min_npu_share});
  }
  const auto bound = [&](const char* flag, const char* what, int64_t actual, const std::optional<int64_t>& limit) {
    if (limit) gates.push_back({flag, cat(what, " ", actual, " bytes, of ", *limit, " allowed"), actual <= *limit});
  };
  bound("--max-size", "the file takes", static_cast<int64_t>(file.file_bytes), limits.max_size);
  bound("--max-memory", "weights and arena take", weight_memory + arena_bytes, limits.max_memory);
}

bool Report::passed() const { return std::ranges::all_of(gates, &GateResult::passed); }

size_t Report::npu_partitions() const { return std::ranges::count(partitions, Device::kNpu, &Partition::device); }

std::string Report::sample_phrase() const {
  const char* caveat = sample_source == "calibration" ? " (give --eval for a fair figure)"
                       : sample_source == "synthetic" ? " (seeded noise, not real data)"
                                                      : "";
  return cat(samples, " ", sample_source, samples == 1 ? " sample" : " samples", caveat);
}

std::map<std::string, std::vector<std::string>> Report::cpu_fallbacks() const {
  std::map<std::string, std::vector<std::string>> reasons;
  for (const OperationReport& operation : operations) {
    if (!operation.cpu_reason.empty()) reasons[operation.cpu_reason].push_back(operation.name);
  }
  return reasons;
}

std::string describe(const Estimate& estimate) {
  const auto in_ms = [](double us) {
    return us < 10'000 ? fmt::format("{:.2g}", us / 1000) : fmt::format("{:.0f}", us / 1000);
  };
  return fmt::format(
      "{} ms, against {} ms on the device's CPU alone (from the profile's figures, not measured){}",
      in_ms(estimate.partitioned_us), in_ms(estimate.cpu_only_us),
      estimate.partitioned_us > estimate.cpu_only_us ? "; the whole model may belong on the CPU, with --soc=cpu" : "");
}

void check_report_paths(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    renderer_for(path);
    check_writable(path);
  }
}

void write_reports(const Report& report, const std::vector<std::string>& paths) {
  for (const std::string& path : paths) write_file(path, renderer_for(path)(report));
}

}  // namespace omf
