#pragma once

#include <string>
#include <vector>

#include "quantizer/plan.h"

namespace omf {

/// Tensors that share one range, because they hold the same values: moved about, max-pooled, padded or concatenated.
/// With one scale for all of them, those operators work on the bytes as they are. docs/quantization.md has a drawing.
struct QuantizationGroup {
  std::vector<std::string> tensors;
  std::vector<ValueId> sources;  ///< The members that bring values into the group. The others only pass them on.
  int64_t source_elements = 0;
  Range observed;
  bool finite = true;  ///< Whether all its values were, on the samples.

  /// The layers whose input is a member. If they are integer layers, they need it in 8 bits.
  std::vector<std::string> direct_layers;
  /// The layers that its values reach in another way: as a residual, or through a sum, a product or an average.
  std::vector<std::string> indirect_layers;
  /// The layers that compute a member, and that can only be integer layers if they write it in 8 bits.
  std::vector<std::string> dependent_writers;
  /// Whether anything but the input of a layer reads a member.
  bool has_other_readers = false;
  /// Whether the producers may write it in 8 bits: no reader needs its full precision, and it saves time.
  bool producers_may_quantize = true;

  /// Whether anything will ever be rounded to its range.
  bool needs_range() const { return finite && (!direct_layers.empty() || producers_may_quantize); }
  /// The layers that the group is quantized for. Once one of them is in float, the producers write floats.
  const std::vector<std::string>& layers_served() const {
    if (!direct_layers.empty()) return direct_layers;
    return dependent_writers.empty() ? indirect_layers : dependent_writers;
  }
};

/// Which of the tensors that hold the same values share a range.
enum class Sharing : uint8_t {
  kAmongLikeRanges,
  kWhereverPossible,  ///< The groups that there will be, once equalization has made their ranges alike.
};

/// Every tensor that has statistics is in one of the groups.
std::vector<QuantizationGroup> find_groups(const Graph& graph, const Statistics& statistics,
                                           Sharing sharing = Sharing::kAmongLikeRanges);

/// Gives all members of a group the same range.
void set_range(QuantPlan& plan, const QuantizationGroup& group, const Range& range, const std::string& rule);

/// Requires that the group has a range.
bool is_quantized_by_producers(const QuantPlan& plan, const QuantizationGroup& group);
void set_quantized_by_producers(QuantPlan& plan, const QuantizationGroup& group, bool quantized);

/// Has the producers write floats for every group that serves a layer which the plan keeps in float.
void feed_float_layers_in_float(QuantPlan& plan, const std::vector<QuantizationGroup>& groups);

}  // namespace omf
