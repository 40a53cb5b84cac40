#pragma once

#include <functional>

#include "converter/stages/plan.h"

/// The end of stage 4: which weights stay packed in memory, and at how many bits.
namespace omf {

/// By how many bytes the container of a plan is above --max-size or --max-memory: zero or less if it meets both.
using ExcessOfPlan = std::function<int64_t(const QuantPlan&)>;

/// Adds the packing to `planned`, or rounds the weights for the one that it has from a parameter file.
///
/// With weights alone quantized, all are packed as --quant says, and then more coarsely until the limits are met. With
/// INT8 activations, the integer kernels hold a byte per weight however few levels it has. So to meet --max-memory,
/// some of the CPU's layers compute in float on packed 4-bit weights.
void plan_packing(const ConvertOptions& options, const QuantScheme& scheme, const PlacedModel& model,
                  const OpenedSamples& samples, const ExcessOfPlan& excess_of, const Host& host,
                  PlannedQuantization& planned);

}  // namespace omf
