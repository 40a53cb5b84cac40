#include "converter/export/ascend.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <span>

#include "converter/export/notes.h"
#include "converter/export/onnx_gears.h"
#include "converter/export/onnx_values.h"
#include "optimizer/soc.h"
#include "support/text.h"

namespace omf {
namespace {

/// The chip as the user named it. Failing that, the first that the container's profile stands for, or the commonest.
std::string ascend_chip(const Model& model, std::vector<std::string>& notices) {
  if (lowercase(model.chip).starts_with("ascend")) return model.chip;
  std::string guess = "Ascend310";
  if (std::ranges::count(built_in_socs(), model.soc) > 0) {
    const std::vector<std::string> aliases = load_soc(model.soc).aliases;
    if (!aliases.empty() && aliases.front().starts_with("Ascend")) guess = aliases.front();
  }
  notices.push_back(cat("an .om file runs only on the chip that it is built for, and ", guess,
                        " is a guess; give --soc-version the name that `npu-smi info` shows, such as Ascend310B4"));
  return guess;
}

enum class Gears : uint8_t { kNone, kBatch, kImageSize, kAnyDims };

/// The input shapes of several programs, as ATC takes them.
class GearedShapes {
 public:
  explicit GearedShapes(std::span<const Program> programs) : programs_(programs) {
    for (size_t input = 0; input < programs.front().inputs.size(); ++input) {
      for (size_t axis = 0; axis < shape(programs.front(), input).size(); ++axis) {
        const Axis place{.input = input, .axis = axis};
        const auto differs = [&](const Program& program) {
          return length(program, place) != length(programs.front(), place);
        };
        if (std::ranges::any_of(programs, differs)) open_.push_back(place);
      }
    }
    if (open_.empty()) return;
    kind_ = Gears::kAnyDims;
    if (only_batch_differs()) kind_ = Gears::kBatch;
    if (!only_image_size_differs()) return;
    kind_ = Gears::kImageSize;
    open_ = {{.input = open_.front().input, .axis = 2}, {.input = open_.front().input, .axis = 3}};
  }

  Gears kind() const { return kind_; }

  std::vector<std::string> flags() const {
    const Program& first = programs_.front();
    std::vector<std::string> inputs;
    for (size_t input = 0; input < first.inputs.size(); ++input) {
      Shape dims = shape(first, input);
      for (const Axis& place : open_) {
        if (place.input == input) dims[place.axis] = -1;
      }
      inputs.push_back(cat(first.inputs[input].name, ":", trimmed(to_string(dims), "[]")));
    }
    std::vector<std::string> flags{"--input_shape=" + join(inputs, ";")};
    if (kind_ == Gears::kBatch) flags.push_back("--dynamic_batch_size=" + lengths({open_.front()}, ","));
    if (kind_ == Gears::kImageSize) flags.push_back("--dynamic_image_size=" + lengths(open_, ";"));
    if (kind_ == Gears::kAnyDims)
      flags.insert(flags.end(), {"--dynamic_dims=" + lengths(open_, ";"), "--input_format=ND"});
    return flags;
  }

 private:
  struct Axis {
    size_t input, axis;
  };

  static const Shape& shape(const Program& program, size_t input) {
    return program.type(program.inputs[input].tensor).shape;
  }
  static int64_t length(const Program& program, const Axis& place) { return shape(program, place.input)[place.axis]; }

  std::string lengths(const std::vector<Axis>& places, std::string_view separator) const {
    std::vector<std::string> gears;
    for (const Program& program : programs_) {
      Shape dims;
      for (const Axis& place : places) dims.push_back(length(program, place));
      gears.push_back(trimmed(to_string(dims), "[]"));
    }
    return join(gears, separator);
  }

  bool only_batch_differs() const {
    return std::ranges::all_of(open_, [&](const Axis& place) {
      return place.axis == 0 && lengths({place}, ",") == lengths({open_.front()}, ",");
    });
  }

  /// ATC takes the pictures of an ONNX model for NCHW.
  bool only_image_size_differs() const {
    const size_t input = open_.front().input;
    return shape(programs_.front(), input).size() == 4 &&
           std::ranges::all_of(open_, [&](const Axis& place) { return place.input == input && place.axis >= 2; });
  }

  std::span<const Program> programs_;
  std::vector<Axis> open_;
  Gears kind_ = Gears::kNone;
};

/// The nodes of the float operations that the container has on the CPU, one on each line. Its verdict is for FP32
/// there: most are on the CPU because FP16 would spoil them, and the others were never checked for that.
std::string nodes_to_keep_in_fp32(const OnnxFile& file, std::span<const Program> programs) {
  std::set<std::string> operations;
  for (const Program& program : programs) {
    const auto is_real = [&](TensorId id) { return id != kAbsent && program.type(id).is_real(); };
    for (const Operation& operation : program.operations) {
      const bool has_floats =
          std::ranges::any_of(operation.inputs, is_real) || std::ranges::any_of(operation.outputs, is_real);
      if (!operation.cpu_reason.empty() && has_floats && !program.is_integer_layer(operation))
        operations.insert(operation.name);
    }
  }
  std::string lines;
  for (const onnx::NodeProto& node : file.model.graph().node()) {
    const auto label = file.labels.find(node.name());
    if (label != file.labels.end() && operations.contains(label->second)) lines += node.name() + "\n";
  }
  return lines;
}

std::optional<std::string> aipp_file(const Model& model, const Program& program, Gears gears,
                                     std::vector<std::string>& notices) {
  if (!model.preprocessing) return std::nullopt;
  if (gears == Gears::kAnyDims) {
    notices.emplace_back("there is no AIPP file, since ATC takes none with --dynamic_dims; preprocess in the app");
    return std::nullopt;
  }
  return to_aipp(*model.preprocessing, program.type(program.inputs.front().tensor), gears == Gears::kImageSize,
                 notices);
}

}  // namespace

ExportedFiles to_ascend(const Model& model, const std::vector<Program>& programs, size_t first,
                        const std::string& path) {
  ExportedFiles exported;
  std::vector<OnnxFile> gears;
  gears.reserve(programs.size());
  for (const Program& program : programs) gears.push_back(write_onnx(program, OnnxDialect::kAscend));
  std::optional<OnnxFile> merged = gears.size() > 1 ? merge_gears(gears) : std::nullopt;
  if (gears.size() > 1 && !merged) {
    exported.notices.push_back(cat("the ", gears.size(),
                                   " shapes need different operators, so they cannot be the gears of one file. This is "
                                   "shape 0; choose another with --shape"));
  }
  OnnxFile& file = merged ? *merged : gears.front();
  const std::span<const Program> included(programs.data(), merged ? programs.size() : 1);
  const GearedShapes shapes(included);

  const std::string stem = std::filesystem::path(path).replace_extension().string();
  exported.files.push_back({.path = path, .content = file.serialize(ExportNotes::of(model, included, first).text())});
  exported.atc_command = {"atc", "--model=" + path,
                          "--framework=5",  // ONNX.
                          "--output=" + stem, "--soc_version=" + ascend_chip(model, exported.notices)};
  std::ranges::copy(shapes.flags(), std::back_inserter(exported.atc_command));
  const auto add_file = [&](const char* flag, const char* extension, const std::string& content) {
    exported.files.push_back({.path = stem + extension, .content = content});
    exported.atc_command.push_back(cat(flag, "=", stem, extension));
  };
  if (const auto aipp = aipp_file(model, programs.front(), shapes.kind(), exported.notices))
    add_file("--insert_op_conf", ".aipp.cfg", *aipp);
  if (const std::string names = nodes_to_keep_in_fp32(file, included); !names.empty())
    add_file("--keep_dtype", ".keep_dtype.cfg", names);
  if (model.soc == "cpu") {
    exported.notices.emplace_back(
        "ATC computes floats in FP16, and the container was not checked for that; convert with an Ascend --soc");
  }
  return exported;
}

}  // namespace omf
