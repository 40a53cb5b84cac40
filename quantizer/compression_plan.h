#pragma once

#include <map>
#include <string>
#include <vector>

#include "format/tensor.h"

namespace omf {

/// How finely weights are packed: the bits of a level, and the most levels that share a scale and a zero point. Those
/// two take 40 bits.
struct PackedFormat {
  int bits;
  int group;

  /// 8.3 bits a weight. With 256 levels, smaller groups would gain nothing that can be measured.
  static constexpr PackedFormat int8() { return {.bits = 8, .group = 128}; }
  /// 5.25 bits a weight. With 16 levels, a large weight must coarsen only a few others.
  static constexpr PackedFormat int4() { return {.bits = 4, .group = 32}; }
  /// 4.3 bits a weight: the last resort for meeting a limit.
  static constexpr PackedFormat coarse_int4() { return {.bits = 4, .group = 128}; }

  bool operator==(const PackedFormat&) const = default;
};

struct PackedWeights {
  PackedFormat format;
  Tensor rounded;  ///< Unset until it is fitted. A parameter file does not hold it.
};

/// By the name of the layer, or of the Gather, that reads the weights.
using Packing = std::map<std::string, PackedWeights>;

/// The channels that pruning leaves, ascending, by the name of the first layer that computes them.
using KeptChannels = std::map<std::string, std::vector<int64_t>>;

/// The decisions that make a model's weights fewer or narrower than a byte.
struct CompressionPlan {
  KeptChannels kept_channels;
  Packing packing;
};

}  // namespace omf
