#include "format/op.h"

#include <array>
#include <utility>

namespace omf {
namespace {

template <class Typed>
constexpr bool kIsLayer = std::is_base_of_v<Layer, std::decay_t<Typed>>;

template <size_t... kPositions>
Op default_op(size_t position, std::index_sequence<kPositions...> /*positions*/) {
  static const std::array<Op, sizeof...(kPositions)> defaults{Op(std::in_place_index<kPositions>)...};
  return defaults.at(position);
}

const Traits& traits_of(const Op& op) {
  return *std::visit([](const auto& typed) { return &typed.kTraits; }, op);
}

template <class Kind>
void add_names(std::vector<std::string>& names) {
  for (int kind = 0; kind <= static_cast<int>(Kind::kLast); ++kind)
    names.emplace_back(name_of(static_cast<Kind>(kind)));
}

void check_layer_encodings(const Operands& in, const TensorType& result) {
  const bool integer = in[Layer::kInput].is_quantized();
  require(!integer || in[Layer::kWeights].encoding.is_int8(), "a quantized input needs INT8 weights");
  if (Layer::is_dynamic(in)) {
    const bool has_quantized_residual = in.has(Layer::kResidual) && in[Layer::kResidual].is_quantized();
    require(!integer && !has_quantized_residual && !result.is_quantized() && in[Layer::kWeights].encoding.is_int8(),
            "a dynamic layer has INT8 weights, and reads and writes floats");
  }
  for (size_t index = Layer::kWeights; index < in.size(); ++index) {
    const bool is_constant = in.has(index) && Layer::kTraits.role(index) == OperandRole::kPackedConstant;
    require(!is_constant || !in[index].is_quantized(), "invalid weight storage");
  }
}

}  // namespace

Op default_op(size_t position) { return default_op(position, std::make_index_sequence<std::variant_size_v<Op>>()); }

const char* name_of(const Op& op) {
  if (const auto* unary = std::get_if<Unary>(&op)) return name_of(unary->function.kind);
  if (const auto* binary = std::get_if<Binary>(&op)) return name_of(binary->kind);
  if (const auto* reduce = std::get_if<Reduce>(&op)) return name_of(reduce->kind);
  return std::visit([](const auto& typed) { return typed.kName; }, op);
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  add_names<UnaryKind>(names);
  add_names<BinaryKind>(names);
  add_names<ReduceKind>(names);
  for (size_t code = 0; code < std::variant_size_v<Op>; ++code) names.emplace_back(name_of(default_op(code)));
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

QuantRule quant_rule(const Op& op) { return traits_of(op).quant; }

OperandRole operand_role(const Op& op, size_t operand) { return traits_of(op).role(operand); }

bool is_elementwise(const Op& op) { return traits_of(op).axes == AxisRule::kElementwise; }

bool has_int8_products(const Op& op, const Operands& in) {
  if (const auto* attention = std::get_if<Attention>(&op)) return attention->int8_products;
  if (const auto* recurrent = std::get_if<Recurrent>(&op)) return recurrent->int8_products;
  return as_layer(op) != nullptr && (in[Layer::kInput].is_quantized() || Layer::is_dynamic(in));
}

ValueRule value_rule(const Op& op, const Operands& in) {
  return std::visit([&](const auto& typed) { return typed.value_rule(in); }, op);
}

PrecisionNeed precision_need(const Op& op, size_t operand) {
  return std::visit([&](const auto& typed) { return typed.precision_need(operand); }, op);
}

int64_t multiply_accumulates(const Op& op, const Operands& in) {
  const auto count = [&](const auto& typed) -> int64_t {
    if constexpr (std::decay_t<decltype(typed)>::kTraits.cost == CostRule::kProducts) {
      return typed.multiply_accumulates(in);
    } else {
      return 0;
    }
  };
  return std::visit(count, op);
}

SourceAxis source_axis(const Op& op, const Operands& in, size_t operand, int64_t result_axis) {
  const auto find = [&](const auto& typed) -> SourceAxis {
    constexpr AxisRule kRule = std::decay_t<decltype(typed)>::kTraits.axes;
    if constexpr (kRule == AxisRule::kElementwise) {
      return broadcast_source(in[operand].shape, typed.infer(in)[0].shape, result_axis);
    } else if constexpr (kRule == AxisRule::kMixed) {
      return std::nullopt;
    } else {
      return typed.source_axis(in, operand, result_axis);
    }
  };
  return std::visit(find, op);
}

std::optional<Op> before_transpose(const Op& op, const Operands& in, const Shape& order) {
  const auto adapt = [&](const auto& typed) -> std::optional<Op> {
    constexpr AxisRule kRule = std::decay_t<decltype(typed)>::kTraits.axes;
    if constexpr (kRule == AxisRule::kElementwise) {
      return typed;
    } else if constexpr (kRule == AxisRule::kTransposable) {
      return typed.before_transpose(in, order);
    } else {
      return std::nullopt;
    }
  };
  return std::visit(adapt, op);
}

Types infer_types(const Op& op, const Operands& in) {
  Types results = std::visit([&](const auto& typed) { return typed.infer(in); }, op);
  if (quant_rule(op) == QuantRule::kMoves && in[0].is_quantized()) results[0].encoding = in[0].encoding;
  for (const TensorType& result : results) result.validate();
  return results;
}

void check_types(const Op& op, const Operands& in, const Types& results) {
  const Types inferred = infer_types(op, in);
  const QuantRule rule = quant_rule(op);
  require(results.size() == inferred.size(), "wrong number of results");
  const bool may_quantize = rule == QuantRule::kAny || rule == QuantRule::kLayer;
  for (size_t index = 0; index < results.size(); ++index) {
    const TensorType& result = results[index];
    if ((may_quantize && result.is_quantized() ? result.decoded() : result) != inferred[index]) {
      fail("a result has type ", to_string(result), ", expected ", to_string(inferred[index]), " in a valid encoding");
    }
  }
  if (rule == QuantRule::kLayer) check_layer_encodings(in, results[0]);
  if (rule != QuantRule::kNever) return;
  for (size_t index = 0; index < in.size(); ++index) {
    require(!in.has(index) || !in[index].is_quantized(), "the operator cannot read quantized input");
  }
}

const Layer* as_layer(const Op& op) {
  const auto base = [](const auto& typed) -> const Layer* {
    if constexpr (kIsLayer<decltype(typed)>) {
      return &typed;
    } else {
      return nullptr;
    }
  };
  return std::visit(base, op);
}

Layer* as_layer(Op& op) { return const_cast<Layer*>(as_layer(std::as_const(op))); }

ControlFlow* as_control_flow(Op& op) {
  if (If* branch = std::get_if<If>(&op)) return branch;
  return std::get_if<Loop>(&op);
}

const std::vector<Body>& bodies_of(const Op& op) {
  static const std::vector<Body> none;
  const ControlFlow* flow = as_control_flow(const_cast<Op&>(op));
  return flow == nullptr ? none : flow->bodies;
}

LayerGeometry layer_geometry(const Op& op, const Operands& in) {
  const auto geometry = [&](const auto& typed) -> LayerGeometry {
    if constexpr (kIsLayer<decltype(typed)>) {
      return typed.geometry(in);
    } else {
      internal_error(typed.kName, " is no layer");
    }
  };
  return std::visit(geometry, op);
}

}  // namespace omf
