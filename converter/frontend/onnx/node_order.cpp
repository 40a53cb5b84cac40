#include "converter/frontend/onnx/node_order.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "format/error.h"

namespace omf {
namespace {

/// A node's inputs, and the tensors that its subgraphs take from outside. The parser bounds the depth.
std::vector<std::string> names_read(const onnx::NodeProto& node) {
  std::vector<std::string> names(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    std::unordered_set<std::string> own;
    for (const auto& input : attribute.g().input()) own.insert(input.name());
    for (const auto& weight : attribute.g().initializer()) own.insert(weight.name());
    for (const auto& inner : attribute.g().node()) own.insert(inner.output().begin(), inner.output().end());
    const auto note = [&](const std::string& name) {
      if (!own.contains(name)) names.push_back(name);
    };
    for (const auto& inner : attribute.g().node()) std::ranges::for_each(names_read(inner), note);
    for (const auto& output : attribute.g().output()) note(output.name());
  }
  return names;
}

}  // namespace

NodeOrder order_nodes(const NodeProtos& nodes, const std::vector<std::string>& outputs) {
  std::unordered_map<std::string, int> producers;
  for (int index = 0; index < nodes.size(); ++index) {
    for (const std::string& name : nodes[index].output()) {
      require(name.empty() || producers.emplace(name, index).second, "two nodes compute tensor '", name, "'");
    }
  }

  // First walk back from the outputs, noting for each node who reads it and how many results it waits for.
  constexpr int kNoProducer = -1;
  NodeOrder order;
  std::vector<int> needed;
  std::vector<bool> is_needed(nodes.size());
  std::vector<int> waiting(nodes.size());
  std::vector<std::vector<int>> readers(nodes.size());
  const auto need = [&](const std::string& name) {
    order.read.insert(name);
    const auto producer = producers.find(name);
    if (producer == producers.end()) return kNoProducer;
    if (!is_needed[producer->second]) needed.push_back(producer->second);
    is_needed[producer->second] = true;
    return producer->second;
  };
  std::ranges::for_each(outputs, need);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (size_t next = 0; next < needed.size(); ++next) {  // NOLINT(modernize-loop-convert): `needed` grows.
    const int index = needed[next];
    for (const std::string& name : names_read(nodes[index])) {
      if (const int producer = need(name); producer != kNoProducer) {
        readers[producer].push_back(index);
        ++waiting[index];
      }
    }
    if (waiting[index] == 0) ready.push(index);
  }

  // Then take, again and again, the earliest node of the file that waits for nothing.
  while (!ready.empty()) {
    const int index = ready.top();
    ready.pop();
    order.nodes.push_back(&nodes[index]);
    for (const int reader : readers[index]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  if (order.nodes.size() < needed.size()) {
    const auto stuck = std::ranges::find_if(waiting, [](int count) { return count > 0; }) - waiting.begin();
    fail("the graph has a cycle, so tensor '", nodes[static_cast<int>(stuck)].output(0),
         "' can never be computed; pass state that feeds back as an input and an output");
  }
  return order;
}

}  // namespace omf
