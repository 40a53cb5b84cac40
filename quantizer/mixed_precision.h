#pragma once

#include "quantizer/analysis.h"

namespace omf {

/// Something that could stay in float: some layers, or else one site that would be stored.
struct Suspect {
  std::vector<const Node*> layers;
  size_t site = SIZE_MAX;  ///< For layers, that of their input, if there is just one.
  double loss = 0;         ///< When it alone is quantized.
  double effort = 0;       ///< What keeping it in float costs, as a share of the whole graph.
  double macs = 0;         ///< As a share of the whole graph.
  bool spared = false;
};

/// The INT8 layers in at most `most` groups of neighbours, which bounds the trials on a very deep graph.
std::vector<std::vector<const Node*>> layer_groups(const Graph& graph, const QuantPlan& plan, size_t most);

/// Finds where the error comes from, and keeps in float what removes the most of it for the least compute.
class MixedPrecision {
 public:
  /// Measures every suspect alone. Both references must outlive this.
  MixedPrecision(Analysis& analysis, QuantPlan& plan, const SampleSet& samples, const Workers& workers);

  /// Tries the other range rules on the inputs of the worst layers, and adopts those that are clearly better.
  void refine_ranges();

  /// Spares the suspects whose share of the error is far above their share of the compute.
  bool spare_bargains();
  /// Spares more, best first, until a `fraction` of the present loss should be left, or the share of
  /// multiply-accumulates in float would pass `most_float`. False if it spared nothing.
  bool spare_down_to(double fraction, double most_float);
  /// Gives FP16 weights to every float layer. False if they all had them.
  bool widen_all_weights();

 private:
  QuantPlan trial(const Suspect& suspect) const;
  void find_suspects();
  void rank();
  double remaining_loss() const;
  void spare(Suspect& suspect);

  Analysis& analysis_;
  QuantPlan& plan_;
  const SampleSet& samples_;
  const Workers& workers_;
  std::vector<std::string> names_;
  std::vector<Suspect> suspects_;
  double float_share_;
  int64_t spare_weight_bytes_ = 0;
};

}  // namespace omf
