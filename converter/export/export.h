#pragma once

#include "converter/options.h"

namespace omf {

struct ExportOptions {
  std::string container, format, output;
  size_t shape = 0;  ///< Which of the container's input shapes.
  OpenKeys keys;
};

/// Writes a container's model for another stack, and says what to do next. See docs/export.md.
std::string export_container(const ExportOptions& options, const Host& host = {});

enum class OnnxDialect : uint8_t {
  kQdq,     ///< Standard.
  kAscend,  ///< With AscendQuant and AscendDequant around each INT8 layer, and floats between.
};

// Each throws with the names of all the operations that it cannot express.
std::string to_onnx(const Program& program, OnnxDialect dialect);
std::string to_mindspore_lite(const Program& program);

/// A constant with its axes in another order, in the same storage. Scales per channel are dropped.
Tensor transposed(const Tensor& tensor, const Shape& order);

/// Calls `emit` for each operation, and throws one error for all the calls that fail.
void for_each_operation(const Program& program, const std::function<void(const Operation&)>& emit);

}  // namespace omf
