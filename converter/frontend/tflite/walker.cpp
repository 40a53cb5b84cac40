#include "converter/frontend/tflite/walker.h"

#include <algorithm>
#include <array>
#include <set>

#include "converter/frontend/lowering/loops.h"
#include "format/limits.h"

namespace omf::tflite {
namespace {

using schema::Builtin;

/// Whether an operator can change a named variable, by itself or in a subgraph.
bool may_assign(Builtin code) {
  return code == Builtin::ASSIGN_VARIABLE || code == Builtin::IF || code == Builtin::WHILE ||
         code == Builtin::STABLEHLO_COMPOSITE;
}

/// Whether an operator has a dynamic-range kernel, which takes floats and 8-bit weights.
bool has_hybrid_kernel(Builtin code) {
  using enum Builtin;
  constexpr std::array kCodes{CONV_2D,
                              DEPTHWISE_CONV_2D,
                              FULLY_CONNECTED,
                              EMBEDDING_LOOKUP,
                              SVDF,
                              RNN,
                              LSTM,
                              UNIDIRECTIONAL_SEQUENCE_RNN,
                              UNIDIRECTIONAL_SEQUENCE_LSTM,
                              BIDIRECTIONAL_SEQUENCE_LSTM};
  return std::ranges::count(kCodes, code) > 0;
}

/// The name of the variable that a tensor is. Tensors may share a name, but not an index.
std::string variable_name(const Subgraph& graph, int64_t tensor) { return cat(graph.name_of(tensor), "#", tensor); }

/// Operators have no names, so a node takes that of its result. The converter has joined the names of all that it
/// fused with semicolons, and the first is enough.
std::string node_name(const Subgraph& graph, const Shape& outputs, const std::string& kind) {
  if (outputs.empty()) return kind;
  const std::string name = graph.name_of(outputs.front());
  return name.substr(0, name.find(';', 1));
}

std::vector<const schema::Tensor*> tensors_at(const Subgraph& graph, const Shape& indices) {
  std::vector<const schema::Tensor*> tensors;
  tensors.reserve(indices.size());
  for (const int64_t index : indices) tensors.push_back(index == kAbsent ? nullptr : graph.tensors[index]);
  return tensors;
}

ValueIds values_of(Builder& b, const std::vector<Operand>& operands) {
  ValueIds values;
  for (const Operand& operand : operands) values.push_back(value_of(b, operand));
  return values;
}

/// The import rules of this format know no counted axes.
ValueIds with_fixed_shapes(ImportBuilder& b, ValueIds results) {
  for (const ValueId id : results) {
    if (b.counted_axis(id)) unsupported("the shape of a result depends on the data");
  }
  return results;
}

}  // namespace

std::vector<const schema::Operator*> needed_operators(const ModelFile& file, const Subgraph& graph,
                                                      const Shape& outputs) {
  std::set<int64_t> needed(outputs.begin(), outputs.end());
  std::vector<const schema::Operator*> operators;
  for (auto op = graph.operators.rbegin(); op != graph.operators.rend(); ++op) {
    const Shape results = ints_of((*op)->outputs());
    const Builtin code = file.code_of(**op);
    const bool sets_variables = code == Builtin::ASSIGN_VARIABLE || code == Builtin::CALL_ONCE;
    const auto is_needed = [&](int64_t tensor) { return needed.contains(tensor); };
    if (!sets_variables && !results.empty() && std::ranges::none_of(results, is_needed)) continue;
    operators.push_back(*op);
    for (const int64_t tensor : ints_of((*op)->inputs())) needed.insert(tensor);
  }
  std::ranges::reverse(operators);
  return operators;
}

std::vector<ValueId> Walker::import(const Subgraph& graph, const std::map<int64_t, Operand>& inputs,
                                    const Shape& outputs) {
  Frame frame{.graph = graph, .tensors = {inputs.begin(), inputs.end()}};
  const MaybeOperands results = import_frame(frame, outputs);
  refusals_.throw_if_any();
  ensure(results.has_value(), "a result is unknown, though nothing was refused");
  variables_.connect_outputs();
  return values_of(b_, *results);
}

void Walker::count_node() {
  require(++nodes_ <= limits::kNodes, "the model has more than the limit of ", limits::kNodes, " nodes");
}

Walker::MaybeOperands Walker::import_frame(Frame& frame, const Shape& outputs) {
  // Only the whole model is ever cut. In a body, an operator whose results nobody reads may still assign variables.
  const bool is_cut = outputs != frame.graph.outputs;
  for (const schema::Operator* table : is_cut ? needed_operators(file_, frame.graph, outputs) : frame.graph.operators) {
    count_node();
    import_operator(frame, *table);
  }
  return find(frame, outputs);
}

void Walker::import_operator(Frame& frame, const schema::Operator& table) {
  const Shape inputs = ints_of(table.inputs());
  const Shape outputs = ints_of(table.outputs());
  const std::string kind = file_.name_of(table);
  const std::string name = frame.prefix + node_name(frame.graph, outputs, kind);
  ++model_.operator_counts[kind];
  MaybeOperands results;
  try {
    const ImportRule& rule = rule_for(table);
    b_.attribute_to({.name = name, .origins = {{name, kind}}});
    if (MaybeOperands operands = find(frame, inputs)) {
      SourceOperator op{.builder = b_,
                        .table = table,
                        .inputs = std::move(*operands),
                        .input_tensors = tensors_at(frame.graph, inputs),
                        .output_tensors = tensors_at(frame.graph, outputs)};
      MaybeOperands found = lower(frame, name, rule, op);
      require(!found || found->size() == outputs.size(), "it has the wrong number of outputs");
      for (const auto& [input, value] : op.updates) {
        require(op.tensor(input).is_variable(), "input ", input, " must be a variable");
        variables_.write(variable_name(frame.graph, inputs[input]), b_.reshape(value, op.shape(input)));
      }
      results = std::move(found);
    }
  } catch (const Error& error) {
    refusals_.add(kind, error.what(), name);
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    frame.tensors[outputs[index]] = results ? std::optional((*results)[index]) : std::nullopt;
  }
}

const ImportRule& Walker::rule_for(const schema::Operator& table) const {
  const std::string kind = file_.name_of(table);
  const bool is_custom = file_.code_of(table) == Builtin::CUSTOM;
  const auto rule = import_rules().find(kind);
  if (rule == import_rules().end() || rule->second.is_custom != is_custom)
    unsupported(hint_for_unknown(kind, is_custom));
  return rule->second;
}

Walker::MaybeOperands Walker::find(Frame& frame, const Shape& tensors) {
  Operands operands;
  for (const int64_t index : tensors) {
    if (index == kAbsent) {
      operands.emplace_back();
    } else if (!frame.tensors.contains(index)) {
      operands.push_back(with_context(cat("tensor '", frame.graph.name_of(index), "'"),
                                      [&] { return stored_operand(frame.graph, index); }));
    } else if (const std::optional<Operand>& known = frame.tensors.at(index)) {
      operands.push_back(*known);
    } else {
      return std::nullopt;
    }
  }
  return operands;
}

/// A tensor that is neither an input nor a result: a variable or a constant.
Operand Walker::stored_operand(const Subgraph& graph, int64_t index) {
  const schema::Tensor& tensor = *graph.tensors[index];
  if (tensor.is_variable()) return {.value = held_as(b_, variables_.read(variable_name(graph, index), tensor), tensor)};
  if (!constants_.contains(&tensor)) {
    if (tensor.external_buffer() != 0) unsupported("its data is in another file; save the model with its weights");
    const Bytes data = file_.buffer(tensor.buffer());
    require(data.size() > 0 || product(ints_of(tensor.shape())) == 0, "it is used but never defined");
    StoredConstant constant = read_constant(tensor, data);
    // Tensors may share a buffer, so the size of the file is no bound.
    constant_bytes_ += std::max(constant.elements.type().bytes(), static_cast<int64_t>(data.size()));
    require(constant_bytes_ <= limits::kWeightBytes, "the weights are above the limit of ",
            limits::kWeightBytes / limits::kGiB, " GiB");
    constants_.emplace(&tensor, std::move(constant));
  }
  return {.constant = &constants_.at(&tensor)};
}

Walker::MaybeOperands Walker::lower(const Frame& frame, const std::string& name, const ImportRule& rule,
                                    SourceOperator& op) {
  const auto variable = [&] {
    require(!op.operand(0).variable.empty(), "its first input is not the handle of a variable");
    return op.operand(0).variable;
  };
  switch (file_.code_of(op.table)) {
    case Builtin::IF:
      return branch(frame, name, op);
    case Builtin::WHILE:
      return loop(frame, name, op);
    case Builtin::CALL_ONCE:
      return initialize(frame, name, op);
    case Builtin::STABLEHLO_COMPOSITE:
      return call(frame, name, op.options(&schema::Operator::more_options_as_Composite).subgraph(), op.inputs);
    case Builtin::VAR_HANDLE: {
      const auto& options = op.options(&schema::Operator::options_as_VarHandle);
      return Operands{{.variable = cat(text_of(options.container()), "/", text_of(options.name()))}};
    }
    case Builtin::ASSIGN_VARIABLE:
      variables_.write(variable(), op[1]);
      return Operands{};
    default:
      break;
  }
  require(!op.output_tensors.empty(), "it has no outputs");
  switch (file_.code_of(op.table)) {
    case Builtin::READ_VARIABLE:
      return held_results(op, variables_.read(variable(), *op.output_tensors.front()));
    case Builtin::DENSIFY:  // Constants are dense once they are read.
      return Operands{op.operand(0)};
    case Builtin::DEQUANTIZE:  // A layer that reads the result can then keep its integer weights.
      if (op.operand(0).constant != nullptr) return Operands{op.operand(0)};
      break;
    default:
      break;
  }
  correct_signed_weights(op);
  return held_results(op, apply_rule(rule, op));
}

/// The first dynamic-range models are older than the format's int8, so their signed weights are declared uint8.
void Walker::correct_signed_weights(SourceOperator& op) {
  const bool gives_floats = op.output_tensors.front()->type() == schema::ElementType::Float32;
  if (!gives_floats || !has_hybrid_kernel(file_.code_of(op.table))) return;
  for (size_t input = 0; input < op.inputs.size(); ++input) {
    const StoredConstant*& stored = op.inputs[input].constant;
    const bool is_declared_uint8 = stored != nullptr && op.tensor(input).type() == schema::ElementType::Uint8 &&
                                   stored->elements.type().dtype == DType::kUint8;
    if (is_declared_uint8) stored = &signed_weights_.emplace(&op.tensor(input), stored->as_signed()).first->second;
  }
}

Results Walker::apply_rule(const ImportRule& rule, SourceOperator& op) {
  const bool meets_complex =
      std::ranges::any_of(op.input_tensors, is_complex) || std::ranges::any_of(op.output_tensors, is_complex);
  if (!meets_complex || rule.complex == OnComplex::kComputes) return rule.lower(b_, op);
  if (rule.complex == OnComplex::kRefuses || !is_complex(&op.tensor(0)))
    unsupported("it is not supported on complex numbers");
  const ValueId whole = op[0];
  std::vector<ValueId> parts;
  for (const ComplexPart part : {ComplexPart::kReal, ComplexPart::kImaginary}) {
    op.inputs.front() = {.value = complex_part(b_, whole, part)};
    parts.push_back(insert_axis(b_, rule.lower(b_, op).values.front(), 0));
  }
  return b_.concat(parts, b_.rank(parts.front()) - 1);
}

Walker::Operands Walker::held_results(const SourceOperator& op, const Results& results) {
  require(results.values.size() == op.output_tensors.size(), "it has the wrong number of outputs");
  Operands held;
  for (const ValueId value : results.values) {
    const schema::Tensor* tensor = op.output_tensors[held.size()];
    held.push_back({.value = is_complex(tensor) ? value : held_as(b_, value, *tensor)});
  }
  return held;
}

Walker::MaybeOperands Walker::call(const Frame& caller, const std::string& name, int64_t subgraph,
                                   const Operands& arguments) {
  count_node();
  require(caller.depth < limits::kNesting, "subgraphs nest deeper than the limit of ", limits::kNesting);
  Frame frame{.graph = file_.subgraph(subgraph), .prefix = name + "/", .depth = caller.depth + 1};
  require(arguments.size() == frame.graph.inputs.size() && std::ranges::all_of(arguments, &Operand::is_present),
          "its inputs are not those of its subgraph");
  for (size_t index = 0; index < arguments.size(); ++index) frame.tensors[frame.graph.inputs[index]] = arguments[index];
  return import_frame(frame, frame.graph.outputs);
}

Walker::MaybeOperands Walker::branch(const Frame& frame, const std::string& name, const SourceOperator& op) {
  const auto& options = op.options(&schema::Operator::options_as_If);
  const ValueId condition = b_.reshape(op[0], {});
  const Operands arguments(op.inputs.begin() + 1, op.inputs.end());
  if (const Tensor* known = b_.graph().constant(condition)) {
    return call(frame, name, known->to_ints().front() != 0 ? options.then_subgraph() : options.else_subgraph(),
                arguments);
  }
  const int64_t first_node = std::ssize(b_.graph().nodes);
  const Variables::ReadOnly read_only(variables_, true);
  const MaybeOperands chosen = call(frame, name + "/then", options.then_subgraph(), arguments);
  const MaybeOperands otherwise = call(frame, name + "/else", options.else_subgraph(), arguments);
  if (!chosen || !otherwise) return std::nullopt;
  b_.attribute_to({.name = name, .origins = {{name, "IF"}}});
  const ValueIds firsts = values_of(b_, *chosen);
  const ValueIds results = lower_branches(b_, {b_, condition}, firsts, values_of(b_, *otherwise), first_node);
  return held_results(op, with_fixed_shapes(b_, results));
}

Walker::MaybeOperands Walker::loop(const Frame& frame, const std::string& name, const SourceOperator& op) {
  const auto& options = op.options(&schema::Operator::options_as_While);
  const Subgraph& body = file_.subgraph(options.body_subgraph());
  require(body.inputs.size() == op.inputs.size() && body.outputs.size() == op.inputs.size(),
          "its inputs are not those of its subgraph");
  // A body gets its weights and the handles of variables as values that it hands on unchanged.
  std::vector<size_t> changed;
  ValueIds initial;
  for (size_t index = 0; index < op.inputs.size(); ++index) {
    if (body.outputs[index] == body.inputs[index]) continue;
    changed.push_back(index);
    initial.push_back(op[index]);
  }
  const auto operands_with = [&](const ValueIds& values) {
    Operands operands = op.inputs;
    for (size_t index = 0; index < changed.size(); ++index) operands[changed[index]] = {.value = values[index]};
    return operands;
  };
  const auto run = [&](const std::string& label, int64_t subgraph, const Operands& operands) {
    const MaybeOperands results = call(frame, label, subgraph, operands);
    if (!results) throw Refusals::Noted();
    b_.attribute_to({.name = name, .origins = {{name, "WHILE"}}});
    return *results;
  };
  const auto goes_on = [&](const Operands& operands) {
    const ValueIds verdict = values_of(b_, run(name, options.condition_subgraph(), operands));
    require(verdict.size() == 1 && b_.type(verdict.front()).dtype == DType::kBool, "its condition must give one bool");
    return Term(b_, verdict.front()).reshape({});
  };
  const auto write_trip = [&](const TripInputs& trip) {
    const Variables::ReadOnly read_only(variables_, !trip.is_certain);
    const Operands next = run(cat(name, "/", trip.label), options.body_subgraph(), operands_with(trip.carried));
    TripResults results{.goes_on = goes_on(next).id()};
    for (const size_t index : changed) results.carried.push_back(value_of(b_, next[index]));
    return results;
  };
  try {
    const SourceLoop source{.condition = goes_on(op.inputs),
                            .carried = initial,
                            .write_trip = write_trip,
                            .refusals = &refusals_,
                            .max_trips = max_trips_};
    return operands_with(with_fixed_shapes(b_, lower_loop(b_, source).carried));
  } catch (const Refusals::Noted&) {
    return std::nullopt;
  }
}

Walker::MaybeOperands Walker::initialize(const Frame& frame, const std::string& name, const SourceOperator& op) {
  MaybeOperands results = call(frame, name, op.options(&schema::Operator::options_as_CallOnce).subgraph(), {});
  const auto assigns = [&](const schema::Operator* other) { return may_assign(file_.code_of(*other)); };
  variables_.keep_as_initial_values(frame.depth > 0 || std::ranges::any_of(frame.graph.operators, assigns));
  return results;
}

}  // namespace omf::tflite
