#pragma once

#include <optional>
#include <string>
#include <vector>

#include "converter/choices.h"
#include "converter/frontend/dimensions.h"
#include "format/keys.h"
#include "format/program.h"

namespace omf {

struct ExportOptions {
  std::string container, output;
  ExportFormat format = ExportFormat::kOnnx;
  /// Which of the container's input shapes. By default the first, or for kAscend all of them.
  std::optional<size_t> shape;
  std::string chip;      ///< For kAscend, in place of the container's.
  NamedLengths lengths;  ///< For a container with ranges.
  std::string precision;
  OpenKeys keys;
};

struct Exported {
  struct File {
    std::string path;
    int64_t bytes = 0;
  };

  std::vector<File> files;               ///< The model, and then those that go with it.
  std::vector<std::string> notices;      ///< What the container has and the file lacks.
  std::vector<std::string> atc_command;  ///< For kAscend: the command that compiles the file.
};

/// Writes a container's model for another stack. See docs/export.md.
Exported export_container(const ExportOptions& options);

/// Throws what export_container() would, if the format cannot express the model.
void check_exportable(const Model& model, ExportFormat format);

}  // namespace omf
