#include "converter/frontend/onnx/ascend_form.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <set>

#include "format/error.h"
#include "format/half.h"

namespace omf {
namespace {

bool is_ascend_quant(const onnx::NodeProto& node) { return node.op_type() == "AscendQuant"; }
bool is_ascend_dequant(const onnx::NodeProto& node) { return node.op_type() == "AscendDequant"; }

const onnx::AttributeProto& attribute_or_default(const onnx::NodeProto& node, const std::string& name) {
  const auto found = std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name);
  return found == node.attribute().end() ? onnx::AttributeProto::default_instance() : *found;
}

class AscendRewriter {
 public:
  explicit AscendRewriter(onnx::GraphProto& graph) : graph_(graph) {
    old_nodes_.Swap(graph.mutable_node());
    for (const onnx::TensorProto& tensor : graph.initializer()) constants_[tensor.name()] = &tensor;
    for (const onnx::NodeProto& node : old_nodes_) {
      if (is_ascend_quant(node) && node.input_size() == 1 && node.output_size() == 1) quants_[node.output(0)] = &node;
      if (is_ascend_dequant(node) && node.input_size() == 2) dequants_[node.input(0)] = &node;
    }
  }

  /// What is not part of a whole pattern stays, and is then refused like any unknown operator.
  void rewrite() {
    std::set<std::string> rewritten;
    for (const onnx::NodeProto& node : old_nodes_) {
      if (is_int8_layer(node)) rewritten.insert({node.input(0), node.output(0)});
    }
    for (onnx::NodeProto node : old_nodes_) {
      with_context(cat("node '", node.name(), "'"), [&] {
        if (is_int8_layer(node)) dequantize_operands(node);
        if (is_ascend_quant(node) && node.output_size() == 1 && rewritten.contains(node.output(0))) round_input(node);
        if (is_ascend_dequant(node) && node.input_size() == 2 && rewritten.contains(node.input(0))) {
          node.set_op_type("Identity");
          node.mutable_input()->RemoveLast();
          node.clear_attribute();
        }
      });
      *graph_.add_node() = std::move(node);
    }
  }

 private:
  bool is_int8_layer(const onnx::NodeProto& node) const {
    static const std::set<std::string> layers{"Conv", "ConvTranspose", "Gemm", "MatMul"};
    return layers.contains(node.op_type()) && node.input_size() >= 2 && node.output_size() == 1 &&
           quants_.contains(node.input(0)) && dequants_.contains(node.output(0));
  }

  onnx::TensorProto& add_constant(const std::string& name, int type) {
    onnx::TensorProto& tensor = *graph_.add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(type);
    return tensor;
  }

  std::string add_scales(const std::string& name, const std::vector<float>& scales) {
    onnx::TensorProto& tensor = add_constant(name, onnx::TensorProto::FLOAT);
    if (scales.size() > 1) tensor.add_dims(std::ssize(scales));
    tensor.mutable_float_data()->Add(scales.begin(), scales.end());
    return name;
  }

  onnx::NodeProto& add_node(const char* op_type, const std::vector<std::string>& inputs, const std::string& output) {
    onnx::NodeProto& node = *graph_.add_node();
    node.set_op_type(op_type);
    node.set_name(output);
    for (const std::string& input : inputs) node.add_input(input);
    node.add_output(output);
    return node;
  }

  /// Its attribute is the reciprocal.
  static float input_scale(const onnx::NodeProto& quant) {
    const float scale = 1 / attribute_or_default(quant, "scale").f();
    require(std::isnormal(scale) && scale > 0, "the scale of AscendQuant must be positive");
    return scale;
  }

  /// It becomes the second of a QuantizeLinear and a DequantizeLinear.
  void round_input(onnx::NodeProto& quant) {
    const std::string type = attribute_or_default(quant, "dst_type").s();
    const float offset = attribute_or_default(quant, "offset").f();
    if (!type.empty() && type != "INT8") unsupported("AscendQuant to ", type, " is not supported");
    require(offset >= INT8_MIN && offset <= INT8_MAX && offset == std::floor(offset),
            "the offset of AscendQuant must be an INT8 number");
    const std::string base = quant.output(0);
    const std::string scale = add_scales(base + "/scale", {input_scale(quant)});
    const std::string zero = base + "/zero_point";
    add_constant(zero, onnx::TensorProto::INT8).add_int32_data(static_cast<int32_t>(offset));
    add_node("QuantizeLinear", {quant.input(0), scale, zero}, base + "/levels");
    quant.set_op_type("DequantizeLinear");
    quant.clear_attribute();
    quant.clear_input();
    for (const std::string& input : {base + "/levels", scale, zero}) quant.add_input(input);
  }

  /// Each is the bits of a float, in the low half of a uint64.
  std::vector<float> sum_scales(const onnx::NodeProto& dequant) const {
    const auto found = constants_.find(dequant.input(1));
    require(found != constants_.end() && found->second->data_type() == onnx::TensorProto::UINT64,
            "the scales of its AscendDequant must be a uint64 initializer");
    const onnx::TensorProto& tensor = *found->second;
    std::vector<uint64_t> words(tensor.uint64_data().begin(), tensor.uint64_data().end());
    if (tensor.raw_data().size() >= sizeof(uint64_t)) {
      words.resize(tensor.raw_data().size() / sizeof(uint64_t));
      std::memcpy(words.data(), tensor.raw_data().data(), words.size() * sizeof(uint64_t));
    }
    require(!words.empty(), "its AscendDequant has no scales");
    std::vector<float> scales;
    for (const uint64_t word : words) {
      if (word > UINT32_MAX) unsupported("an AscendDequant with a shift or an offset is not supported");
      scales.push_back(bit_cast<float>(static_cast<uint32_t>(word)));
    }
    return scales;
  }

  void dequantize(onnx::NodeProto& layer, int operand, const std::vector<float>& scales, int64_t axis) {
    const std::string name = cat(layer.output(0), "/operand", operand);
    onnx::NodeProto& node =
        add_node("DequantizeLinear", {layer.input(operand), add_scales(name + "/scale", scales)}, name);
    layer.set_input(operand, name);
    if (scales.size() == 1) return;
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name("axis");
    attribute.set_type(onnx::AttributeProto::INT);
    attribute.set_i(axis);
  }

  void dequantize_operands(onnx::NodeProto& layer) {
    std::vector<float> scales = sum_scales(*dequants_.at(layer.output(0)));
    if (layer.input_size() > 2 && !layer.input(2).empty()) dequantize(layer, 2, scales, 0);
    const float step = input_scale(*quants_.at(layer.input(0)));
    for (float& scale : scales) scale /= step;
    const bool has_outputs_first = layer.op_type() == "Conv" || attribute_or_default(layer, "transB").i() != 0;
    dequantize(layer, 1, scales, has_outputs_first ? 0 : 1);
  }

  onnx::GraphProto& graph_;
  google::protobuf::RepeatedPtrField<onnx::NodeProto> old_nodes_;
  std::map<std::string, const onnx::TensorProto*> constants_;
  std::map<std::string, const onnx::NodeProto*> quants_;    ///< By what they give.
  std::map<std::string, const onnx::NodeProto*> dequants_;  ///< By what they read.
};

}  // namespace

void standardize_ascend_form(onnx::GraphProto& graph) {
  if (std::ranges::any_of(graph.node(), is_ascend_quant)) AscendRewriter(graph).rewrite();
}

}  // namespace omf
