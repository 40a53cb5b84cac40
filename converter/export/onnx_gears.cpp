#include "converter/export/onnx_gears.h"

#include <algorithm>
#include <cstring>

namespace omf {
namespace {

using Variants = std::vector<const onnx::TensorProto*>;  // One constant, in each gear.

Shape dims_of(const onnx::TensorProto& tensor) { return {tensor.dims().begin(), tensor.dims().end()}; }

Shape dims_of(const onnx::ValueInfoProto& port) {
  Shape dims;
  for (const auto& dim : port.type().tensor_type().shape().dim()) dims.push_back(dim.dim_value());
  return dims;
}

bool have_same_nodes(const onnx::GraphProto& a, const onnx::GraphProto& b) {
  const auto same_node = [](const onnx::NodeProto& x, const onnx::NodeProto& y) {
    return x.SerializeAsString() == y.SerializeAsString();
  };
  const auto same_kind = [](const onnx::TensorProto& x, const onnx::TensorProto& y) {
    return x.name() == y.name() && x.data_type() == y.data_type() && x.dims_size() == y.dims_size();
  };
  const auto same_rank = [](const onnx::ValueInfoProto& x, const onnx::ValueInfoProto& y) {
    return dims_of(x).size() == dims_of(y).size();
  };
  return std::ranges::equal(a.node(), b.node(), same_node) &&
         std::ranges::equal(a.initializer(), b.initializer(), same_kind) &&
         std::ranges::equal(a.input(), b.input(), same_rank) && std::ranges::equal(a.output(), b.output(), same_rank);
}

void open_differing_dims(onnx::ValueInfoProto& port, const onnx::ValueInfoProto& other) {
  auto& shape = *port.mutable_type()->mutable_tensor_type()->mutable_shape();
  const Shape others = dims_of(other);
  for (int axis = 0; axis < shape.dim_size(); ++axis) {
    if (shape.dim(axis).has_dim_value() && shape.dim(axis).dim_value() != others[axis])
      shape.mutable_dim(axis)->set_dim_param(cat(port.name(), "_", axis));
  }
}

/// A Reshape works out one of its lengths by itself, if that is given as -1. Tells whether that was enough.
bool leave_one_length_open(const Variants& variants, onnx::TensorProto& shape) {
  std::set<size_t> differing;
  for (const onnx::TensorProto* variant : variants) {
    if (dims_of(*variant) != dims_of(shape)) return false;
    for (size_t byte = 0; byte < shape.raw_data().size(); ++byte) {
      if (variant->raw_data()[byte] != shape.raw_data()[byte]) differing.insert(byte / sizeof(int64_t));
    }
  }
  if (differing.size() != 1) return false;
  constexpr int64_t kOpen = -1;
  std::memcpy(shape.mutable_raw_data()->data() + *differing.begin() * sizeof(int64_t), &kOpen, sizeof kOpen);
  return true;
}

/// Writes the nodes that choose a constant by the gear. In each gear, they depend on nothing but shapes.
class GearLookups {
 public:
  explicit GearLookups(const std::vector<OnnxFile>& gears)
      : w_(gears.front().model.graph()), count_(std::ssize(gears)) {
    w_.label("gear");
    OnnxWriter::Names shapes;
    for (const auto& input : gears.front().model.graph().input()) shapes.push_back(w_.add("Shape", {input.name()}));
    Shape known;
    for (const OnnxFile& gear : gears) {
      for (const auto& input : gear.model.graph().input()) std::ranges::copy(dims_of(input), std::back_inserter(known));
    }
    const std::string matches = w_.add("Equal", {table(known), w_.add("Concat", shapes, {{"axis", int64_t{0}}})});
    const std::string all_match =
        w_.add("ReduceMin", {w_.cast(matches, DType::kFloat32)}, {{"axes", Shape{1}}, {"keepdims", int64_t{0}}});
    gear_ = w_.add("ArgMax", {all_match}, {{"keepdims", int64_t{0}}});
  }

  void add(const Variants& variants) {
    std::string bytes;
    Shape starts, ends, shapes;
    for (const onnx::TensorProto* variant : variants) {
      bytes += variant->raw_data();
      starts.push_back(ends.empty() ? 0 : ends.back());
      ends.push_back(starts.back() + product(dims_of(*variant)));
      std::ranges::copy(variant->dims(), std::back_inserter(shapes));
    }
    const onnx::TensorProto& first = *variants.front();
    Shape stacked = dims_of(first);
    const auto has_first_shape = [&](const onnx::TensorProto* variant) { return dims_of(*variant) == stacked; };
    std::string chosen;
    if (std::ranges::all_of(variants, has_first_shape)) {
      stacked.insert(stacked.begin(), count_);
      chosen = row_of(w_.constant(first.data_type(), stacked, bytes));
    } else {
      const std::string all = w_.constant(first.data_type(), {ends.back()}, bytes);
      const std::string flat = w_.add("Slice", {all, row_of(table(starts)), row_of(table(ends))});
      chosen = w_.add("Reshape", {flat, row_of(table(shapes))});
    }
    w_.add_output(first.name(), chosen, {}, /*open_axis=*/std::nullopt);
  }

  /// Puts them in front of a graph's own.
  void move_into(onnx::GraphProto& graph) {
    OnnxFile lookups = w_.finish();
    onnx::GraphProto& first = *lookups.model.mutable_graph();
    first.mutable_node()->MergeFrom(graph.node());
    graph.mutable_node()->Swap(first.mutable_node());
    graph.mutable_initializer()->MergeFrom(first.initializer());
  }

 private:
  std::string table(const Shape& rows) {
    return w_.constant(Tensor::of_ints({count_, std::ssize(rows) / count_}, rows));
  }
  std::string row_of(const std::string& table) { return w_.add("Gather", {table, gear_}); }

  OnnxWriter w_;
  int64_t count_;
  std::string gear_;
};

}  // namespace

std::optional<OnnxFile> merge_gears(const std::vector<OnnxFile>& gears) {
  OnnxFile merged = gears.front();
  onnx::GraphProto& graph = *merged.model.mutable_graph();
  for (const OnnxFile& gear : gears) {
    const onnx::GraphProto& other = gear.model.graph();
    if (!have_same_nodes(graph, other)) return std::nullopt;
    for (int port = 0; port < graph.input_size(); ++port)
      open_differing_dims(*graph.mutable_input(port), other.input(port));
    for (int port = 0; port < graph.output_size(); ++port)
      open_differing_dims(*graph.mutable_output(port), other.output(port));
  }

  std::set<std::string> target_shapes;
  for (const onnx::NodeProto& node : graph.node()) {
    if (node.op_type() == "Reshape") target_shapes.insert(node.input(1));
  }
  GearLookups lookups(gears);
  google::protobuf::RepeatedPtrField<onnx::TensorProto> shared;
  for (int index = 0; index < graph.initializer_size(); ++index) {
    onnx::TensorProto& constant = *graph.mutable_initializer(index);
    Variants variants;
    for (const OnnxFile& gear : gears) variants.push_back(&gear.model.graph().initializer(index));
    const auto is_same = [&](const onnx::TensorProto* variant) {
      return variant->raw_data() == constant.raw_data() && dims_of(*variant) == dims_of(constant);
    };
    if (std::ranges::all_of(variants, is_same) ||
        (target_shapes.contains(constant.name()) && leave_one_length_open(variants, constant))) {
      *shared.Add() = std::move(constant);
    } else {
      lookups.add(variants);
    }
  }
  graph.mutable_initializer()->Swap(&shared);
  lookups.move_into(graph);
  return merged;
}

}  // namespace omf
