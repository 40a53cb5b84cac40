#include "calibration/observations.h"

namespace omf {
namespace {

ValueSummary summary_of(const TensorStats& found) {
  ValueSummary summary{.magnitude = found.range().magnitude(), .rows = found.rows};
  for (size_t channel = 0; channel < found.channels(); ++channel) {
    summary.means.push_back(found.mean(channel));
    summary.variances.push_back(found.variance(channel));
  }
  return summary;
}

}  // namespace

Observations observations_of(const Graph& graph, const Statistics& statistics, bool from_real_samples) {
  const auto observed = [&statistics, names = tensor_names(graph)](ValueId id) {
    const auto found = statistics.find(names[id]);
    return found == statistics.end() ? ValueSummary{} : summary_of(found->second);
  };
  return {.of = observed, .from_real_samples = from_real_samples};
}

}  // namespace omf
