#include "quantizer/sites.h"

#include "calibration/runner.h"
#include "quantizer/disjoint_sets.h"

namespace omf {
namespace {

class SiteFinder {
 public:
  SiteFinder(const Graph& graph, const Statistics& statistics)
      : graph_(graph),
        names_(tensor_names(graph)),
        stats_(graph.values.size()),
        site_of_(graph.values.size()),
        sets_(graph.values.size()) {
    for (size_t id = 0; id < names_.size(); ++id) {
      if (statistics.contains(names_[id])) stats_[id] = &statistics.at(names_[id]);
    }
  }

  std::vector<Site> run() {
    for (const Node& node : graph_.nodes) {
      for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
        if (shares_range(node, operand)) sets_.unite(node.inputs[operand], node.output());
      }
    }
    for (const Port& port : graph_.inputs) add_member(port.tensor, nullptr);
    for (const Node& node : graph_.nodes) {
      for (const ValueId id : node.outputs) add_member(id, &node);
    }
    for (const Port& port : graph_.outputs) {
      if (Site* site = find(port.tensor)) site->storable = false;
    }
    // Backward, so that what a reader leads to is known.
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      for (size_t operand = 0; operand < node->inputs.size(); ++operand) add_reader(*node, operand);
    }
    for (size_t index = 0; index < sites_.size(); ++index) {
      Site& site = sites_[index];
      // Rounding for the side readers alone only pays for a large result of a layer. What was computed in float has a
      // float form anyway.
      const bool pays = site.layers.empty() ? !site.side_layers.empty() && origins_[index] == kFeatureMap
                                            : !site.has_side_readers || origins_[index] != kFloatOnly;
      site.storable &= pays && site.finite;
    }
    return std::move(sites_);
  }

 private:
  /// Where a site's values come from; the last of these that applies to any source.
  enum Origin : uint8_t { kFeatureMap, kOther, kFloatOnly };

  Site* find(ValueId id) {
    return id != kAbsent && stats_[id] != nullptr ? &sites_[site_of_[sets_.find(id)] - 1] : nullptr;
  }

  bool shares_range(const Node& node, size_t operand) const {
    constexpr float kMostSpread = 4;  // Beyond this, a part is better off with a scale of its own.
    const ValueId id = node.inputs[operand];
    const bool moves =
        quant_rule(node.op) == QuantRule::kMoves || node.as<Pad>() != nullptr || node.as<Concat>() != nullptr;
    if (!moves || id == kAbsent || stats_[id] == nullptr || stats_[node.output()] == nullptr) return false;
    const auto [narrow, wide] = std::minmax({stats_[id]->range().width(), stats_[node.output()]->range().width()});
    return wide <= kMostSpread * narrow && stats_[id]->finite == stats_[node.output()]->finite;
  }

  void add_member(ValueId id, const Node* producer) {
    if (stats_[id] == nullptr) return;
    size_t& number = site_of_[sets_.find(id)];
    if (number == 0) {
      sites_.emplace_back();
      origins_.push_back(kFeatureMap);
      number = sites_.size();
    }
    Site& site = sites_[number - 1];
    site.tensors.push_back(names_[id]);
    site.observed = site.observed.merged(stats_[id]->range());
    site.finite &= stats_[id]->finite;
    const auto is_member = [&](ValueId input) {
      return input == kAbsent || !graph_.type(input).is_real() || sets_.find(input) == sets_.find(id);
    };
    if (producer != nullptr && !producer->is_layer() && std::ranges::all_of(producer->inputs, is_member) &&
        graph_.type(producer->inputs[0]).is_real())
      return;
    const TensorType& type = graph_.type(id);
    site.sources.push_back(id);
    site.elements += type.elements();
    const Origin origin = producer == nullptr || quant_rule(producer->op) == QuantRule::kNever ? kFloatOnly
                          : producer->is_layer() && type.elements() > type.channels()          ? kFeatureMap
                                                                                               : kOther;
    origins_[number - 1] = std::max(origins_[number - 1], origin);
  }

  /// Operators that are about linear, so that a rounded input costs them no more than it costs a layer.
  static bool tolerates_rounding(const Node& node) {
    if (const auto* binary = node.as<Binary>()) return binary->kind <= BinaryKind::kMul;
    if (const auto* reduce = node.as<Reduce>()) return reduce->kind == ReduceKind::kMean;
    return node.as<AveragePool2d>() != nullptr || node.as<Resize>() != nullptr || node.as<Concat>() != nullptr ||
           node.is(UnaryKind::kClip);
  }

  void add_reader(const Node& node, size_t operand) {
    Site* site = find(node.inputs[operand]);
    if (site == nullptr || shares_range(node, operand)) return;
    if (node.is_layer() && operand == Layer::kInput) return site->layers.push_back(node.name);
    site->has_side_readers = true;
    if (node.is_layer()) return site->side_layers.push_back(node.name);
    const Site* next = tolerates_rounding(node) ? find(node.output()) : nullptr;
    if (next == nullptr || (next->layers.empty() && !(next->storable && !next->side_layers.empty()))) {
      site->storable = false;
    } else if (graph_.type(node.output()).elements() > graph_.type(node.output()).channels() ||
               site->side_layers.empty()) {
      // A pooled vector that feeds a gate is a detour; the layer that counts is the one behind the gate.
      site->side_layers.push_back(next->layers.empty() ? next->side_layers.front() : next->layers.front());
    }
  }

  const Graph& graph_;
  std::vector<std::string> names_;
  std::vector<const TensorStats*> stats_;
  std::vector<size_t> site_of_;  ///< Per set, its site's index plus one.
  DisjointSets sets_;
  std::vector<Site> sites_;
  std::vector<Origin> origins_;
};

}  // namespace

std::vector<Site> find_sites(const Graph& graph, const Statistics& statistics) {
  return SiteFinder(graph, statistics).run();
}

void set_range(QuantPlan& plan, const Site& site, const Range& range, const std::string& rule) {
  for (const std::string& name : site.tensors)
    plan.tensors[name] = {range, site.observed, rule, plan.tensors[name].stored};
}

void set_stored(QuantPlan& plan, const Site& site, bool stored) {
  for (const std::string& name : site.tensors) plan.tensors.at(name).stored = stored && plan.stores_tensors;
}

void decide_storage(QuantPlan& plan, const std::vector<Site>& sites) {
  const auto is_int8 = [&](const std::string& layer) {
    return plan.layers.contains(layer) && plan.layers.at(layer).int8;
  };
  for (const Site& site : sites) {
    if (!site.matters()) continue;
    const bool wanted = std::ranges::all_of(site.layers.empty() ? site.side_layers : site.layers, is_int8);
    set_stored(plan, site, site.storable && !site.kept_float && wanted);
  }
}

}  // namespace omf
