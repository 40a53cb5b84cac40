#include "converter/export/export.h"

#include <filesystem>

#include "converter/report/report.h"
#include "format/file.h"
#include "runtime-lite/strided.h"
#include "support/text.h"

namespace omf {
namespace {

std::string atc_command(const std::string& output, const Model& model, const Program& program) {
  std::vector<std::string> shapes;
  for (const Port& port : program.inputs) {
    const std::string dims = to_string(program.type(port.tensor).shape);
    shapes.push_back(cat(port.name, ":", dims.substr(1, dims.size() - 2)));
  }
  const bool built_in = std::ranges::count(built_in_socs(), model.soc) > 0;
  const std::vector<std::string> names = built_in ? load_soc(model.soc).aliases : std::vector<std::string>();
  const std::string chip = !names.empty() && names.front().starts_with("Ascend") ? names.front() : "Ascend310";
  return shell_command({"atc", "--model=" + output, "--framework=5",
                        "--output=" + std::filesystem::path(output).replace_extension().string(),
                        "--soc_version=" + chip, "--input_shape=" + join(shapes, ";")});
}

}  // namespace

Tensor transposed(const Tensor& tensor, const Shape& order) {
  TensorType type = tensor.type().with_shape(permuted(tensor.shape(), order));
  if (type.encoding.scales.size() > 1) type.encoding = Encoding::int8({1});  // They may no longer lie along axis 0.
  return {type, Bytes::create(type.bytes(), [&](uint8_t* out) {
            if (type.elements() > 0)
              StridedView(type.shape, permuted(strides_of(tensor.shape()), order))
                  .gather(tensor.data<uint8_t>(), type.element_bytes(), 0, type.elements(), out);
          })};
}

void for_each_operation(const Program& program, const std::function<void(const Operation&)>& emit) {
  std::map<std::string, std::vector<std::string>> refused;
  for (const Operation& operation : program.operations) {
    try {
      emit(operation);
    } catch (const Error& error) {
      refused[error.what()].push_back(cat("'", operation.name, "'"));
    }
  }
  std::string message;
  for (const auto& [reason, names] : refused) message += cat("\n  ", reason, "\n    at ", join(names));
  if (!refused.empty()) unsupported("some operations cannot be exported; cut them off with --outputs", message);
}

std::string export_container(const ExportOptions& options, const Host& host) {
  check_choice("--format", options.format, {"onnx", "ascend", "ms"});
  check_writable(options.output);
  require(std::filesystem::weakly_canonical(options.output) != std::filesystem::weakly_canonical(options.container),
          options.output, " is the container itself; choose another name");
  ContainerInfo info;
  const Model model = open_container(options.container, options.keys, &info);
  require(options.shape < model.programs.size(), "--shape counts from 0, and the container has ",
          model.programs.size());
  const Program& program = model.programs[options.shape];

  const std::string file = options.format == "ms"
                               ? to_mindspore_lite(program)
                               : to_onnx(program, options.format == "onnx" ? OnnxDialect::kQdq : OnnxDialect::kAscend);
  write_file(options.output, file);
  if (info.is_encrypted) host.notice(options.output + " is not encrypted");
  if (model.programs.size() > 1)
    host.notice(cat("this is shape ", options.shape, " of ", model.programs.size(), "; choose another with --shape"));
  if (model.preprocessing) host.notice("image preprocessing is not exported; `omforge inspect` shows it");
  const std::string wrote = cat("Wrote ", options.output, " (", readable_bytes(std::ssize(file)), ")\n");
  return printable(options.format != "ascend" ? wrote
                                              : cat(wrote, "Next, with the chip that `npu-smi info` names:\n  ",
                                                    atc_command(options.output, model, program), "\n"));
}

}  // namespace omf
