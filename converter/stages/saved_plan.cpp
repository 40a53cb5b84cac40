#include "converter/stages/saved_plan.h"

#include <algorithm>

#include "quantizer/plan_file.h"

namespace omf {

std::optional<QuantPlan> read_saved_plan(const ConvertOptions& options, const QuantScheme& scheme, const Graph& whole) {
  if (options.quant_params.empty()) return std::nullopt;
  QuantPlan plan = read_plan_file(options.quant_params, whole);
  const auto expect = [&](bool fits, const char* remedy) {
    if (!fits) fail_as(ErrorKind::kUsage, options.quant_params, ": ", remedy);
  };
  const bool has_ranges = !plan.layers.empty();
  if (scheme.mode == QuantMode::kInt8) {
    expect(has_ranges || std::ranges::none_of(whole.nodes, &Node::is_layer),
           "it has no ranges for --quant=int8; give the --quant that it was saved with");
  } else {
    expect(!has_ranges, "these parameters need --quant=int8");
    expect(plan.compression.packing.empty() || scheme.has_integer_weights(),
           "these parameters need --quant=weight-int8 or weight-int4");
  }
  return plan;
}

}  // namespace omf
