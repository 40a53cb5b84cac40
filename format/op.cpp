#include "format/op.h"

#include <utility>

namespace omf {
namespace {

template <class T>
constexpr bool kIsInteger = std::is_enum_v<T> || std::is_integral_v<T>;

struct AttributeWriter {
  FlatOp& flat;

  template <class T>
  AttributeWriter& operator()(const char* /*name*/, const T& value) {
    if constexpr (std::is_same_v<T, float>) {
      flat.floats.push_back(value);
    } else if constexpr (kIsInteger<T>) {
      flat.ints.push_back(static_cast<int64_t>(value));
    } else if constexpr (std::is_same_v<T, Shape>) {
      flat.ints.push_back(static_cast<int64_t>(value.size()));
      flat.ints.insert(flat.ints.end(), value.begin(), value.end());
    } else {
      T::attributes(value, *this);
    }
    return *this;
  }
};

struct AttributeReader {
  const FlatOp& flat;
  size_t next_int = 0, next_float = 0;

  template <class T>
  AttributeReader& operator()(const char* name, T& value) {
    if constexpr (std::is_same_v<T, float>) {
      if (next_float < flat.floats.size()) value = flat.floats[next_float++];
    } else if constexpr (kIsInteger<T> || std::is_same_v<T, Shape>) {
      if (next_int < flat.ints.size()) read(name, flat.ints[next_int++], value);
    } else {
      T::attributes(value, *this);
    }
    return *this;
  }

  template <class T>
  static void read(const char* name, int64_t stored, T& value) {
    if constexpr (std::is_enum_v<T>) {
      if (stored < 0 || stored > static_cast<int64_t>(T::kLast)) unsupported("unknown ", name, " ", stored);
    }
    value = static_cast<T>(stored);
  }

  void read(const char* name, int64_t length, Shape& list) {
    require(length >= 0 && static_cast<size_t>(length) <= flat.ints.size() - next_int, name, " is cut short");
    list.assign(flat.ints.data() + next_int, flat.ints.data() + next_int + length);
    next_int += length;
  }
};

template <size_t... kCodes>
Op default_op(size_t code, std::index_sequence<kCodes...> /*codes*/) {
  Op op;
  ((code == kCodes ? void(op.emplace<kCodes>()) : void()), ...);
  return op;
}

Op default_op(size_t code) { return default_op(code, std::make_index_sequence<std::variant_size_v<Op>>()); }

template <class Kind>
void add_names(std::vector<std::string>& names) {
  for (int kind = 0; kind <= static_cast<int>(Kind::kLast); ++kind)
    names.emplace_back(name_of(static_cast<Kind>(kind)));
}

void check_layer_encodings(const Operands& in) {
  const bool integer = in[Layer::kInput].is_quantized();
  require(!integer || in[Layer::kWeights].encoding.is_int8(), "a quantized input needs INT8 weights");
  for (size_t index = Layer::kWeights; index < in.size(); ++index) {
    require(index == Layer::kResidual || !in.has(index) || !in[index].is_quantized(), "invalid weight storage");
  }
}

}  // namespace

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

QuantRule quant_rule(const Op& op) {
  return std::visit([](const auto& typed) { return typed.kQuant; }, op);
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
  if (rule == QuantRule::kLayer) check_layer_encodings(in);
  for (size_t index = 0; rule == QuantRule::kNever && index < in.size(); ++index) {
    require(!in.has(index) || !in[index].is_quantized(), "the operator cannot read quantized input");
  }
}

const Layer* as_layer(const Op& op) {
  if (const auto* conv = std::get_if<Conv2d>(&op)) return conv;
  if (const auto* transposed = std::get_if<ConvTranspose2d>(&op)) return transposed;
  return std::get_if<FullyConnected>(&op);
}

Layer* as_layer(Op& op) { return const_cast<Layer*>(as_layer(std::as_const(op))); }

LayerGeometry layer_geometry(const Op& op, const Operands& in) {
  if (const auto* conv = std::get_if<Conv2d>(&op)) return conv->geometry(in);
  if (const auto* transposed = std::get_if<ConvTranspose2d>(&op)) return transposed->geometry(in);
  return FullyConnected::geometry(in);
}

int64_t multiply_accumulates(const Op& op, const Operands& in) {
  if (as_layer(op) != nullptr) return layer_geometry(op, in).multiply_accumulates();
  if (std::holds_alternative<MatMul>(op)) return MatMul::infer(in)[0].elements() * in[0].channels();
  if (std::holds_alternative<Recurrent>(op)) return in[0].elements() * in[Recurrent::kWeights].channels();
  return 0;
}

FlatOp flatten(const Op& op) {
  FlatOp flat{static_cast<uint32_t>(op.index())};
  AttributeWriter writer{flat};
  std::visit([&](const auto& typed) { writer("", typed); }, op);
  return flat;
}

Op unflatten(const FlatOp& flat) {
  if (flat.code >= std::variant_size_v<Op>) unsupported("operator ", flat.code, " is unknown; update omforge");
  Op op = default_op(flat.code);
  AttributeReader reader{flat};
  std::visit([&](auto& typed) { reader("", typed); }, op);
  if (reader.next_int < flat.ints.size() || reader.next_float < flat.floats.size()) {
    unsupported(name_of(op), " has an unknown attribute; update omforge");
  }
  return op;
}

}  // namespace omf
