// Descriptions of models, containers and the places that hold them.

#include <fmt/format.h>

#include <span>

#include "cli/text/text.h"
#include "converter/report/phrases.h"
#include "converter/sound/sound_options.h"
#include "format/lengths.h"
#include "format/precisions.h"
#include "support/text.h"

namespace omf {
namespace {

std::string row(const std::string& label, const std::string& text) {
  return fmt::format("  {:<12}{}\n", label, printable_name(text));
}

std::string counts_text(const std::map<std::string, int>& counts) {
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [name, count] : counts) parts.push_back(cat(name, " ", count));
  return join(parts);
}

std::string protection_text(const ContainerInfo& file) {
  return cat(
      file.is_signed ? "signed by key " + file.signer : "not signed",
      file.is_encrypted ? ", encrypted" : ", not encrypted",
      file.rollout == kRolloutSteps ? "" : fmt::format(", for {:g}% of devices", 100.0 * file.rollout / kRolloutSteps));
}

/// "float32[1,64]", or with the bottom and the top of an axis that has a range: "float32[1,1..256]".
std::string type_text(const TensorType& top, const TensorType& bottom) {
  const std::string text = to_string(top);
  return top == bottom ? text : text.substr(0, text.find('[')) + shape_name(top.shape, bottom.shape);
}

std::string port_text(const Program& program, const Program& shortest, const Port& port) {
  std::string text = cat(port.name, " ", type_text(program.type(port.tensor), shortest.type(port.tensor)));
  if (port.row_count != kAbsent)
    text += port.counted_axis == 0 ? " at most" : cat(" at most on axis ", port.counted_axis);
  if (port.scale != 0) text += fmt::format(", scale {}, zero point {}", port.scale, port.zero_point);
  return text;
}

std::string partitions_text(const ShapeFacts& shape) {
  std::string text;
  for (const Partition& partition : shape.partitions) {
    text += cat("\nOn the ", partition.device == Device::kNpu ? "NPU" : "CPU", ":\n");
    for (const OperationReport& operation : std::span(shape.operations).subspan(partition.first, partition.count)) {
      std::string line =
          fmt::format("  {:<18}{:<7}{}", operation.op, precision_name(operation.precision), operation.name);
      if (!operation.cpu_reason.empty()) line += cat("  (", operation.cpu_reason, ")");
      text += printable_name(line) + "\n";
    }
  }
  return text;
}

std::string model_text(const Model& model, const std::optional<Estimate>& estimate) {
  const ModelFacts facts = ModelFacts::of(model);
  const ShapeFacts& shape = facts.first_shape();
  std::string text = row("Target", cat(model.soc, ", quantization ", model.quantization));
  if (!model.alternatives.empty())
    text += row("Precisions", join(precision_names(model)) + "; the rest is about the first");
  for (const Program& program : model.programs) {
    Program shortest = program;
    apply_lengths(shortest, lowest_lengths(program.ranges));
    for (const Dimension& range : program.ranges.dimensions)
      text += row("Dimension", cat(range.name, " ", range_text(range)));
    for (const Port& port : program.inputs) text += row("Input", port_text(program, shortest, port));
    for (const Port& port : program.outputs) text += row("Output", port_text(program, shortest, port));
    for (const State& state : program.states) {
      text += row("State", cat(state.name, " ", type_text(program.type(state.input), shortest.type(state.input)),
                               state.output_name.empty() ? "" : ", from " + state.output_name));
    }
    if (model.sound) text += row("Sound", describe_sound(*model.sound, program.type(program.inputs[0].tensor)));
  }
  if (model.preprocessing) text += row("Pictures", preprocessing_flags(*model.preprocessing));
  std::map<std::string, int> operators;
  for (const OperationReport& operation : shape.operations) ++operators[operation.op];
  text += row("Operators", counts_text(operators));
  text += row("Memory", describe_memory(facts));
  text += row("Compute", cat(describe_compute(shape), ", ", percent(shape.npu_share), " on the NPU"));
  if (estimate) text += row("Estimate", describe_estimate(*estimate));
  return text + partitions_text(shape);
}

const char* trial_text(TrialState trial) {
  if (trial == TrialState::kNone) return "";
  return trial == TrialState::kOnTrial ? ", on trial" : ", which has failed its trial";
}

std::string signature_text(const Verification& checked) {
  if (checked.signature_checked) return cat("valid, by key ", checked.file.signer);
  return checked.file.is_signed ? "present but NOT checked; give --verify-key" : "none";
}

std::string validity_text(const Verification& checked) {
  if (!checked.model_checked) return "encrypted and not checked; give --decrypt-key";
  return checked.file.is_encrypted ? "decrypts and is valid" : "valid";
}

}  // namespace

std::string inspection_text(const std::string& path, const Inspection& found) {
  std::string text = printable_name(path) + "\n";
  if (const auto& source = found.source) {
    text += row(source->format,
                cat(source->format_version, ", ", readable_bytes(source->bytes), ", from ", source->producer));
    text += row("Nodes", counts_text(source->operator_counts));
  }
  if (const auto& file = found.container) {
    text += row("Container", cat("format version ", file->version, ", model version ", file->model_version, ", ",
                                 readable_bytes(static_cast<int64_t>(file->file_bytes)), ", ", protection_text(*file)));
    if (!found.model) return text + "  Give --decrypt-key to see the model.\n";
    text += row("Made by", found.model->producer);
  }
  return text + model_text(*found.model, found.estimate);
}

std::string verification_text(const std::string& path, const Verification& checked) {
  return cat(printable_name(path), "\n", row("Checksum", "valid"), row("Signature", signature_text(checked)),
             row("Model", validity_text(checked)));
}

std::string sealed_text(const std::string& path, const ContainerInfo& file) {
  return cat(printable_name(path), ": model version ", file.model_version, ", ", protection_text(file), "\n");
}

std::string slots_text(const std::array<SlotStore::Slot, 2>& slots) {
  std::string text;
  for (const SlotStore::Slot& slot : slots) {
    const std::string state = slot.fault.empty() ? cat("model version ", slot.version) : printable_name(slot.fault);
    text += fmt::format("{:<7}{}: {}{}\n", slot.active ? "Active" : "Spare", slot.name, state, trial_text(slot.trial));
  }
  const auto& [active, spare] = slots;
  if (!active.fault.empty() && spare.fault.empty()) text += "Apps fall back to the spare slot.\n";
  return text;
}

std::string soc_table() {
  std::string text;
  for (const std::string& name : built_in_socs()) {
    const Soc soc = load_soc(name);
    text += fmt::format("{:<9}{}\n", name, soc.description);
    if (!soc.aliases.empty()) text += fmt::format("{:<9}Also: {}\n", "", join(soc.aliases));
  }
  return text + "\nNone was checked on a device. `omforge socs NAME` prints a profile, with the basis of each fact.\n";
}

}  // namespace omf
