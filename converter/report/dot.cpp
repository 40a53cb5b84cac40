// The partitioned graph for Graphviz.

#include "converter/report/report.h"

namespace omf {
namespace {

std::string escaped(const std::string& text) {
  std::string result;
  for (const char letter : printable(text))
    result += letter == '"' || letter == '\\' ? std::string{'\\', letter}
              : letter == '&'                 ? "&amp;"
                                              : std::string{letter};
  return result;
}

}  // namespace

std::string to_dot(const Program& program) {
  std::string text = "digraph model {\n  node [shape=box, style=filled, fillcolor=white, fontname=\"sans-serif\"];\n";
  std::string edges;
  std::vector<std::string> sources(program.tensors.size());
  const auto add_edge = [&](TensorId id, const std::string& to) {
    if (id != kAbsent && !sources[id].empty())
      edges += cat("  ", sources[id], " -> ", to, " [label=\" ", to_string(program.type(id).shape), "\"];\n");
  };
  const auto add_port = [&](const Port& port, const std::string& id) {
    text += cat("  ", id, " [shape=oval, label=\"", escaped(port.name), "\"];\n");
  };

  for (const Port& port : program.inputs) add_port(port, sources[port.tensor] = cat("input", port.tensor));
  for (const Partition& partition : program.partitions) {
    const bool npu = partition.device == Device::kNpu;
    text += cat("  subgraph cluster", partition.first, " {\n    label=", npu ? "NPU" : "CPU",
                "; style=filled; color=\"", npu ? "#cfe0fb" : "#e2e6ec", "\";\n");
    for (size_t index = partition.first; index < partition.first + partition.count; ++index) {
      const Operation& operation = program.operations[index];
      text += cat("    op", index, " [label=\"", name_of(operation.op),
                  program.is_integer_layer(operation) ? " int8" : "", "\\n", escaped(operation.name),
                  operation.cpu_reason.empty() ? "" : "\\n", escaped(operation.cpu_reason), "\"];\n");
      for (const TensorId id : operation.inputs) add_edge(id, cat("op", index));
      for (const TensorId id : operation.outputs) sources[id] = cat("op", index);
    }
    text += "  }\n";
  }
  for (size_t index = 0; index < program.outputs.size(); ++index) {
    add_port(program.outputs[index], cat("output", index));
    add_edge(program.outputs[index].tensor, cat("output", index));
  }
  return text + edges + "}\n";
}

}  // namespace omf
