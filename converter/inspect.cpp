#include "converter/inspect.h"

#include <fmt/ranges.h>

#include "converter/frontend/onnx/import.h"
#include "converter/report/report.h"
#include "format/file.h"
#include "optimizer/legalize.h"
#include "optimizer/lower.h"
#include "optimizer/optimize.h"
#include "optimizer/partition.h"
#include "optimizer/placement.h"
#include "support/text.h"

namespace omf {
namespace {

std::string row(const char* label, const std::string& text) { return fmt::format("  {:<12}{}\n", label, text); }

std::string counted(const std::map<std::string, int>& counts) {
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [name, count] : counts) parts.push_back(cat(name, " ", count));
  return join(parts);
}

std::string describe(const Preprocessing& steps) {
  constexpr std::array kColors{"rgb", "bgr", "gray"};
  constexpr std::array kFits{"stretch", "center-crop", "letterbox", "letterbox-center"};
  const int parameter = steps.fit == Fit::kCenterCrop ? steps.short_side : steps.pad_value;
  return fmt::format("--color {} --layout {} --resize {}{} --mean {} --std {}",
                     kColors.at(static_cast<size_t>(steps.color)), steps.layout == Layout::kNchw ? "nchw" : "nhwc",
                     kFits.at(static_cast<size_t>(steps.fit)), parameter == 0 ? "" : cat(":", parameter),
                     fmt::join(steps.mean, ","), fmt::join(steps.deviation, ","));
}

std::string describe(const Program& program, const Port& port) {
  return cat(port.name, " ", to_string(program.type(port.tensor)), port.row_count == kAbsent ? "" : " at most",
             port.scale == 0 ? "" : fmt::format(", scale {}, zero point {}", port.scale, port.zero_point));
}

std::string describe_partitions(const Report& report) {
  std::string text;
  for (const Partition& partition : report.partitions) {
    text += cat("\nOn the ", partition.device == Device::kNpu ? "NPU" : "CPU", ":\n");
    for (const OperationReport& operation : std::span(report.operations).subspan(partition.first, partition.count)) {
      text += fmt::format("  {:<18}{:<7}{}{}\n", operation.op, operation.precision, operation.name,
                          operation.cpu_reason.empty() ? "" : cat("  (", operation.cpu_reason, ")"));
    }
  }
  return text;
}

std::string describe(const Model& model, const InspectOptions& options, const std::optional<Estimate>& times = {}) {
  if (!options.dot.empty()) write_file(options.dot, to_dot(model.programs.front()));
  Report report;
  report.describe(model);
  std::string text = row("Target", cat(model.soc, ", quantization ", model.quantization));
  for (const Program& program : model.programs) {
    for (const Port& port : program.inputs) text += row("Input", describe(program, port));
    for (const Port& port : program.outputs) text += row("Output", describe(program, port));
  }
  if (model.preprocessing) text += row("Pictures", describe(*model.preprocessing));
  std::map<std::string, int> counts;
  for (const OperationReport& operation : report.operations) ++counts[operation.op];
  text += row("Operators", counted(counts));
  text += row("Memory", cat(readable_bytes(report.weight_memory), " of weights, ", readable_bytes(report.arena_bytes),
                            " of arena"));
  text += row("Compute", fmt::format("{:.1f} M multiply-accumulates, {:.1f}% in INT8, {:.1f}% on the NPU",
                                     static_cast<double>(report.multiply_accumulates) / 1e6, 100 * report.int8_share,
                                     100 * report.npu_share));
  if (times) text += row("Estimate", omf::describe(*times));
  return text + describe_partitions(report);
}

std::string inspect_container(const InspectOptions& options, const Bytes& file) {
  const ContainerInfo info = with_context(options.file, [&] { return verify_container(file, options.keys.verify); });
  const std::string text = row("Container", cat("format version ", info.version, ", model version ", info.model_version,
                                                ", ", readable_bytes(static_cast<int64_t>(info.file_bytes)), ", ",
                                                info.is_signed ? "signed by key " + info.signer : "not signed",
                                                info.is_encrypted ? ", encrypted" : ", not encrypted"));
  if (info.is_encrypted && !options.keys.decrypt && options.dot.empty())
    return text + "  Give --decrypt-key to see the model.\n";
  const Model model = open_container(options.file, options.keys);
  return text + row("Made by", model.producer) + describe(model, options);
}

std::string inspect_onnx(const InspectOptions& options, const Host& host) {
  const Soc soc = load_soc(options.soc);
  ImportedModel imported = import_onnx(options.file, {parse_input_shapes(options.input_shape), options.outputs});
  std::ranges::for_each(imported.notices, host.notice);
  Graph& graph = imported.graph;
  optimize(graph);
  legalize(graph, soc);
  place_by_rules(graph, soc, options.cpu_nodes);
  // Activations need samples, but constants can be checked already.
  place_by_range(graph, soc, [](ValueId) { return 0.0F; });
  const std::vector<Partition> partitions = partition(graph, soc);
  return row("ONNX", cat(imported.format_version, ", ", readable_bytes(imported.bytes), ", from ", imported.producer)) +
         row("Nodes", counted(imported.operator_counts)) +
         describe(Model{.programs = {lower(graph, partitions).program}, .soc = soc.name, .quantization = "none"},
                  options, estimate(graph, partitions, soc));
}

}  // namespace

std::string inspect(const InspectOptions& options, const Host& host) {
  const Bytes file = read_file(options.file);
  return printable(cat(options.file, "\n",
                       looks_like_container(file) ? inspect_container(options, file) : inspect_onnx(options, host)));
}

std::string list_socs() {
  std::string text;
  for (const std::string& name : built_in_socs()) {
    const Soc soc = load_soc(name);
    text += fmt::format("{:<9}{}\n", name, soc.description);
    if (!soc.aliases.empty()) text += fmt::format("{:<9}Also: {}\n", "", join(soc.aliases));
  }
  return text + "\nNone was checked on a device. `omforge socs NAME` prints a profile, with the basis of each fact.\n";
}

std::string verify(const std::string& path, const OpenKeys& keys) {
  const Bytes file = read_file(path);
  const ContainerInfo info = with_context(path, [&] { return verify_container(file, keys.verify); });
  const bool readable = !info.is_encrypted || keys.decrypt;
  if (readable) open_container(path, keys);
  const std::string signature = keys.verify      ? cat("valid, by key ", info.signer)
                                : info.is_signed ? "present but NOT checked; give --verify-key"
                                                 : "none";
  return printable(cat(path, "\n", row("Checksum", "valid"), row("Signature", signature),
                       row("Model", readable ? info.is_encrypted ? "decrypts and is valid" : "valid"
                                             : "encrypted and not checked; give --decrypt-key")));
}

}  // namespace omf
