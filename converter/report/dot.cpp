// The partitioned graph for Graphviz.

#include <fmt/format.h>

#include "converter/report/forms.h"
#include "format/program.h"
#include "support/text.h"

namespace omf {
namespace {

/// For a quoted label, in which Graphviz reads both backslash escapes and HTML entities.
std::string dot_escaped(const std::string& text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter;
    if (letter == '&') escaped += "amp;";
  }
  return escaped;
}

class DotWriter {
 public:
  explicit DotWriter(const Program& program) : program_(program), producers_(program.tensors.size()) {}

  std::string write() {
    for (const Port& port : program_.inputs) {
      producers_[port.tensor] = cat("input", port.tensor);
      add_port(port, producers_[port.tensor]);
    }
    for (const Partition& partition : program_.partitions) add_partition(partition);
    for (size_t index = 0; index < program_.outputs.size(); ++index) {
      const std::string id = cat("output", index);
      add_port(program_.outputs[index], id);
      add_edge(program_.outputs[index].tensor, id);
    }
    // Edges come last, since one inside a cluster would pull both of its ends in.
    return cat("digraph model {\n  node [shape=box, style=filled, fillcolor=white, fontname=\"sans-serif\"];\n", nodes_,
               edges_, "}\n");
  }

 private:
  void add_port(const Port& port, const std::string& id) {
    nodes_ += fmt::format("  {} [shape=oval, label=\"{}\"];\n", id, dot_escaped(port.name));
  }

  void add_partition(const Partition& partition) {
    constexpr const char* kLightBlue = "#cfe0fb";
    constexpr const char* kLightGray = "#e2e6ec";
    const bool on_npu = partition.device == Device::kNpu;
    nodes_ += fmt::format("  subgraph cluster{} {{\n    label={}; style=filled; color=\"{}\";\n", partition.first,
                          on_npu ? "NPU" : "CPU", on_npu ? kLightBlue : kLightGray);
    for (size_t index = partition.first; index < partition.first + partition.count; ++index) add_operation(index);
    nodes_ += "  }\n";
  }

  void add_operation(size_t index) {
    const Operation& operation = program_.operations[index];
    std::string label = name_of(operation.op);
    if (has_int8_products(operation.op, program_.operands(operation))) label += " int8";
    label += "\\n" + dot_escaped(operation.name);
    if (!operation.cpu_reason.empty()) label += "\\n" + dot_escaped(operation.cpu_reason);

    const std::string id = cat("op", index);
    nodes_ += fmt::format("    {} [label=\"{}\"];\n", id, label);
    for (const TensorId input : operation.inputs) add_edge(input, id);
    for (const TensorId output : operation.outputs) producers_[output] = id;
  }

  void add_edge(TensorId tensor, const std::string& reader) {
    if (tensor == kAbsent || producers_[tensor].empty()) return;
    edges_ += fmt::format("  {} -> {} [label=\" {}\"];\n", producers_[tensor], reader,
                          to_string(program_.type(tensor).shape));
  }

  const Program& program_;
  std::vector<std::string> producers_;  ///< Per tensor, the node that it comes from. Constants have none.
  std::string nodes_, edges_;
};

}  // namespace

std::string to_dot(const Program& program) { return DotWriter(program).write(); }

}  // namespace omf
