#pragma once

#include <string>
#include <vector>

#include "converter/choices.h"
#include "converter/frontend/dimensions.h"
#include "format/keys.h"

namespace omf {

enum class ExportFormat : uint8_t {
  kOnnx,           ///< Standard, with QuantizeLinear and DequantizeLinear where the model is quantized.
  kAscend,         ///< ONNX as Huawei's compiler ATC takes a quantized model.
  kMindSporeLite,  ///< A .ms file.
  kTflite,         ///< For LiteRT.
};

constexpr NameTable<ExportFormat, 4> kExportFormats{{{"onnx", ExportFormat::kOnnx},
                                                     {"ascend", ExportFormat::kAscend},
                                                     {"ms", ExportFormat::kMindSporeLite},
                                                     {"tflite", ExportFormat::kTflite}}};

struct ExportOptions {
  std::string container, output;
  ExportFormat format = ExportFormat::kOnnx;
  size_t shape = 0;      ///< Which of the container's input shapes.
  NamedLengths lengths;  ///< For a container with ranges.
  OpenKeys keys;
};

struct Exported {
  int64_t bytes = 0;
  std::vector<std::string> notices;      ///< What the container has and the file lacks.
  std::vector<std::string> atc_command;  ///< For kAscend: the command that compiles the file.
};

/// Writes a container's model for another stack. See docs/export.md.
Exported export_container(const ExportOptions& options);

}  // namespace omf
