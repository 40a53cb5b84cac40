#include "optimizer/soc.h"

#include <array>
#include <cmath>

#include "runtime-lite/backend.h"
#include "runtime-lite/unfuse.h"

namespace omf {
namespace {

/// What a limit is measured on. An operator without windows has ones of size 1.
struct Extents {
  Window rows, cols;
  Shape input;
  int64_t groups = 1;
};

struct Limit {
  const char* key;
  const char* noun;
  int64_t (*measure)(const Extents&);
};

constexpr std::array<Limit, 10> kLimits{{
    {"max_kernel", "kernel size", [](const Extents& e) { return std::max(e.rows.size, e.cols.size); }},
    {"max_window", "window area", [](const Extents& e) { return e.rows.size * e.cols.size; }},
    {"max_stride", "stride", [](const Extents& e) { return std::max(e.rows.stride, e.cols.stride); }},
    {"max_dilation", "dilation", [](const Extents& e) { return std::max(e.rows.dilation, e.cols.dilation); }},
    {"max_pad", "padding",
     [](const Extents& e) {
       return std::max({e.rows.pad_before, e.rows.pad_after, e.cols.pad_before, e.cols.pad_after});
     }},
    {"max_groups", "group count", [](const Extents& e) { return e.groups; }},
    {"max_height", "input height", [](const Extents& e) { return e.input.size() == 4 ? e.input[1] : 1; }},
    {"max_width", "input width", [](const Extents& e) { return e.input.size() == 4 ? e.input[2] : 1; }},
    {"max_dimension", "input dimension",
     [](const Extents& e) { return e.input.empty() ? 1 : std::ranges::max(e.input); }},
    {"max_rank", "rank", [](const Extents& e) { return static_cast<int64_t>(e.input.size()); }},
}};

/// It holds for the operators that it is not about.
struct Condition {
  const char* key;
  const char* phrase;
  bool (*holds)(const Op&);
};

template <class T, class Test>
bool if_it_is(const Op& op, Test test) {
  return !std::holds_alternative<T>(op) || test(std::get<T>(op));
}

constexpr std::array<Condition, 5> kConditions{{
    {"nchw_nhwc", "between NCHW and NHWC",
     [](const Op& op) {
       return if_it_is<Transpose>(op, [](const Transpose& t) {
         return t.order == Shape{0, 2, 3, 1} || t.order == Shape{0, 3, 1, 2};
       });
     }},
    {"enlarging", "to a larger size",
     [](const Op& op) { return if_it_is<Resize>(op, [](const Resize& r) { return r.scale >= 1; }); }},
    {"linear", "with linear interpolation",
     [](const Op& op) {
       return if_it_is<Resize>(op, [](const Resize& r) { return r.interpolation == Interpolation::kLinear; });
     }},
    {"relu_relu6", "as Relu or Relu6",
     [](const Op& op) { return if_it_is<Unary>(op, [](const Unary& u) { return as_fused(u.function).has_value(); }); }},
    {"sixth_slope", "with a slope of 1/6",
     [](const Op& op) {
       return if_it_is<Unary>(op, [](const Unary& u) {
         return std::fabs(u.function.alpha - 1.0F / 6) < 1e-6F && u.function.beta == 0.5F;
       });
     }},
}};

Extents extents_of(const Graph& graph, const Node& node) {
  Extents extents{{}, {}, graph.shape(node.inputs[0])};
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { op.rows; }) {
          extents.rows = op.rows;
          extents.cols = op.cols;
        }
        if constexpr (requires { op.groups; }) extents.groups = op.groups;
      },
      node.op);
  return extents;
}

/// Why the NPU lacks this form of an operator, whatever its operands.
std::vector<std::string> objections_to(const Soc& soc, const Op& op) {
  const auto support = soc.operators.find(name_of(op));
  if (support == soc.operators.end()) return {cat(soc.name, " has no ", name_of(op))};
  std::vector<std::string> found;
  for (const auto& [key, phrase, holds] : kConditions) {
    if (std::ranges::count(support->second.only, key) > 0 && !holds(op))
      found.push_back(cat(soc.name, " has ", name_of(op), " only ", phrase));
  }
  return found;
}

/// Puts the node to a backend as an operation, just as the loader will.
std::string rule_against(const Backend& backend, const Graph& graph, const Node& node) {
  std::vector<TensorSlot> tensors;
  const auto add_tensor = [&](ValueId id) {
    if (id == kAbsent) return kAbsent;
    tensors.push_back({.type = graph.type(id), .constant = graph.values[id].constant});
    return static_cast<TensorId>(tensors.size() - 1);
  };
  Operation operation{.op = node.op, .name = node.name};
  for (const ValueId id : node.inputs) operation.inputs.push_back(add_tensor(id));
  for (const ValueId id : node.outputs) operation.outputs.push_back(add_tensor(id));
  return backend.rule_against(operation, std::move(tensors));
}

template <class Table>
std::vector<std::string> keys_of(const Table& table) {
  std::vector<std::string> keys(table.size());
  std::ranges::transform(table, keys.begin(), [](const auto& entry) { return entry.key; });
  return keys;
}

}  // namespace

std::vector<std::string> limit_names() { return keys_of(kLimits); }
std::vector<std::string> condition_names() { return keys_of(kConditions); }

bool Soc::supports(const Activation& function) const {
  return function.is_identity() || objections_to(*this, Unary{function}).empty();
}

std::vector<std::string> Soc::objections(const Graph& graph, const Node& node) const {
  std::vector<std::string> found = objections_to(*this, node.op);
  if (const Activation fused = node.fused_activation(); !supports(fused))
    found.push_back(objections_to(*this, Unary{fused}).front());
  for (const ValueId id : {node.inputs[0], node.output()}) {
    if (graph.type(id).is_real()) continue;
    found.push_back(cat("the NPU does not compute on ", name_of(graph.type(id).dtype)));
    break;
  }
  if (!graph.is_integer_layer(node) && has_int8_products(node.op, graph.operands(node.inputs))) {
    found.emplace_back("the NPU has only scales that are fixed in advance");
  }
  if (!operators.contains(name_of(node.op))) return found;

  const OperatorSupport& support = operators.at(name_of(node.op));
  if (graph.is_integer_layer(node)) {
    const std::vector<float>& scales = graph.type(node.inputs[Layer::kWeights]).encoding.scales;
    if (!support.int8) found.push_back(cat(name, " has no INT8 ", name_of(node.op)));
    if (support.per_tensor_weights && std::ranges::count(scales, scales.front()) != std::ssize(scales))
      found.push_back(cat(name, " has no per-channel weights for ", name_of(node.op)));
  }
  for (const auto& [key, noun, measure] : kLimits) {
    const auto limit = support.limits.find(key);
    if (limit == support.limits.end()) continue;
    const int64_t actual = measure(extents_of(graph, node));
    if (actual > limit->second) found.push_back(cat(noun, " ", actual, " is above the NPU's limit of ", limit->second));
  }
  if (found.empty() && !backend.empty()) {
    if (std::string rule = rule_against(find_backend(backend), graph, node); !rule.empty())
      found.push_back(std::move(rule));
  }
  return found;
}

}  // namespace omf
