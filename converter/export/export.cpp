#include "converter/export/export.h"

#include <algorithm>
#include <utility>

#include "converter/export/ascend.h"
#include "converter/export/expressible.h"
#include "converter/export/formats.h"
#include "converter/export/notes.h"
#include "format/container.h"
#include "format/file.h"
#include "format/lengths.h"
#include "format/precisions.h"
#include "support/file_guard.h"
#include "support/text.h"

namespace omf {
namespace {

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

/// No export carries state by itself, so each state becomes one more input and one more output.
void turn_states_into_ports(Program& program) {
  const std::vector<State> states = std::exchange(program.states, {});
  for (const State& state : states) {
    const std::vector<float> initial = program.tensors[state.initial].constant.to_floats();
    if (std::ranges::count(initial, 0.0F) != std::ssize(initial)) {
      unsupported("the state '", printable_name(state.name), "' does not start from zeros, which an export cannot say");
    }
    program.inputs.push_back({.name = state.name, .tensor = state.input});
    program.outputs.push_back({.name = state.next_name(), .tensor = state.output});
  }
}

bool has_dynamic_products(const Program& program) {
  return std::ranges::any_of(program.operations, [&](const Operation& operation) {
    return has_int8_products(operation.op, program.operands(operation)) && !program.is_integer_layer(operation);
  });
}

std::vector<Program> prepare_programs(const Model& model, const ExportOptions& options) {
  const size_t shape = options.shape.value_or(0);
  require(shape < model.programs.size(), "--shape counts from 0, and the container has ", model.programs.size());
  const bool takes_all = options.format == ExportFormat::kAscend && !options.shape;
  std::vector<Program> programs = takes_all ? model.programs : std::vector{model.programs[shape]};
  for (Program& program : programs) {
    fix_lengths(program, options.lengths);
    turn_states_into_ports(program);
    round_as_exported(program, model.sum_levels, options.format);
  }
  return programs;
}

ExportedFiles encode(const Model& model, const std::vector<Program>& programs, const ExportOptions& options) {
  const size_t shape = options.shape.value_or(0);
  const auto notes = [&] { return ExportNotes::of(model, programs, shape).text(); };
  const auto one_file = [&](std::string content) {
    ExportedFiles exported;
    exported.files.push_back({.path = options.output, .content = std::move(content)});
    return exported;
  };
  switch (options.format) {
    case ExportFormat::kOnnx:
      return one_file(to_onnx(programs.front(), notes()));
    case ExportFormat::kAscend:
      return to_ascend(model, programs, shape, options.output);
    case ExportFormat::kMindSporeLite:
      return one_file(to_mindspore_lite(programs.front()));
    case ExportFormat::kTflite:
      return one_file(to_tflite(programs.front(), notes()));
  }
  internal_error("unknown export format");
}

/// Where the file computes in another way than the container, and so than its report says.
void note_other_roundings(const Program& original, const Program& exported, ExportFormat format,
                          std::vector<std::string>& notices) {
  const auto is_packed = [](const TensorSlot& slot) { return slot.type.encoding.is_packed(); };
  if (std::ranges::any_of(original.tensors, is_packed))
    notices.emplace_back("packed weights are rounded once more, to INT8 with one scale per channel");
  if (has_dynamic_products(original)) {
    notices.push_back(
        cat("products whose scales are found at run time are exported in float, with INT8 weights; for "
            "fixed scales, convert with --for-export=",
            name_in(kExportFormats, format)));
  }
  const auto roundings = [](const Program& program) {
    return std::ranges::count_if(program.operations, [&](const Operation& operation) {
      return program.is_integer_layer(operation) && program.type(operation.outputs.front()).is_quantized();
    });
  };
  if (roundings(exported) > roundings(original) || exported.operations.size() > original.operations.size()) {
    notices.push_back(
        cat("the file rounds in more places than the container; for a verdict that holds for it, convert "
            "with --for-export=",
            name_in(kExportFormats, format)));
  }
  if (const int64_t in_float = count_layers_left_in_float(exported, format); in_float > 0) {
    notices.push_back(cat(in_float,
                          " INT8 layer(s) will compute in float, as the container has no range for their "
                          "sums; convert the float model again, with --calib"));
  }
}

/// What the caller of the file has to do, and that of the container does not.
void note_duties(const Model& model, const ExportOptions& options, std::vector<std::string>& notices) {
  const Program& first = model.programs.front();
  if (const size_t states = first.states.size(); states > 0) {
    notices.push_back(cat("the last ", states,
                          " input(s) are the model's state; give them zeros at first, and then the last ", states,
                          " output(s) of the run before"));
  }
  const auto has_spare_rows = [](const Port& port) { return port.row_count != kAbsent; };
  const auto counted = std::ranges::find_if(first.outputs, has_spare_rows);
  if (counted != first.outputs.end() && options.format == ExportFormat::kMindSporeLite) {
    notices.push_back(cat("outputs have room for all their rows; '", printable_name(row_count_name(*counted)),
                          "' says how many are valid"));
  }
  if (model.preprocessing && options.format != ExportFormat::kAscend)
    notices.emplace_back("image preprocessing is not exported; `omforge inspect` shows it");
  if (model.sound) notices.emplace_back("sound preprocessing is not exported; `omforge inspect` shows it");
}

}  // namespace

Exported export_container(const ExportOptions& options) {
  if (!options.chip.empty() &&
      (options.format != ExportFormat::kAscend || !lowercase(options.chip).starts_with("ascend")))
    fail_as(ErrorKind::kUsage, "--soc-version goes with --format=ascend, and names a chip such as Ascend310B4");
  check_writable(options.output);
  ContainerInfo info;
  Model model = with_only_precision(open_container(options.container, options.keys, &info), options.precision);
  if (!options.chip.empty()) model.chip = options.chip;
  const std::vector<Program> programs = prepare_programs(model, options);
  const ExportedFiles encoded = encode(model, programs, options);

  FileGuard guard;
  guard.reads(options.container, "the container itself");
  for (const ExportedFiles::File& file : encoded.files) {
    guard.writes(file.path, "the export");
    check_writable(file.path);
  }
  Exported exported{.notices = encoded.notices, .atc_command = encoded.atc_command};
  for (const ExportedFiles::File& file : encoded.files) {
    write_file(file.path, file.content);
    exported.files.push_back({.path = file.path, .bytes = std::ssize(file.content)});
  }

  const size_t shape = options.shape.value_or(0);
  if (info.is_encrypted) exported.notices.push_back(options.output + " is not encrypted");
  if (programs.size() < model.programs.size())
    exported.notices.push_back(
        cat("this is shape ", shape, " of ", model.programs.size(), "; choose another with --shape"));
  note_other_roundings(model.programs[shape], programs.front(), options.format, exported.notices);
  note_duties(model, options, exported.notices);
  return exported;
}

void check_exportable(const Model& model, ExportFormat format) {
  const ExportOptions options{.format = format};
  encode(model, prepare_programs(model, options), options);
}

}  // namespace omf
