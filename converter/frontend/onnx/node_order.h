#pragma once

#include <onnx/onnx_pb.h>

#include <string>
#include <unordered_set>
#include <vector>

namespace omf {

using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

struct NodeOrder {
  std::vector<const onnx::NodeProto*> nodes;
  std::unordered_set<std::string> read;  ///< Every tensor that those nodes or the outputs refer to.
};

/// The nodes that `outputs` depend on, each after those it reads and otherwise as the file has them. Throws on a cycle.
NodeOrder order_nodes(const NodeProtos& nodes, const std::vector<std::string>& outputs);

}  // namespace omf
