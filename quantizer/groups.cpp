#include "quantizer/groups.h"

#include <algorithm>
#include <map>
#include <set>

#include "quantizer/disjoint_sets.h"
#include "quantizer/recipe/budget.h"

namespace omf {
namespace {

/// Whether a tensor has many positions, unlike the one vector that global pooling leaves.
bool is_feature_map(const TensorType& type) { return type.elements() > type.channels(); }

/// Whether a node is one that a layer would apply to its sums, had the two not been split.
bool is_activation(const Node& node) {
  return node.is(BinaryKind::kPRelu) || (node.as<Unary>() != nullptr && node.as<Unary>()->function.fusable());
}

class GroupFinder {
 public:
  GroupFinder(const Graph& graph, const Statistics& statistics, Sharing sharing)
      : graph_(graph),
        sharing_(sharing),
        names_(tensor_names(graph)),
        stats_(graph.values.size()),
        sets_(graph.values.size()) {
    for (size_t id = 0; id < names_.size(); ++id) {
      const auto found = statistics.find(names_[id]);
      if (found != statistics.end()) stats_[id] = &found->second;
    }
  }

  std::vector<QuantizationGroup> find() && {
    unite_tensors_that_share_a_range();
    for (const Port& port : graph_.inputs) add_member(port.tensor, nullptr);
    for (const Node& node : graph_.nodes) {
      for (const ValueId id : node.outputs) add_member(id, &node);
    }
    // The caller of the model gets its outputs in float.
    for (const Port& port : graph_.outputs) {
      if (QuantizationGroup* group = group_of(port.tensor)) group->producers_may_quantize = false;
    }
    // Backward, so that it is known what each reader leads to.
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      for (size_t operand = 0; operand < node->inputs.size(); ++operand) add_reader(*node, operand);
    }
    for (size_t index = 0; index < groups_.size(); ++index) {
      QuantizationGroup& group = groups_[index];
      if (!group.finite || !quantizing_early_pays(group, producers_[index])) group.producers_may_quantize = false;
    }
    round_results_of_heavy_layers();
    return std::move(groups_);
  }

 private:
  /// What computes the sources of a group.
  struct Producers {
    bool all_are_layers_with_feature_maps = true;
    bool some_need_one_format = false;
    int64_t dependent_products = 0;       ///< The multiply-accumulates of the group's dependent_writers.
    bool some_write_only_floats = false;  ///< As a model input or a Softmax does.
  };

  bool has_statistics(ValueId id) const { return id != kAbsent && stats_[id] != nullptr; }

  QuantizationGroup* group_of(ValueId id) {
    return has_statistics(id) ? &groups_[group_of_set_.at(sets_.find(id))] : nullptr;
  }

  /// Whether an operand belongs to the same group as the node's result.
  bool shares_range(const Node& node, size_t operand) const {
    // A tensor that would lose more than two bits to the other's range is better off with a scale of its own.
    constexpr float kMostWidthRatio = 4;
    const ValueId id = node.inputs[operand];
    const bool copies_bytes = graph_.value_rule(node) == ValueRule::kCopied && quant_rule(node.op) != QuantRule::kNever;
    if (!copies_bytes || !has_statistics(id) || !has_statistics(node.output())) return false;
    const TensorStats& input = *stats_[id];
    const TensorStats& result = *stats_[node.output()];
    const auto [narrow, wide] = std::minmax({input.range().width(), result.range().width()});
    const bool are_alike = sharing_ == Sharing::kWhereverPossible || wide <= kMostWidthRatio * narrow;
    return are_alike && input.finite == result.finite;
  }

  void unite_tensors_that_share_a_range() {
    for (const Node& node : graph_.nodes) {
      for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
        if (shares_range(node, operand)) sets_.unite(node.inputs[operand], node.output());
      }
    }
  }

  /// Whether a tensor has values that do not come from other members of its group. A model input has no producer.
  bool is_source(ValueId id, const Node* producer) {
    if (producer == nullptr || producer->is_layer() || !graph_.type(producer->inputs[0]).is_real()) return true;
    return std::ranges::any_of(producer->inputs, [&](ValueId input) {
      return input != kAbsent && graph_.type(input).is_real() && sets_.find(input) != sets_.find(id);
    });
  }

  void add_member(ValueId id, const Node* producer) {
    if (!has_statistics(id)) return;
    const auto [entry, is_new_group] = group_of_set_.try_emplace(sets_.find(id), groups_.size());
    if (is_new_group) {
      groups_.emplace_back();
      producers_.emplace_back();
    }
    QuantizationGroup& group = groups_[entry->second];
    group.tensors.push_back(names_[id]);
    group.observed = group.observed.merged(stats_[id]->range());
    group.finite = group.finite && stats_[id]->finite;
    if (!is_source(id, producer)) return;

    group.sources.push_back(id);
    group.source_elements += graph_.type(id).elements();
    Producers& producers = producers_[entry->second];
    const bool is_layer = producer != nullptr && producer->is_layer();
    if (!is_layer || !is_feature_map(graph_.type(id))) producers.all_are_layers_with_feature_maps = false;
    if (producer == nullptr || quant_rule(producer->op) == QuantRule::kNever) producers.some_write_only_floats = true;
    if (producer == nullptr || !graph_.needs_one_format(*producer)) return;
    producers.some_need_one_format = true;
    if (!is_layer) return;
    group.dependent_writers.push_back(producer->name);
    producers.dependent_products += graph_.multiply_accumulates(*producer);
  }

  /// A layer that a group's values reach while they can stay in 8 bits, or null.
  static const std::string* layer_reached_by(const QuantizationGroup* group) {
    if (group == nullptr) return nullptr;
    if (!group->direct_layers.empty()) return &group->direct_layers.front();
    if (group->producers_may_quantize && !group->indirect_layers.empty()) return &group->indirect_layers.front();
    return nullptr;
  }

  void add_reader(const Node& node, size_t operand) {
    QuantizationGroup* group = group_of(node.inputs[operand]);
    if (group == nullptr || shares_range(node, operand)) return;
    if (node.is_layer() && operand == Layer::kInput) {
      group->direct_layers.push_back(node.name);
      return;
    }
    group->has_other_readers = true;
    if (node.is_layer()) {
      group->indirect_layers.push_back(node.name);
      return;
    }
    // Rounding for any other reader is only harmless if its result is about to be rounded for a layer anyway.
    const bool tolerates_rounding = node.precision_need(operand) == PrecisionNeed::kEightBits ||
                                    (graph_.mixed_formats != MixedFormats::kAnywhere && is_activation(node));
    const std::string* next_layer = tolerates_rounding ? layer_reached_by(group_of(node.output())) : nullptr;
    if (next_layer == nullptr) {
      group->producers_may_quantize = false;
      return;
    }
    // In a squeeze-and-excitation block, credit the layer after the multiplication, and not the small ones that compute
    // its factors from a pooled vector.
    const bool is_squeeze = !is_feature_map(graph_.type(node.output())) && !group->indirect_layers.empty();
    if (!is_squeeze) group->indirect_layers.push_back(*next_layer);
  }

  /// A layer that cannot mix formats has to compute in float if its readers are to get floats. That is the better
  /// choice for a light one, such as a classifier's last. A heavy one rounds its result, unless a reader needs more
  /// than FP16.
  void round_results_of_heavy_layers() {
    if (graph_.mixed_formats == MixedFormats::kAnywhere) return;
    double all_products = 0;
    std::set<const QuantizationGroup*> with_exacting_readers;
    for (const Node& node : graph_.nodes) {
      all_products += static_cast<double>(graph_.multiply_accumulates(node));
      for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
        const PrecisionNeed need = node.precision_need(operand);
        if (need == PrecisionNeed::kTinyValues || need == PrecisionNeed::kAllDigits)
          with_exacting_readers.insert(group_of(node.inputs[operand]));
      }
    }
    for (size_t index = 0; index < groups_.size(); ++index) {
      QuantizationGroup& group = groups_[index];
      const bool is_heavy =
          static_cast<double>(producers_[index].dependent_products) > RecipeBudget::kDefaultFloatShare * all_products;
      const bool has_other_sources = group.sources.size() > group.dependent_writers.size();
      if (!is_heavy || has_other_sources || !group.finite || with_exacting_readers.contains(&group)) continue;
      if (!group.producers_may_quantize) group.has_other_readers = true;  // Be it only the model's caller.
      group.producers_may_quantize = true;
    }
  }

  /// Writing a group in 8 bits saves memory traffic, and costs its other readers precision.
  static bool quantizing_early_pays(const QuantizationGroup& group, const Producers& producers) {
    if (group.direct_layers.empty()) {
      // No layer needs it in 8 bits, so only a large tensor that a layer can round for free is worth it.
      // But a producer that cannot mix formats would have to compute in float to write floats.
      const bool is_cheap = producers.all_are_layers_with_feature_maps;
      return !group.indirect_layers.empty() &&
             (is_cheap || (producers.some_need_one_format && !producers.some_write_only_floats));
    }
    // Where the floats exist in any case, the other readers may as well have them.
    return !(group.has_other_readers && producers.some_write_only_floats);
  }

  const Graph& graph_;
  Sharing sharing_;
  std::vector<std::string> names_;
  std::vector<const TensorStats*> stats_;  ///< Per value, or null.
  DisjointSets sets_;                      ///< Of values.
  std::map<size_t, size_t> group_of_set_;
  std::vector<QuantizationGroup> groups_;
  std::vector<Producers> producers_;  ///< Per group.
};

}  // namespace

std::vector<QuantizationGroup> find_groups(const Graph& graph, const Statistics& statistics, Sharing sharing) {
  return GroupFinder(graph, statistics, sharing).find();
}

void set_range(QuantPlan& plan, const QuantizationGroup& group, const Range& range, const std::string& rule) {
  for (const std::string& name : group.tensors) {
    TensorPlan& tensor = plan.tensors[name];
    tensor.range = range;
    tensor.observed = group.observed;
    tensor.rule = rule;
  }
}

bool is_quantized_by_producers(const QuantPlan& plan, const QuantizationGroup& group) {
  return plan.tensors.at(group.tensors.front()).quantized_by_producer;
}

void set_quantized_by_producers(QuantPlan& plan, const QuantizationGroup& group, bool quantized) {
  for (const std::string& name : group.tensors) plan.tensors.at(name).quantized_by_producer = quantized;
}

void feed_float_layers_in_float(QuantPlan& plan, const std::vector<QuantizationGroup>& groups) {
  const auto is_integer = [&](const std::string& layer) { return plan.layers.at(layer).is_integer(); };
  for (const QuantizationGroup& group : groups) {
    if (group.needs_range() && !std::ranges::all_of(group.layers_served(), is_integer)) {
      set_quantized_by_producers(plan, group, false);
    }
  }
}

}  // namespace omf
