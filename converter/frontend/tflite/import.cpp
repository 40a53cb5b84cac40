// The ports of a TFLite model. What lies between them is the walker's.

#include "converter/frontend/tflite/import.h"

#include <set>

#include "converter/frontend/tflite/metadata.h"
#include "converter/frontend/tflite/walker.h"
#include "support/text.h"

namespace omf::tflite {
namespace {

DeclaredInput declared_input(const Subgraph& graph, int64_t index) {
  const schema::Tensor& tensor = *graph.tensors[index];
  const Shape shape = ints_of(tensor.shape());
  const Shape open_shape = ints_of(tensor.open_shape());
  DeclaredInput input{.name = graph.name_of(index), .is_float32 = tensor.type() == schema::ElementType::Float32};
  input.dimensions.emplace();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_open = open_shape.size() == shape.size() && open_shape[axis] < 0;
    input.dimensions->push_back({.length = is_open ? std::nullopt : std::optional(shape[axis])});
  }
  return input;
}

class Importer {
 public:
  Importer(const ModelFile& file, const ImportOptions& options, ImportedModel& model)
      : file_(file),
        model_(model),
        builder_(model.graph),
        selection_(select_entry(file, options, model.notices)),
        graph_(file.subgraph(selection_.entry.subgraph)) {}

  void run(int64_t max_trips) {
    require(!selection_.outputs.empty(), "the model has no outputs");
    const std::map<int64_t, Operand> inputs = add_inputs();
    const std::vector<ValueId> results =
        Walker(file_, builder_, model_, max_trips).import(graph_, inputs, selection_.outputs);
    for (size_t index = 0; index < results.size(); ++index) add_output(selection_.outputs[index], results[index]);
    check_names_differ(model_.graph.inputs);
    check_names_differ(model_.graph.outputs);
    builder_.finish();
    read_metadata(file_, selection_, model_);
  }

 private:
  /// A whole model keeps the inputs that it does not use. One that is cut drops those that only the rest needed.
  Shape needed_inputs() const {
    if (selection_.outputs == graph_.outputs) return graph_.inputs;
    std::set<int64_t> read(selection_.outputs.begin(), selection_.outputs.end());
    for (const schema::Operator* op : needed_operators(file_, graph_, selection_.outputs)) {
      for (const int64_t tensor : ints_of(op->inputs())) read.insert(tensor);
    }
    Shape inputs = graph_.inputs;
    std::erase_if(inputs, [&](int64_t tensor) { return !read.contains(tensor); });
    return inputs;
  }

  std::map<int64_t, Operand> add_inputs() {
    const Shape inputs = needed_inputs();
    std::vector<DeclaredInput> declared;
    for (const int64_t tensor : graph_.inputs) {
      if (std::ranges::count(inputs, tensor) > 0) {
        declared.push_back(declared_input(graph_, tensor));
      } else {
        selection_.shapes.erase(graph_.name_of(tensor));
        selection_.fixed_inputs.erase(graph_.name_of(tensor));
      }
    }
    const InputShapes given = with_fixed_shapes(declared, selection_.shapes, selection_.fixed_inputs);
    const std::vector<Shape> shapes = bind_shapes(declared, given, selection_.dimensions, model_.notices);
    std::map<int64_t, Operand> operands;
    for (size_t index = 0; index < inputs.size(); ++index) {
      operands[inputs[index]].value = with_context(cat("input '", declared[index].name, "'"),
                                                   [&] { return add_input(inputs[index], shapes[index]); });
    }
    return operands;
  }

  ValueId add_input(int64_t index, const Shape& shape) {
    const schema::Tensor& tensor = *graph_.tensors[index];
    const std::string name = begin_port(index);
    if (selection_.fixed_inputs.contains(name)) {
      const Tensor value =
          fixed_value(selection_.fixed_inputs, name, {.dtype = computed_dtype(tensor), .shape = shape});
      return held_as(builder_, builder_.constant(value), tensor);
    }
    const ValueId value = builder_.input(name, {.dtype = port_dtype(index), .shape = shape});
    model_.graph.inputs.back().source_levels = eight_bit_levels(tensor);
    return held_as(builder_, builder_.cast(value, computed_dtype(tensor)), tensor);
  }

  void add_output(int64_t index, ValueId value) {
    const std::string name = begin_port(index);
    with_context(cat("output '", name, "'"), [&] {
      model_.graph.outputs.push_back({.name = name,
                                      .tensor = builder_.cast(value, port_dtype(index)),
                                      .source_levels = eight_bit_levels(*graph_.tensors[index])});
    });
  }

  /// Attributes the nodes that follow to a port, and gives its name.
  std::string begin_port(int64_t index) {
    std::string name = graph_.name_of(index);
    builder_.attribute_to({.name = name, .origins = {{name, "CAST"}}});
    return name;
  }

  /// An 8-bit port has floats here, and gets its type back when the container is assembled.
  DType port_dtype(int64_t index) {
    const schema::Tensor& tensor = *graph_.tensors[index];
    using enum schema::ElementType;
    if (tensor.type() == Float16) return DType::kFloat16;
    const DType dtype = computed_dtype(tensor);
    if (tensor.type() == Int16 || tensor.type() == Float64 || tensor.type() == Bfloat16) {
      model_.notices.push_back(cat("'", printable_name(graph_.name_of(index)), "' is ",
                                   lowercase(schema::EnumNameElementType(tensor.type())),
                                   ", which no port of a container can be; it holds its values as ", name_of(dtype)));
    }
    return dtype;
  }

  static void check_names_differ(const std::vector<Port>& ports) {
    std::set<std::string> names;
    for (const Port& port : ports) require(names.insert(port.name).second, "two ports are named '", port.name, "'");
  }

  const ModelFile& file_;
  ImportedModel& model_;
  ImportBuilder builder_;
  Selection selection_;
  const Subgraph& graph_;
};

}  // namespace
}  // namespace omf::tflite

namespace omf {

bool looks_like_tflite(const Bytes& file) {
  return file.size() >= sizeof(flatbuffers::uoffset_t) + flatbuffers::kFileIdentifierLength &&
         tflite::schema::ModelBufferHasIdentifier(file.data());
}

ImportedModel import_tflite(const Bytes& file, const ImportOptions& options) {
  const tflite::ModelFile verified(file);
  ImportedModel model{.bytes = static_cast<int64_t>(file.size()),
                      .format = "TFLite",
                      .format_version = cat("schema ", verified.model().version()),
                      .producer = tflite::text_of(verified.model().producer())};
  tflite::Importer(verified, options, model).run(options.max_trips);
  return model;
}

std::vector<DeclaredInput> tflite_inputs(const Bytes& file) {
  const tflite::ModelFile verified(file);
  std::vector<std::string> notices;
  const tflite::Subgraph& graph = verified.subgraph(tflite::select_entry(verified, {}, notices).entry.subgraph);
  std::vector<DeclaredInput> inputs;
  inputs.reserve(graph.inputs.size());
  for (const int64_t tensor : graph.inputs) inputs.push_back(tflite::declared_input(graph, tensor));
  return inputs;
}

std::string tflite_operator_section() {
  std::string section =
      "\n## TFLite operators\n\nSee [tflite.md](tflite.md) for types, state and signatures. Inputs that decide a shape "
      "must be known at conversion.\n\n| Operator | Limits |\n| --- | --- |\n";
  for (const auto& [name, rule] : tflite::import_rules()) section += cat("| ", name, " | ", rule.limits, " |\n");
  return section;
}

}  // namespace omf
