#include "converter/export/onnx_writer.h"

#include <algorithm>

#include "converter/export/formats.h"

namespace omf {
namespace {

using Proto = onnx::TensorProto;

int onnx_type_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return Proto::FLOAT;
    case DType::kFloat16:
      return Proto::FLOAT16;
    case DType::kInt8:
      return Proto::INT8;
    case DType::kUint8:
      return Proto::UINT8;
    case DType::kInt32:
      return Proto::INT32;
    case DType::kInt64:
      return Proto::INT64;
    case DType::kBool:
      return Proto::BOOL;
  }
  internal_error("unknown element type");
}

struct SetAttribute {
  onnx::AttributeProto& to;

  void operator()(int64_t value) const {
    to.set_type(onnx::AttributeProto::INT);
    to.set_i(value);
  }
  void operator()(float value) const {
    to.set_type(onnx::AttributeProto::FLOAT);
    to.set_f(value);
  }
  void operator()(const std::string& value) const {
    to.set_type(onnx::AttributeProto::STRING);
    to.set_s(value);
  }
  void operator()(const Shape& values) const {
    to.set_type(onnx::AttributeProto::INTS);
    to.mutable_ints()->Add(values.begin(), values.end());
  }
};

onnx::TensorShapeProto& declare(onnx::ValueInfoProto& info, const std::string& name, const TensorType& type) {
  info.set_name(name);
  auto& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(onnx_type_of(type.dtype));
  for (const int64_t dim : type.shape) tensor.mutable_shape()->add_dim()->set_dim_value(dim);
  return *tensor.mutable_shape();
}

template <class List, class Unwanted>
void drop_if(List& list, Unwanted unwanted) {
  list.erase(std::remove_if(list.begin(), list.end(), unwanted), list.end());
}

}  // namespace

OnnxWriter::OnnxWriter(const Program& program) {
  for (const auto* ports : {&program.inputs, &program.outputs}) {
    for (const Port& port : *ports) taken_.insert(port.name);
  }
}

OnnxWriter::OnnxWriter(const onnx::GraphProto& other) {
  for (const auto& input : other.input()) taken_.insert(input.name());
  for (const auto& tensor : other.initializer()) taken_.insert(tensor.name());
  for (const auto& node : other.node()) {
    taken_.insert(node.name());
    taken_.insert(node.output().begin(), node.output().end());
  }
}

std::string OnnxWriter::unique(const std::string& base) {
  std::string name = base;
  while (name.empty() || !taken_.insert(name).second) name = cat(base, "_", ++repeats_[base]);
  return name;
}

/// The node that does an operation's work has the name that it had in the source model.
std::string OnnxWriter::node_name(const std::string& op_type, const Names& inputs) {
  static const std::set<std::string> preparing{"AscendQuant", "DequantizeLinear", "Identity", "Reshape", "Transpose"};
  const bool is_free = !label_.empty() && !taken_.contains(label_);
  return unique(is_free && !preparing.contains(op_type) && !are_constant(inputs) ? label_ : cat(label_, "/", op_type));
}

bool OnnxWriter::are_constant(const Names& values) const {
  return std::ranges::all_of(values, [&](const std::string& name) { return from_constants_.contains(name); });
}

OnnxWriter::Names OnnxWriter::add_all(const std::string& op_type, const Names& inputs, const Attributes& attributes,
                                      int outputs) {
  onnx::NodeProto& node = *model_.mutable_graph()->add_node();
  node.set_op_type(op_type);
  node.set_name(node_name(op_type, inputs));
  for (const std::string& input : inputs) node.add_input(input);
  for (int output = 0; output < outputs; ++output) node.add_output(unique(cat(node.name(), "_out")));
  if (are_constant(inputs)) {
    from_constants_.insert(node.output().begin(), node.output().end());
  } else {
    labels_[node.name()] = label_;
  }
  for (const auto& [name, value] : attributes) {
    node.add_attribute()->set_name(name);
    std::visit(SetAttribute{*node.mutable_attribute()->rbegin()}, value);
  }
  return {node.output().begin(), node.output().end()};
}

std::string OnnxWriter::cast(const std::string& x, DType to) {
  return add("Cast", {x}, {{"to", int64_t{onnx_type_of(to)}}});
}

std::string OnnxWriter::reshape(const std::string& x, const Shape& shape) {
  if (product(shape) > 0) return add("Reshape", {x, ints(shape)});
  need_opset(14);  // Before it, a 0 in the shape meant "as in the input".
  return add("Reshape", {x, ints(shape)}, {{"allowzero", int64_t{1}}});
}

std::string OnnxWriter::constant(const Tensor& tensor) {
  return constant(onnx_type_of(tensor.type().stored_dtype()), tensor.shape(), tensor.bytes().view());
}

std::string OnnxWriter::constant(int onnx_type, const Shape& shape, std::string_view bytes) {
  Proto& tensor = *model_.mutable_graph()->add_initializer();
  tensor.set_name(unique("constant"));
  from_constants_.insert(tensor.name());
  tensor.set_data_type(onnx_type);
  tensor.mutable_dims()->Add(shape.begin(), shape.end());
  tensor.set_raw_data(std::string(bytes));
  return tensor.name();
}

void OnnxWriter::add_input(const std::string& name, const TensorType& type) {
  declare(*model_.mutable_graph()->add_input(), name, type);
}

void OnnxWriter::add_output(const std::string& name, const std::string& value, const TensorType& type,
                            std::optional<int> open_axis) {
  onnx::TensorShapeProto& shape = declare(*model_.mutable_graph()->add_output(), name, type);
  if (open_axis) shape.mutable_dim(*open_axis)->set_dim_param(name + "_rows");
  if (name == value) return;
  add("Identity", {value});
  model_.mutable_graph()->mutable_node()->rbegin()->set_output(0, name);
}

OnnxFile OnnxWriter::finish() {
  onnx::GraphProto& graph = *model_.mutable_graph();
  std::set<std::string> needed;
  for (const auto& output : graph.output()) needed.insert(output.name());
  const auto is_dead = [&](const onnx::NodeProto& node) {
    return std::none_of(node.output().begin(), node.output().end(),
                        [&](const std::string& name) { return needed.contains(name); });
  };
  for (int index = graph.node_size(); index-- > 0;) {
    if (!is_dead(graph.node(index))) needed.insert(graph.node(index).input().begin(), graph.node(index).input().end());
  }
  drop_if(*graph.mutable_node(), is_dead);
  drop_if(*graph.mutable_initializer(), [&](const Proto& tensor) { return !needed.contains(tensor.name()); });

  graph.set_name("model");
  constexpr int kIrVersion = 8;  // The one that goes with opset 16, the newest that is written.
  model_.set_ir_version(kIrVersion);
  model_.set_producer_name("omforge");
  model_.set_producer_version(OMFORGE_VERSION);
  model_.add_opset_import()->set_version(opset_);
  return {.model = std::move(model_), .labels = std::move(labels_)};
}

std::string OnnxFile::serialize(const std::string& notes) {
  onnx::StringStringEntryProto& entry = *model.add_metadata_props();
  entry.set_key(kNotesName);
  entry.set_value(notes);
  require(model.ByteSizeLong() <= INT32_MAX, "the model is above ONNX's limit of 2 GiB; quantize it");
  return model.SerializeAsString();
}

}  // namespace omf
