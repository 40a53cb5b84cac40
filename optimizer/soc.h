#pragma once

#include <map>

#include "optimizer/graph.h"

namespace omf {

/// What an NPU can do with one operator.
struct OperatorSupport {
  bool int8 = false, per_tensor_weights = false;
  std::map<std::string, int64_t> limits;  ///< Keyed as in the profile: "max_stride".
  std::vector<std::string> only;          ///< Conditions that must all hold.
  bool sourced = false;
};

/// Rough speeds, for telling whether a partition pays.
struct CostFigures {
  double int8_tops, float_tflops, efficiency, memory_gb_s, transfer_gb_s, launch_us;
  double cpu_int8_gmac_s, cpu_float_gmac_s, cpu_memory_gb_s;
};

/// A target, as described by a JSON profile; see docs/targets.md.
struct Soc {
  std::string name, description;
  std::vector<std::string> aliases;  ///< Globs of vendor spellings. The first is a whole name.
  bool has_npu = false;
  bool half_precision = false;  ///< The NPU has no FP32.
  bool int8_between_layers = true, gain_after_activation = true;
  MixedFormats mixed_formats = MixedFormats::kAnywhere;
  std::string backend;  ///< The runtime's backend that drives the NPU, if it has one. Its rules count as well.
  std::optional<CostFigures> cost;
  std::map<std::string, OperatorSupport> operators;

  /// Every reason why the NPU cannot run a node. Empty if it can.
  std::vector<std::string> objections(const Graph& graph, const Node& node) const;
  bool supports(const Activation& function) const;
  /// What holds for a layer on the device that it is placed on.
  bool allows_int8(const Node& layer) const {
    return !layer.placement.on_npu() || operators.at(name_of(layer.op)).int8;
  }
  bool needs_per_tensor_weights(const Node& layer) const {
    return layer.placement.on_npu() && operators.at(name_of(layer.op)).per_tensor_weights;
  }
};

/// The keys of OperatorSupport::limits, and the conditions of OperatorSupport::only.
std::vector<std::string> limit_names();
std::vector<std::string> condition_names();

std::vector<std::string> built_in_socs();
/// A built-in profile by its name or a vendor's, or the one in a .json file.
Soc load_soc(const std::string& name_or_path);
/// The whole profile as JSON, with what it extends filled in.
std::string soc_to_json(const std::string& name_or_path);

}  // namespace omf
