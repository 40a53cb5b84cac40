// Walks an ONNX graph, inlining functions, and hands each node to its import rule.

#include "converter/frontend/onnx/import.h"

#include <deque>
#include <set>
#include <unordered_map>

#include "converter/frontend/lowering/counts.h"
#include "converter/frontend/lowering/refusals.h"
#include "converter/frontend/onnx/inputs.h"
#include "converter/frontend/onnx/model_file.h"
#include "converter/frontend/onnx/node_order.h"
#include "converter/frontend/onnx/rules.h"
#include "format/limits.h"
#include "support/text.h"

namespace omf {
namespace {

// Field numbers from IR versions 9 and 10.
constexpr int kNodeOverloadField = 8;
constexpr int kFunctionDefaultsField = 11;
constexpr int kFunctionOverloadField = 13;

using Attributes = std::map<std::string, const onnx::AttributeProto*>;

/// The names that a graph, a branch or a function body sees.
struct Scope {
  Scope* outer = nullptr;  ///< For a branch or a loop's body.
  std::string prefix;      ///< For the names of nodes in functions and loops.
  int64_t opset = 0;
  int depth = 0;
  Attributes arguments;  ///< Of the enclosing function.
  std::unordered_map<std::string, ValueId> values;
  std::unordered_map<std::string, const onnx::TensorProto*> initializers;
  std::unordered_map<std::string, const onnx::ValueInfoProto*> declared;
};

std::string domain_of(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

template <class Imports>
int64_t default_opset(const Imports& imports, int64_t fallback) {
  for (const auto& entry : imports) {
    if (!domain_of(entry.domain()).empty()) continue;
    if (entry.version() > kNewestOpset)
      unsupported("opset ", entry.version(), " is too new; export with opset ", kNewestOpset, " or lower");
    return entry.version();
  }
  return fallback;
}

std::string function_key(const std::string& domain, const std::string& name, const std::vector<std::string>& overload) {
  return cat(domain_of(domain), "::", name, "::", join(overload));
}

class Importer {
 public:
  Importer(ModelFile& file, ImportedModel& model, SharedWeights* shared)
      : file_(file), model_(model), shared_(shared), builder_(model.graph) {
    builder_.share_weights(shared);
    for (const onnx::FunctionProto& function : file.proto().functions()) {
      functions_[function_key(function.domain(), function.name(), newer_field(function, kFunctionOverloadField))] =
          &function;
    }
  }

  void run(const ImportOptions& options) {
    const onnx::GraphProto& graph = file_.proto().graph();
    Scope scope{.opset = default_opset(file_.proto().opset_import(), 0)};
    model_.format_version = cat("opset ", scope.opset);
    max_trips_ = options.max_trips;
    declare(graph, scope);
    const std::vector<std::string> outputs = choose_outputs(graph, options.outputs);
    const NodeOrder order = order_nodes(graph.node(), outputs);
    const bool is_cut = outputs != choose_outputs(graph, {});
    import_inputs(scope, options, is_cut, order);
    import_nodes(order, scope);
    refusals_.throw_if_any();
    for (const std::string& name : outputs) import_output(scope, name);
    builder_.finish();
    if (uses_doubles_ || file_.narrowed_doubles())
      model_.notices.emplace_back("the model uses float64, which is narrowed to float32");
  }

 private:
  static void declare(const onnx::GraphProto& graph, Scope& scope) {
    if (graph.sparse_initializer_size() > 0)
      unsupported("sparse initializers are not supported; save the weights as dense tensors");
    for (const auto& tensor : graph.initializer()) scope.initializers[tensor.name()] = &tensor;
    for (const auto* list : {&graph.value_info(), &graph.output()}) {
      for (const auto& info : *list) scope.declared[info.name()] = &info;
    }
  }

  /// The tensor that "node:index" means, as ATC writes it. Users also write a tensor's own name with ":0".
  static std::string by_node_and_index(const onnx::GraphProto& graph, const std::string& name) {
    for (const auto& node : graph.node()) {
      for (int index = 0; index < node.output_size(); ++index) {
        if (name == cat(node.name(), ":", index)) return node.output(index);
      }
    }
    return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
  }

  /// The tensors that the user chose, or else the graph's own outputs.
  static std::vector<std::string> choose_outputs(const onnx::GraphProto& graph, std::vector<std::string> chosen) {
    std::vector<std::string> known;
    for (const auto& input : graph.input()) known.push_back(input.name());
    for (const auto& node : graph.node()) known.insert(known.end(), node.output().begin(), node.output().end());
    for (std::string& name : chosen) {
      if (std::ranges::count(known, name) == 0) name = by_node_and_index(graph, name);
      if (std::ranges::count(known, name) == 0)
        fail("--outputs names '", name, "', which is not a tensor of the model", suggestion(name, known));
    }
    if (chosen.empty()) {
      for (const auto& output : graph.output()) chosen.push_back(output.name());
    }
    require(!chosen.empty(), "the model has no outputs");
    require(std::ranges::count(chosen, "") == 0, "an output has no name; export the model again");
    require(std::set(chosen.begin(), chosen.end()).size() == chosen.size(), "an output is listed twice");
    return chosen;
  }

  /// A whole model keeps the inputs that it does not use. One that is cut drops those that only the rest needed.
  void import_inputs(Scope& scope, ImportOptions options, bool is_cut, const NodeOrder& order) {
    std::vector<const onnx::ValueInfoProto*> inputs;
    for (const auto& input : file_.proto().graph().input()) {
      if (is_cut && !order.read.contains(input.name())) {
        options.shapes.erase(input.name());
        options.fixed_inputs.erase(input.name());
      } else if (!scope.initializers.contains(input.name())) {
        inputs.push_back(&input);
      }
    }
    const Types types = bind_inputs(inputs, options.shapes, options.dimensions, options.fixed_inputs, model_.notices);
    for (size_t index = 0; index < inputs.size(); ++index) {
      const std::string& name = inputs[index]->name();
      require(!scope.values.contains(name), "input '", name, "' is listed twice");
      uses_doubles_ |= inputs[index]->type().tensor_type().elem_type() == onnx::TensorProto::DOUBLE;
      scope.values[name] = options.fixed_inputs.contains(name)
                               ? builder_.constant(fixed_value(options.fixed_inputs, name, types[index]))
                               : add_input(name, types[index]);
    }
  }

  ValueId add_input(const std::string& name, const TensorType& type) {
    builder_.attribute_to({.name = name, .origins = {{name, "Cast"}}});
    const ValueId value = builder_.input(name, type);
    return type.dtype == DType::kFloat16 ? builder_.cast(value, DType::kFloat32) : value;
  }

  void import_output(Scope& scope, const std::string& name) {
    ValueId value = find(scope, name);
    if (value == kAbsent || Sequences::is_handle(value)) {
      unsupported("output '", name, "' is not a tensor; export a list as separate outputs, or stack it");
    }
    const CountedAxis counted = builder_.counted_axis(value).value_or(CountedAxis{.axis = 0, .count = kAbsent});
    builder_.attribute_to({.name = name, .origins = {{name, "Gather"}}});
    if (counted.axis > 0) value = pack_valid(builder_, value);
    const int declared = scope.declared.contains(name) ? scope.declared[name]->type().tensor_type().elem_type() : 0;
    if (declared != 0) {
      const DType dtype = with_context(cat("output '", name, "'"), [&] { return dtype_from_onnx(declared); });
      builder_.attribute_to({.name = name, .origins = {{name, "Cast"}}});
      if (dtype == DType::kFloat16 && builder_.type(value).is_real()) value = builder_.cast(value, dtype);
      require(builder_.type(value).dtype == dtype, "output '", name, "' is declared ", name_of(dtype),
              " but computed as ", name_of(builder_.type(value).dtype));
    }
    model_.graph.outputs.push_back({.name = name,
                                    .tensor = value,
                                    .row_count = counted.count,
                                    .counted_axis = static_cast<int32_t>(counted.axis)});
  }

  ValueId find(Scope& innermost, const std::string& name) {
    if (name.empty()) return kAbsent;
    for (Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (scope->values.contains(name)) return scope->values[name];
      if (scope->initializers.contains(name)) return scope->values[name] = initializer(*scope->initializers[name]);
    }
    fail("tensor '", name, "' is used but never defined");
  }

  /// Read only once, however many trips its loop makes.
  ValueId initializer(const onnx::TensorProto& tensor) {
    if (initializers_.contains(&tensor)) return initializers_[&tensor];
    const auto read = [&] { return file_.read(tensor); };
    const ValueId value = builder_.constant(shared_ != nullptr ? shared_->stored(&tensor, read) : read());
    note_type(value, tensor);
    return initializers_[&tensor] = value;
  }

  void note_type(ValueId value, const onnx::TensorProto& tensor) {
    if (narrow_integer(tensor.data_type())) narrow_types_[value] = tensor.data_type();
  }

  void import_nodes(const NodeOrder& order, Scope& scope) {
    require(scope.depth <= limits::kNesting, "functions and branches nest deeper than the limit of ", limits::kNesting);
    for (const onnx::NodeProto* node : order.nodes) {
      require(++imported_ <= limits::kNodes, "the model has more than the limit of ", limits::kNodes, " nodes");
      const std::string name =
          scope.prefix + (node->name().empty() ? cat(node->op_type(), ":", node->output(0)) : node->name());
      std::vector<ValueId> results = import_node(*node, name, scope, order);
      results.resize(node->output_size(), kUnknown);
      for (int index = 0; index < node->output_size(); ++index) {
        const std::string& output = node->output(index);
        const bool is_missed = results[index] == kUnknown && order.read.contains(output);
        scope.values[output] = is_missed ? stand_in(scope, output) : results[index];
      }
    }
  }

  /// Carries on after a refused node where the model declares its result, so that later faults are found in this run.
  ValueId stand_in(Scope& scope, const std::string& name) {
    const auto type = scope.declared.contains(name) ? declared_type(*scope.declared[name]) : std::nullopt;
    if (!type) return kUnknown;
    // Integers and short lists may be shapes or scales. Their readers would be refused only because they are unknown.
    const bool is_data = (type->is_real() || type->dtype == DType::kFloat16) && type->rank() > 1;
    return is_data ? builder_.placeholder({.dtype = DType::kFloat32, .shape = type->shape}) : kUnknown;
  }

  /// The values of the node's outputs. There are none if it, or a node before it, was refused.
  std::vector<ValueId> import_node(const onnx::NodeProto& node, const std::string& name, Scope& scope,
                                   const NodeOrder& order) {
    std::vector<ValueId> inputs;
    for (const std::string& input : node.input()) inputs.push_back(find(scope, input));
    const Attributes attributes = resolve_attributes(node, scope);
    if (const onnx::FunctionProto* function = function_called_by(node)) {
      Scope body{.prefix = name + "/",
                 .opset = default_opset(function->opset_import(), scope.opset),
                 .depth = scope.depth + 1,
                 .arguments = attributes};
      return call(*function, body, inputs);
    }
    ++model_.operator_counts[node.op_type()];
    try {
      const ImportRule& rule = rule_for(node, scope.opset);
      if (std::ranges::count(inputs, kUnknown) > 0) return {};
      const Node label{.name = name, .origins = {{name, node.op_type()}}};
      const SourceNode source = describe(node, std::move(inputs), attributes, scope, order, label);
      builder_.attribute_to(label);
      std::vector<ValueId> results = lower(rule, source);
      if (node.op_type() == "Constant" && attributes.contains("value"))
        note_type(results[0], attributes.at("value")->t());
      return results;
    } catch (const Error& error) {
      refusals_.add(node.op_type(), error, name);
      return {};
    } catch (const Refusals::Noted&) {
      return {};
    }
  }

  const onnx::FunctionProto* function_called_by(const onnx::NodeProto& node) const {
    if (functions_.empty()) return nullptr;  // Reading the overload is slow.
    const auto found =
        functions_.find(function_key(node.domain(), node.op_type(), newer_field(node, kNodeOverloadField)));
    return found == functions_.end() ? nullptr : found->second;
  }

  static const ImportRule& rule_for(const onnx::NodeProto& node, int64_t opset) {
    const std::string domain = domain_of(node.domain());
    const auto rule = import_rules().find(domain.empty() ? node.op_type() : cat(domain, ".", node.op_type()));
    if (rule == import_rules().end() || node.op_type().find('.') != std::string::npos) {
      unsupported(hint_for_unknown(domain, node.op_type()));
    }
    // Exporters list the optional inputs of newer versions even where they leave them out.
    size_t inputs = node.input_size();
    while (inputs > 0 && node.input(static_cast<int>(inputs) - 1).empty()) --inputs;
    require(inputs <= rule->second.most_inputs, "it has too many inputs: only the first ", rule->second.most_inputs,
            " are supported");
    if (!domain.empty()) return rule->second;
    require(opset > 0, "the model names no opset, so the file may be cut short; export it again");
    if (opset < rule->second.first_opset)
      unsupported("its meaning in opset ", opset, " is not supported; export with opset 13 or later");
    return rule->second;
  }

  std::vector<ValueId> lower(const ImportRule& rule, const SourceNode& node) {
    const std::optional<Results> counted = lower_with_counts(builder_, node);
    std::vector<ValueId> results = counted ? counted->values : rule.lower(builder_, node).values;
    node.check_all_attributes_read();
    uses_doubles_ |= node.op_type == "Cast" && node.integer("to", 0) == onnx::TensorProto::DOUBLE;
    for (size_t output = 0; output < node.wanted.size(); ++output) {
      const bool is_missing = output >= results.size() || results[output] == kAbsent;
      if (is_missing && node.wants(output)) unsupported("output ", output, " is not supported");
    }
    for (ValueId& result : results) {
      const bool is_fixed_tensor = result >= 0 && !builder_.counted_axis(result);
      if (is_fixed_tensor) result = resolve_known_integers(builder_, result);
    }
    builder_.follow_counts();
    return results;
  }

  /// In a function, an attribute may refer to one of the call's, and is absent if the call has none.
  static Attributes resolve_attributes(const onnx::NodeProto& node, const Scope& scope) {
    Attributes attributes;
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.ref_attr_name().empty()) {
        attributes[attribute.name()] = &attribute;
      } else if (scope.arguments.contains(attribute.ref_attr_name())) {
        attributes[attribute.name()] = scope.arguments.at(attribute.ref_attr_name());
      }
    }
    return attributes;
  }

  SourceNode::Attribute read_attribute(const onnx::AttributeProto& attribute) {
    switch (attribute.type()) {
      case onnx::AttributeProto::INT:
        return attribute.i();
      case onnx::AttributeProto::FLOAT:
        return attribute.f();
      case onnx::AttributeProto::STRING:
        return attribute.s();
      case onnx::AttributeProto::TENSOR:
        return file_.read(attribute.t());
      case onnx::AttributeProto::INTS:
        return Shape(attribute.ints().begin(), attribute.ints().end());
      case onnx::AttributeProto::FLOATS:
        return std::vector<float>(attribute.floats().begin(), attribute.floats().end());
      case onnx::AttributeProto::STRINGS:
        return std::vector<std::string>(attribute.strings().begin(), attribute.strings().end());
      default:
        return {};
    }
  }

  SourceNode describe(const onnx::NodeProto& node, std::vector<ValueId> inputs, const Attributes& attributes,
                      Scope& scope, const NodeOrder& order, const Node& label) {
    SourceNode source;
    source.op_type = node.op_type();
    source.opset = scope.opset;
    source.inputs = std::move(inputs);
    source.graph = &model_.graph;
    source.builder = &builder_;
    source.sequences = &sequences_;
    for (size_t input = 0; input < source.inputs.size(); ++input) {
      if (narrow_types_.contains(source.inputs[input]))
        source.narrow_types[input] = narrow_types_[source.inputs[input]];
    }
    for (const std::string& output : node.output())
      source.wanted.push_back(!output.empty() && order.read.contains(output));
    for (const auto& [name, attribute] : attributes) {
      source.attributes[name] =
          attribute->has_g() ? subgraph(attribute->g(), scope, label) : read_attribute(*attribute);
    }
    return source;
  }

  std::vector<ValueId> import_body(const NodeProtos& nodes, const std::vector<std::string>& outputs, Scope& scope) {
    import_nodes(order_nodes(nodes, outputs), scope);
    std::vector<ValueId> results;
    for (const std::string& output : outputs) {
      results.push_back(find(scope, output));
      require(results.back() != kAbsent, "a function or branch leaves an output undefined");
    }
    return results;
  }

  /// `owner` labels what the rule adds between and after the bodies.
  SourceNode::Attribute subgraph(const onnx::GraphProto& body, Scope& outer, const Node& owner) {
    const auto write_out = [this, &body, &outer, &owner](const std::vector<ValueId>& inputs, const std::string& label) {
      Scope scope{.outer = &outer,
                  .prefix = label.empty() ? outer.prefix : cat(owner.name, "/", label, "/"),
                  .opset = outer.opset,
                  .depth = outer.depth + 1,
                  .arguments = outer.arguments};
      declare(body, scope);
      require(body.input_size() >= std::ssize(inputs), "its body has too few inputs");
      for (int index = 0; index < std::ssize(inputs); ++index) scope.values[body.input(index).name()] = inputs[index];
      std::vector<std::string> outputs;
      for (const auto& output : body.output()) outputs.push_back(output.name());
      std::vector<ValueId> results = import_body(body.node(), outputs, scope);
      builder_.attribute_to(owner);
      if (std::ranges::count(results, kUnknown) > 0) throw Refusals::Noted();
      return results;
    };
    return Subgraph{.outputs = static_cast<size_t>(body.output_size()),
                    .write_out = write_out,
                    .refusals = &refusals_,
                    .is_in_main_graph = outer.depth == 0,
                    .max_trips = max_trips_};
  }

  std::vector<ValueId> call(const onnx::FunctionProto& function, Scope& body, std::vector<ValueId> inputs) {
    std::deque<onnx::AttributeProto> defaults;
    for (const std::string& encoded : newer_field(function, kFunctionDefaultsField)) {
      require(defaults.emplace_back().ParseFromString(encoded), "function '", function.name(),
              "' has a damaged attribute");
      body.arguments.emplace(defaults.back().name(), &defaults.back());
    }
    inputs.resize(function.input_size(), kAbsent);
    for (int index = 0; index < function.input_size(); ++index) body.values[function.input(index)] = inputs[index];
    return import_body(function.node(), {function.output().begin(), function.output().end()}, body);
  }

  ModelFile& file_;
  ImportedModel& model_;
  SharedWeights* shared_;
  ImportBuilder builder_;
  std::map<std::string, const onnx::FunctionProto*> functions_;
  std::map<const onnx::TensorProto*, ValueId> initializers_;
  std::map<ValueId, int64_t> narrow_types_;  ///< The ONNX types of the constants that have been widened.
  Sequences sequences_;
  Refusals refusals_;
  int64_t max_trips_ = 0;
  size_t imported_ = 0;
  bool uses_doubles_ = false;
};

}  // namespace

ImportedModel import_onnx(ModelFile& file, const ImportOptions& options, SharedWeights* shared) {
  ImportedModel model{.format = "ONNX",
                      .producer = cat(file.proto().producer_name(), " ", file.proto().producer_version())};
  Importer(file, model, shared).run(options);
  model.files = file.files_read();
  model.bytes = file.bytes_read();
  return model;
}

}  // namespace omf
