#pragma once

#include <span>

#include "optimizer/soc.h"

namespace omf {

/// Estimates times, in microseconds, from a profile's figures. A node takes as long as its arithmetic or its memory
/// traffic, whichever is slower.
class CostModel {
 public:
  /// Both must outlive this.
  CostModel(const Graph& graph, const CostFigures& figures)
      : graph_(graph), figures_(figures), uses_(graph.use_counts()) {}

  double on_cpu(std::span<const size_t> nodes) const;
  /// As one partition: with its launch, and the transfer of what it reads from others and leaves for them.
  double on_npu(std::span<const size_t> nodes) const;

 private:
  double work(std::span<const size_t> nodes, double int8_gmac_s, double float_gmac_s, double memory_gb_s) const;

  const Graph& graph_;
  const CostFigures& figures_;
  std::vector<int> uses_;
};

struct Estimate {
  double partitioned_us = 0, cpu_only_us = 0;
};

/// Nothing, unless the profile has cost figures and some partition is on the NPU.
std::optional<Estimate> estimate(const Graph& graph, const std::vector<Partition>& partitions, const Soc& soc);

}  // namespace omf
