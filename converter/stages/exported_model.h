#pragma once

#include <string>

#include "converter/host.h"
#include "format/program.h"

namespace omf {

/// An ONNX or TFLite file, as the container that it would be converted to for the CPU. If `omforge export` wrote it,
/// its notes give the preprocessing, the classes and the task. Its `heads` are then built anew, for the float model;
/// the file's own are part of its programs.
Model open_exported_model(const std::string& path, const Host& host, Warnings& warnings);

}  // namespace omf
