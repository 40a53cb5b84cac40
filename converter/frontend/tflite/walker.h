#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "converter/frontend/load_model.h"
#include "converter/frontend/lowering/refusals.h"
#include "converter/frontend/tflite/rules.h"
#include "converter/frontend/tflite/variables.h"

namespace omf::tflite {

/// The operators of a subgraph that `outputs` or some variable depend on, in order.
std::vector<const schema::Operator*> needed_operators(const ModelFile& file, const Subgraph& graph,
                                                      const Shape& outputs);

/// Hands each operator of a subgraph to its import rule. It inlines the subgraphs that those call.
class Walker {
 public:
  Walker(const ModelFile& file, ImportBuilder& b, ImportedModel& model, int64_t max_trips)
      : file_(file), b_(b), model_(model), max_trips_(max_trips), variables_(b, model.graph) {}

  /// The values of the tensors `outputs`, given those of the inputs by tensor. One error lists all that is refused.
  std::vector<ValueId> import(const Subgraph& graph, const std::map<int64_t, Operand>& inputs, const Shape& outputs);

 private:
  using Operands = std::vector<Operand>;
  /// Nothing stands for results that are unknown, because an operator on the way to them was refused.
  using MaybeOperands = std::optional<Operands>;

  /// One call of a subgraph.
  struct Frame {
    const Subgraph& graph;
    std::string prefix;  ///< For the names of its nodes.
    int depth = 0;
    std::map<int64_t, std::optional<Operand>> tensors;
  };

  MaybeOperands import_frame(Frame& frame, const Shape& outputs);
  void import_operator(Frame& frame, const schema::Operator& table);
  MaybeOperands find(Frame& frame, const Shape& tensors);
  Operand stored_operand(const Subgraph& graph, int64_t index);
  const ImportRule& rule_for(const schema::Operator& table) const;

  MaybeOperands lower(const Frame& frame, const std::string& name, const ImportRule& rule, SourceOperator& op);
  void correct_signed_weights(SourceOperator& op);
  Results apply_rule(const ImportRule& rule, SourceOperator& op);
  Operands held_results(const SourceOperator& op, const Results& results);
  MaybeOperands call(const Frame& caller, const std::string& name, int64_t subgraph, const Operands& arguments);
  MaybeOperands branch(const Frame& frame, const std::string& name, const SourceOperator& op);
  MaybeOperands loop(const Frame& frame, const std::string& name, const SourceOperator& op);
  MaybeOperands initialize(const Frame& frame, const std::string& name, const SourceOperator& op);
  void count_node();

  const ModelFile& file_;
  ImportBuilder& b_;
  ImportedModel& model_;
  int64_t max_trips_;
  Variables variables_;
  Refusals refusals_;
  std::map<const schema::Tensor*, StoredConstant> constants_, signed_weights_;
  int64_t constant_bytes_ = 0;
  size_t nodes_ = 0;
};

}  // namespace omf::tflite
