#pragma once

// A stand-in for OpenHarmony's Neural Network Runtime, written from its documents and sharing no code with the
// backend. It enforces their rules, and computes graphs with naive loops.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace stand_in {

/// Tests reach this through the exported function `stand_in_controls`.
struct Controls {
  std::string failing_function;  ///< Without "OH_NN".
  int rejected_operator = 0;
  int unbuildable_operator = 0;  ///< One that the device says it supports.
  int miscomputed_operator = 0;
  int unaddable_operator = 0;  ///< One that NNRt itself refuses, before any device is asked.
  bool has_fp16 = true;
  bool has_performance_modes = true;
  /// They follow a CPU in the list. Only those named "NPU_..." or "other" can build a graph.
  std::vector<std::string> accelerators{"NPU_0"};

  int runs = 0, live_objects = 0;
  int performance_mode = 0;  ///< Of the last model that has run.
  std::vector<std::string> broken_rules;
  std::map<std::string, int> calls;
};

enum DataType { kBool = 1, kInt8 = 2, kInt32 = 4, kInt64 = 5, kFloat32 = 11 };
using Dims = std::vector<int64_t>;

struct Tensor {
  int type = 0, tag = 0;
  Dims dims;
  std::vector<double> scales;
  std::vector<int32_t> zeros;
  std::string data;

  size_t count() const;
  size_t bytes() const { return count() * (type == kInt64 ? 8 : type <= kInt8 ? 1 : 4); }
  /// Dequantized. Several scales go with the first axis.
  std::vector<double> values() const;
  void assign(const std::vector<double>& values);
};

struct Node {
  int type;
  std::vector<uint32_t> attributes, inputs, outputs;
};

/// Throws std::logic_error unless a documented rule holds.
void rule(bool holds, const std::string& text);
void compute(const Node& node, std::vector<Tensor>& tensors);

}  // namespace stand_in
