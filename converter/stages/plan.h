#pragma once

#include <functional>
#include <optional>

#include "converter/stages/place.h"
#include "quantizer/plan.h"

/// Stage 4: what is quantized, and how.
namespace omf {

/// The quantization that is done, which is not always the one that was asked for.
struct QuantScheme {
  QuantMode mode = QuantMode::kNone;
  bool comes_with_model = false;        ///< The source model has scales of its own. `mode` is for its float layers.
  std::vector<std::string> keep_float;  ///< Globs.
  bool fp16_arithmetic = false;
  std::optional<ExportFormat> for_export;

  /// As containers and reports spell it.
  std::string name() const;
  bool has_integer_weights() const { return mode != QuantMode::kNone && mode != QuantMode::kFp16; }
};

/// Falls back where what was asked for would need invented ranges, or would undo the model's own.
QuantScheme choose_scheme(const ConvertOptions& options, const PreparedModel& model, const Host& host,
                          Warnings& warnings);

struct PlannedQuantization {
  QuantPlan plan;  ///< It has no layers unless activations are quantized.
  CalibrationReport report;
  bool used_reported_samples = false;
};

/// The size of the container that a plan would give.
using ContainerSize = std::function<int64_t(const QuantPlan&)>;

/// For QuantMode::kInt8: fits the `saved` plan of a parameter file again, or searches for one on the calibrated shape.
PlannedQuantization plan_int8(const ConvertOptions& options, const Soc& soc, const PlacedModel& model,
                              const OpenedSamples& samples, const std::optional<QuantPlan>& saved,
                              const ContainerSize& container_size, const Host& host, Warnings& warnings);

/// Carries out the scheme and its plan on a graph that has been equalized by the plan's gains.
Graph apply_scheme(Graph equalized, const QuantScheme& scheme, const QuantPlan& plan);

}  // namespace omf
