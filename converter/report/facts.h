#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "format/program.h"
#include "quantizer/layer_errors.h"

/// What can be read off a model without running it.
namespace omf {

struct ImportedModel;

struct SourceFacts {
  std::string file_name, format, format_version, producer;
  int64_t bytes = 0;  ///< With its external data.
  std::map<std::string, int> operator_counts;

  static SourceFacts of(const std::string& path, const ImportedModel& imported);
};

struct OperationReport {
  std::string name, op;
  Device device = Device::kCpu;
  DType precision = DType::kFloat32;   ///< What it computes in. Quantized arithmetic counts as kInt8.
  std::optional<std::string> weights;  ///< How a layer's weights are stored: "fp16", "int4".
  int64_t multiply_accumulates = 0;
  std::string cpu_reason;
  // Only a conversion knows these.
  std::string float_reason;
  std::optional<LayerError> error;

  bool is_layer() const { return weights.has_value(); }
  bool is_int8() const { return precision == DType::kInt8; }
};

/// The program for one input shape.
struct ShapeFacts {
  std::string name;
  std::vector<OperationReport> operations;
  std::vector<Partition> partitions;
  int64_t multiply_accumulates = 0;
  double int8_share = 0, npu_share = 0;  ///< Of the multiply-accumulates.

  size_t npu_partitions() const;
  /// Per reason, the operations that it keeps off the NPU.
  std::map<std::string, std::vector<std::string>> cpu_fallbacks() const;
};

/// A shape as it is at the two ends of some ranges: "[1,1..256]".
std::string shape_name(const Shape& top, const Shape& bottom);
/// The shapes of a program's inputs: "[1,3,224,224]".
std::string shape_name(const Program& program);

struct ModelFacts {
  std::string soc, quantization, postprocess;
  /// Once loaded: the CPU keeps them all, and widens what it uses neither as INT8 nor packed.
  int64_t weight_bytes = 0;
  int64_t arena_bytes = 0, peak_live_bytes = 0, state_bytes = 0;
  std::vector<ShapeFacts> shapes;

  static ModelFacts of(const Model& model);
  /// What --max-memory limits.
  int64_t memory_bytes() const { return weight_bytes + arena_bytes + state_bytes; }
  /// The shape that reports describe in detail.
  const ShapeFacts& first_shape() const { return shapes.front(); }
};

}  // namespace omf
