#include "converter/export/export.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "converter/export/formats.h"
#include "format/container.h"
#include "format/file.h"
#include "format/lengths.h"
#include "optimizer/soc.h"
#include "quantizer/weights.h"
#include "support/file_guard.h"
#include "support/text.h"

namespace omf {
namespace {

/// ATC's name for the chip that a container was converted for, or for the commonest one if that is no Ascend.
std::string ascend_chip(const std::string& soc) {
  if (std::ranges::count(built_in_socs(), soc) > 0) {
    const std::vector<std::string> aliases = load_soc(soc).aliases;
    if (!aliases.empty() && aliases.front().starts_with("Ascend")) return aliases.front();
  }
  return "Ascend310";
}

std::vector<std::string> atc_command(const std::string& file, const std::string& soc, const Program& program) {
  std::vector<std::string> shapes;
  shapes.reserve(program.inputs.size());
  for (const Port& port : program.inputs) {
    shapes.push_back(cat(port.name, ":", trimmed(to_string(program.type(port.tensor).shape), "[]")));
  }
  return {"atc",
          "--model=" + file,
          "--framework=5",  // ONNX.
          "--output=" + std::filesystem::path(file).replace_extension().string(),
          "--soc_version=" + ascend_chip(soc),
          "--input_shape=" + join(shapes, ";")};
}

/// No export format has our packed layout, with its scale for each group of weights. Those of 8 bits are rounded once
/// more, to a scale for each channel, so that the file stays as small. Gives the widths that there were.
std::set<int32_t> unpack_weights(Program& program) {
  std::set<int32_t> widths;
  for (TensorSlot& slot : program.tensors) {
    if (!slot.type.encoding.is_packed()) continue;
    const int32_t bits = slot.type.encoding.bits;
    Tensor weights = slot.constant.decoded();
    if (bits == 8) weights = round_weights(weights, {.format = NumberFormat::int8()});
    slot = {.type = weights.type(), .constant = weights};
    widths.insert(bits);
  }
  return widths;
}

/// The exports have fixed shapes.
void fix_lengths(Program& program, const NamedLengths& named) {
  const Lengths lengths = lengths_or_top(program.ranges, named);
  for (const Dimension& range : program.ranges.dimensions) {
    if (named.contains(range.name)) continue;
    unsupported("an export has fixed shapes, but '", printable_name(range.name), "' has the range ", range_text(range),
                "; choose a length with --dim");
  }
  apply_lengths(program, lengths);
  program.ranges = {};
}

/// No export carries state by itself, so each state becomes one more input and one more output. Gives their number.
size_t turn_states_into_ports(Program& program) {
  const std::vector<State> states = std::exchange(program.states, {});
  for (const State& state : states) {
    const std::vector<float> initial = program.tensors[state.initial].constant.to_floats();
    if (std::ranges::count(initial, 0.0F) != std::ssize(initial)) {
      unsupported("the state '", printable_name(state.name), "' does not start from zeros, which an export cannot say");
    }
    program.inputs.push_back({.name = state.name, .tensor = state.input});
    program.outputs.push_back({.name = state.next_name(), .tensor = state.output});
  }
  return states.size();
}

bool has_dynamic_products(const Program& program) {
  return std::ranges::any_of(program.operations, [&](const Operation& operation) {
    return has_int8_products(operation.op, program.operands(operation)) && !program.is_integer_layer(operation);
  });
}

std::string encode_as(ExportFormat format, const Program& program) {
  switch (format) {
    case ExportFormat::kOnnx:
      return to_onnx(program, OnnxDialect::kQdq);
    case ExportFormat::kAscend:
      return to_onnx(program, OnnxDialect::kAscend);
    case ExportFormat::kMindSporeLite:
      return to_mindspore_lite(program);
    case ExportFormat::kTflite:
      return to_tflite(program);
  }
  internal_error("unknown export format");
}

}  // namespace

Exported export_container(const ExportOptions& options) {
  FileGuard guard;
  guard.reads(options.container, "the container itself");
  guard.writes(options.output, "the export");
  check_writable(options.output);

  ContainerInfo info;
  const Model model = open_container(options.container, options.keys, &info);
  const size_t shapes = model.programs.size();
  require(options.shape < shapes, "--shape counts from 0, and the container has ", shapes);
  Program program = model.programs[options.shape];
  fix_lengths(program, options.lengths);
  const std::set<int32_t> packed_widths = unpack_weights(program);
  const size_t states = turn_states_into_ports(program);
  const std::string file = encode_as(options.format, program);
  write_file(options.output, file);

  Exported exported{.bytes = std::ssize(file)};
  if (info.is_encrypted) exported.notices.push_back(options.output + " is not encrypted");
  if (packed_widths.contains(4)) {
    exported.notices.emplace_back("4-bit packed weights are exported as FP32, with their rounded values");
  }
  if (packed_widths.contains(8)) {
    exported.notices.emplace_back("8-bit packed weights are rounded once more, to INT8 with one scale per channel");
  }
  if (has_dynamic_products(program)) {
    exported.notices.emplace_back(
        "products whose scales are found at run time are exported in float, with INT8 weights; for fixed scales, "
        "convert for an NPU or with a named --calib-method");
  }
  if (shapes > 1) {
    exported.notices.push_back(cat("this is shape ", options.shape, " of ", shapes, "; choose another with --shape"));
  }
  if (states > 0) {
    exported.notices.push_back(cat("the last ", states,
                                   " input(s) are the model's state; give them zeros at first, and then the last ",
                                   states, " output(s) of the run before"));
  }
  if (model.preprocessing) {
    exported.notices.emplace_back("image preprocessing is not exported; `omforge inspect` shows it");
  }
  if (model.sound) exported.notices.emplace_back("sound preprocessing is not exported; `omforge inspect` shows it");
  if (options.format == ExportFormat::kAscend) exported.atc_command = atc_command(options.output, model.soc, program);
  return exported;
}

}  // namespace omf
