#pragma once

#include <map>
#include <optional>
#include <set>
#include <variant>

#include "optimizer/graph.h"

namespace omf {

/// The element type that stands for an ONNX one, with double as float32. Throws if there is none.
DType dtype_from_onnx(int64_t onnx_type);

/// An ONNX node as its import rule sees it. An attribute that the rule does not read fails the import.
class SourceNode {
 public:
  /// std::monostate stands for the kinds that no rule reads.
  using Attribute = std::variant<std::monostate, int64_t, float, std::string, Shape, std::vector<float>,
                                 std::vector<std::string>, Tensor>;

  std::string op_type;
  int64_t opset = 0;
  std::vector<ValueId> inputs;
  std::vector<bool> wanted;  ///< Per output, whether anything reads it.
  std::map<std::string, Attribute> attributes;
  const Graph* graph = nullptr;

  bool has(size_t input) const { return input < inputs.size() && inputs[input] != kAbsent; }
  bool wants(size_t output) const { return output < wanted.size() && wanted[output]; }
  ValueId operator[](size_t input) const;
  /// An input whose value has to be known at conversion.
  const Tensor& constant(size_t input) const;
  /// The one element of such an input.
  float constant_float(size_t input) const;
  int64_t constant_int(size_t input) const;

  template <class T>
  std::optional<T> find(const std::string& name) const {
    const auto entry = attributes.find(name);
    if (entry == attributes.end()) return std::nullopt;
    read_.insert(name);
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
  void ignore(const std::string& name) const { read_.insert(name); }

  void check_all_attributes_read() const;

 private:
  mutable std::set<std::string> read_;
};

}  // namespace omf
