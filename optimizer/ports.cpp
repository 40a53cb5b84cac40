#include "optimizer/ports.h"

#include <algorithm>
#include <utility>

#include "optimizer/builder.h"

namespace omf {
namespace {

const Shape kToNhwc{0, 2, 3, 1};

bool is_float(const TensorType& type) { return type.is_real() || type.dtype == DType::kFloat16; }
bool is_8_bit(DType dtype) { return size_of(dtype) == 1; }

/// Activations are stored as uint8. The levels of an int8 tensor are this much lower.
int32_t level_shift(DType dtype) { return dtype == DType::kInt8 ? -INT8_MIN : 0; }

void describe(Port& port, DType dtype, const Encoding& encoding) {
  port.scale = encoding.scale();
  port.zero_point = encoding.zero_point - level_shift(dtype);
}

DType wanted_dtype(const Port& port, const TensorType& type, std::optional<DType> asked) {
  return asked.value_or(port.source_levels ? port.source_levels->dtype : type.dtype);
}

Encoding wanted_encoding(const Port& port, DType dtype, const PortEncoding& calibrated) {
  if (!is_8_bit(dtype)) return {};
  return port.source_levels ? encoding_of(*port.source_levels) : calibrated(port);
}

/// The tensor in `encoding` that `floats` is merely the float form of, or kAbsent.
ValueId levels_behind(const Graph& graph, ValueId floats, const Encoding& encoding) {
  const auto dequantizes = [&](const Node& node) {
    return node.as<Convert>() != nullptr && node.output() == floats && graph.type(node.inputs[0]).encoding == encoding;
  };
  const auto found = std::ranges::find_if(graph.nodes, dequantizes);
  return found == graph.nodes.end() ? kAbsent : found->inputs[0];
}

Node port_node(const Op& op, const Port& port, ValueId from, ValueId to) {
  return {.op = op,
          .inputs = {from},
          .outputs = {to},
          .name = cat(port.name, "/", name_of(op)),
          .origins = {{port.name, "Cast"}}};
}

}  // namespace

Shape in_layout(const Shape& shape, Layout target) {
  return permuted(shape, target == Layout::kNhwc ? kToNhwc : inverse(kToNhwc));
}

void change_input_layout(Graph& graph, size_t input, Layout target) {
  Port& port = graph.inputs[input];
  const ValueId read = port.tensor;
  port.tensor = graph.add_value({graph.type(read).with_shape(in_layout(graph.shape(read), target))});
  port.moved_to = target;
  graph.nodes.push_front(
      port_node(Transpose{target == Layout::kNhwc ? inverse(kToNhwc) : kToNhwc}, port, port.tensor, read));
}

Encoding encoding_of(const Levels& levels) {
  return Encoding::uint8(levels.scale, levels.zero_point + level_shift(levels.dtype));
}

void change_input_types(Graph& graph, std::optional<DType> asked, const PortEncoding& calibrated) {
  for (Port& port : graph.inputs) {
    ValueId read = port.tensor;
    const TensorType type = graph.type(read);
    const DType dtype = wanted_dtype(port, type, asked);
    if (!is_float(type) || type.dtype == dtype) continue;
    const Encoding encoding = wanted_encoding(port, dtype, calibrated);
    // Works back from what the model reads to the new port.
    const auto precede = [&](const Op& op, const TensorType& source) {
      const ValueId from = graph.add_value({source});
      graph.nodes.push_front(port_node(op, port, from, std::exchange(read, from)));
    };
    if (!is_8_bit(dtype) || !type.is_real())
      precede(Cast{type.dtype}, {is_8_bit(dtype) ? DType::kFloat32 : dtype, type.shape});
    if (is_8_bit(dtype)) {
      const ValueId floats = read;
      precede(Convert{}, {DType::kFloat32, type.shape, encoding});
      for (Node& node : graph.nodes) {
        // The model's own rounding of this input now has nothing to do.
        if (node.as<Convert>() != nullptr && node.inputs[0] == floats &&
            graph.type(node.output()).encoding == encoding) {
          node.op = Reshape{{type.shape}};
          node.inputs[0] = read;
        }
      }
      precede(Reinterpret{}, {dtype, type.shape});
      describe(port, dtype, encoding);
    }
    port.tensor = read;
  }
  graph.remove_dead_nodes();
}

void change_output_types(Graph& graph, std::optional<DType> asked, const PortEncoding& calibrated) {
  for (Port& port : graph.outputs) {
    const TensorType type = graph.type(port.tensor);
    const DType dtype = wanted_dtype(port, type, asked);
    if (!is_float(type) || type.dtype == dtype) continue;
    const Encoding encoding = wanted_encoding(port, dtype, calibrated);
    const auto follow = [&](const Op& op, const TensorType& result) {
      const ValueId from = std::exchange(port.tensor, graph.add_value({result}));
      graph.nodes.push_back(port_node(op, port, from, port.tensor));
    };
    const DType cast = is_8_bit(dtype) ? DType::kFloat32 : dtype;
    if (cast != type.dtype) follow(Cast{cast}, {cast, type.shape});
    if (!is_8_bit(dtype)) continue;
    if (const ValueId levels = levels_behind(graph, port.tensor, encoding); levels != kAbsent) {
      port.tensor = levels;
    } else {
      follow(Convert{}, {DType::kFloat32, type.shape, encoding});
    }
    follow(Reinterpret{dtype}, {dtype, type.shape});
    describe(port, dtype, encoding);
  }
  graph.remove_dead_nodes();
}

}  // namespace omf
