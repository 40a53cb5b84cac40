#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <variant>

#include "converter/frontend/lowering/refusals.h"
#include "converter/frontend/onnx/element_types.h"
#include "converter/frontend/onnx/sequences.h"
#include "optimizer/builder.h"

namespace omf {

/// The body of a branch or a loop.
struct Subgraph {
  size_t outputs = 0;
  /// Imports the body for these inputs, with `label` in front of its nodes' names, and gives its outputs. If a node
  /// is refused, it notes that in `refusals` and throws Refusals::Noted.
  std::function<std::vector<ValueId>(const std::vector<ValueId>& inputs, const std::string& label)> write_out;
  Refusals* refusals = nullptr;
  bool is_in_main_graph = false;  ///< Whether its node is, and so is reached in every run.
  int64_t max_trips = 0;          ///< See ImportOptions.
};

/// An ONNX node as its import rule sees it. An attribute that the rule does not read fails the import.
class SourceNode {
 public:
  /// std::monostate stands for the kinds that no rule reads.
  using Attribute = std::variant<std::monostate, int64_t, float, std::string, Shape, std::vector<float>,
                                 std::vector<std::string>, Tensor, Subgraph>;
  using Attributes = std::map<std::string, Attribute>;

  std::string op_type;
  int64_t opset = 0;
  std::vector<ValueId> inputs;
  std::vector<bool> wanted;  ///< Per output, whether anything reads it.
  Attributes attributes;
  const Graph* graph = nullptr;
  const Builder* builder = nullptr;
  Sequences* sequences = nullptr;
  /// By input, the ONNX element type of those constants that are held in a wider one.
  std::map<size_t, int64_t> narrow_types;

  bool has(size_t input) const { return input < inputs.size() && inputs[input] != kAbsent; }
  bool wants(size_t output) const { return output < wanted.size() && wanted[output]; }
  /// An input that has to be there, and be a tensor.
  ValueId operator[](size_t input) const;
  /// The same, or kAbsent.
  ValueId optional(size_t input) const { return has(input) ? (*this)[input] : kAbsent; }
  /// All inputs, which have to be tensors.
  std::vector<ValueId> tensors() const;
  const std::vector<ValueId>& sequence(size_t input) const;
  bool is_constant(size_t input) const { return graph->constant((*this)[input]) != nullptr; }
  /// An input whose value has to be known at conversion.
  const Tensor& constant(size_t input) const;
  /// The one element of such an input.
  float constant_float(size_t input) const;
  int64_t constant_int(size_t input) const;

  template <class T>
  std::optional<T> find(const std::string& name) const {
    const auto entry = attributes.find(name);
    if (entry == attributes.end()) return std::nullopt;
    read_->insert(name);
    require(std::holds_alternative<T>(entry->second), "attribute ", name, " has the wrong type");
    return std::get<T>(entry->second);
  }
  template <class T>
  T required(const std::string& name) const {
    require(attributes.contains(name), "attribute ", name, " is missing");
    return *find<T>(name);
  }
  int64_t integer(const std::string& name, int64_t fallback) const { return find<int64_t>(name).value_or(fallback); }
  bool flag(const std::string& name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  float real(const std::string& name, float fallback) const { return find<float>(name).value_or(fallback); }
  std::string text(const std::string& name, const char* fallback) const {
    return find<std::string>(name).value_or(fallback);
  }
  /// A string attribute that has to be one of `options`. The first is the default.
  template <class T>
  T choice(const std::string& name, std::initializer_list<std::pair<const char*, T>> options) const {
    const std::string chosen = text(name, options.begin()->first);
    for (const auto& [spelling, value] : options) {
      if (chosen == spelling) return value;
    }
    unsupported(name, "=", chosen, " is not supported");
  }
  /// A list that was an attribute before opset `since` and is an input from then on.
  std::optional<Shape> list(const std::string& name, size_t input, int64_t since) const;
  /// Refuses any value of an integer attribute but its default.
  void expect(const std::string& name, int64_t value) const;
  /// Accepts an attribute that cannot change the result.
  void ignore(const std::string& name) const { read_->insert(name); }

  void check_all_attributes_read() const;

 private:
  /// Copies share it, so that a rule can hand its node on to another.
  std::shared_ptr<std::set<std::string>> read_ = std::make_shared<std::set<std::string>>();
};

}  // namespace omf
