#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <set>

#include "format/program.h"

namespace omf {

struct OnnxFile {
  onnx::ModelProto model;
  std::map<std::string, std::string> labels;  ///< By the name of each node that depends on an input.

  /// Its bytes, with `notes` in its metadata.
  std::string serialize(const std::string& notes);
};

/// Appends nodes and constants to an ONNX graph, under names that never collide.
class OnnxWriter {
 public:
  using Attribute = std::variant<int64_t, float, std::string, Shape>;
  using Attributes = std::map<std::string, Attribute>;
  using Names = std::vector<std::string>;

  /// Reserves the names of the program's ports.
  explicit OnnxWriter(const Program& program);

  /// Reserves all the names of another graph, for nodes that are to join it.
  explicit OnnxWriter(const onnx::GraphProto& other);

  /// Sets what the nodes that follow are named after.
  void label(const std::string& name) { label_ = name; }
  void need_opset(int64_t version) { opset_ = std::max(opset_, version); }

  Names add_all(const std::string& op_type, const Names& inputs, const Attributes& attributes, int outputs);
  std::string add(const std::string& op_type, const Names& inputs, const Attributes& attributes = {}) {
    return add_all(op_type, inputs, attributes, 1).front();
  }
  std::string cast(const std::string& x, DType to);
  std::string reshape(const std::string& x, const Shape& shape);

  /// Its elements as they are stored, without any scale.
  std::string constant(const Tensor& tensor);
  std::string constant(int onnx_type, const Shape& shape, std::string_view bytes);
  std::string scalar(float value) { return constant(Tensor::of_floats({}, {value})); }
  std::string ints(const Shape& values) { return constant(Tensor::of_ints({std::ssize(values)}, values)); }

  void add_input(const std::string& name, const TensorType& type);
  void add_output(const std::string& name, const std::string& value, const TensorType& type,
                  std::optional<int> open_axis);
  /// The file, without what no output depends on.
  OnnxFile finish();

 private:
  std::string unique(const std::string& base);
  std::string node_name(const std::string& op_type, const Names& inputs);
  bool are_constant(const Names& values) const;

  onnx::ModelProto model_;
  std::set<std::string> taken_, from_constants_;
  std::map<std::string, int> repeats_;
  std::map<std::string, std::string> labels_;
  std::string label_;
  int64_t opset_ = 13;
};

}  // namespace omf
