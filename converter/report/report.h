#pragma once

#include <map>

#include "calibration/metrics/metrics.h"
#include "converter/options.h"
#include "format/container.h"
#include "optimizer/cost.h"
#include "quantizer/layer_errors.h"
#include "quantizer/quantize.h"
#include "support/text.h"

namespace omf {

struct OutputReport {
  std::string name;
  OutputAccuracy accuracy;
};

struct OperationReport {
  std::string name, op;
  Device device = Device::kCpu;
  std::string precision;  ///< What it computes in: int8, fp16, fp32, or an integer type.
  std::string weights;    ///< How its weights are stored, if it is a layer.
  int64_t multiply_accumulates = 0;
  std::string cpu_reason, float_reason;
  std::optional<LayerError> error;
};

struct GateResult {
  std::string flag, verdict;
  bool passed;
};

/// Everything that is known about a container. It holds no weights and no sample data.
struct Report {
  std::string model, container, soc, quantization, calibration_method;
  ContainerInfo file;
  int64_t model_bytes = 0;
  int64_t weight_memory = 0;  ///< Once loaded: the CPU widens what it does not use as INT8.
  int64_t arena_bytes = 0, peak_live_bytes = 0;

  // Of the first input shape.
  std::vector<OperationReport> operations;
  std::vector<Partition> partitions;
  int64_t multiply_accumulates = 0;
  double int8_share = 0, npu_share = 0;
  std::optional<Estimate> estimate;

  /// "evaluation", "calibration" or "synthetic".
  std::string sample_source;
  std::string reference = "the FP32 model";
  size_t samples = 0, calibration_samples = 0, traced_samples = 0;
  std::vector<OutputReport> outputs;
  std::vector<RecipeStep> recipe;
  std::vector<std::string> warnings;
  std::vector<GateResult> gates;

  /// Fills in what can be read off the model.
  void describe(const Model& loaded);
  void apply_gates(const Gates& limits);
  bool passed() const;
  size_t npu_partitions() const;
  /// Names the samples: "50 evaluation samples".
  std::string sample_phrase() const;
  /// Per reason, the operations that it keeps off the NPU.
  std::map<std::string, std::vector<std::string>> cpu_fallbacks() const;
};

/// One screen for a terminal.
std::string to_summary(const Report& report);
std::string to_json(const Report& report);
/// Short enough for a comment on a pull request.
std::string to_markdown(const Report& report);
/// One file that needs no network.
std::string to_html(const Report& report);

/// The same from a JSON report.
std::string html_of(std::string_view json);
/// A JSON report as it would be for a container at another path.
std::string with_container_path(std::string_view json, const std::string& path);

/// A program's partitions, for Graphviz.
std::string to_dot(const Program& program);
/// One line, which says that it is no measurement.
std::string describe(const Estimate& estimate);

/// Throws unless every path ends in .json, .md or .html and can be written.
void check_report_paths(const std::vector<std::string>& paths);
void write_reports(const Report& report, const std::vector<std::string>& paths);

/// A Markdown code span, inside which markup, links and mentions are only text.
std::string markdown_code(const std::string& name);
/// With U+FFFD for each byte that is not UTF-8.
std::string as_valid_utf8(const std::string& text);
}  // namespace omf
