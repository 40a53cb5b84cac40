#pragma once

// The messages of the Open Inference Protocol (KServe V2) with its binary tensors, and omforge's additions to it.
// docs/fleet.md lists both. Every parser here takes bytes from a stranger, and throws an Error for what is wrong.

#include <vector>

#include "format/tensor.h"
#include "runtime-lite/executable.h"
#include "runtime-lite/network/message.h"
#include "runtime-lite/state_buffers.h"

namespace omf::network {

/// The input and output that carry a session's state, since the server keeps none.
constexpr const char* kStateTensor = "omforge.state";
/// Before the name of a raw output, which lies in front of a head.
constexpr const char* kRawPrefix = "omforge.raw.";

Tensor saved_state(const StateBuffers& state);

struct NamedTensor {
  std::string name;
  Tensor tensor;
  bool is_binary = true;  ///< Whether it travels as bytes, or as numbers in the JSON.
};

struct InferRequest {
  struct Output {
    std::string name;
    bool is_binary = true;
  };

  std::vector<NamedTensor> inputs;
  std::vector<Output> outputs;  ///< None stands for all that the model has.
  bool binary_outputs = true;   ///< For that case.
  std::string id;
  std::string precision;  ///< If set, which of the container's precisions is to run.
};

struct InferResponse {
  std::vector<NamedTensor> outputs;
  std::string model_name, model_version, id, digest;
  double compute_ms = 0;  ///< Of the run alone.
};

Message to_message(const InferRequest& request);
Message to_message(const InferResponse& response);
/// They refuse JSON of more than `most_json_bytes`, as it takes many times its size to parse. The request's binary
/// inputs stay in the message, unaligned, so they are good only for copying into a session.
InferRequest parse_request(const Message& message, size_t most_json_bytes);
InferResponse parse_response(const Message& message);

Message error_message(const std::string& text);
/// What a response that is not kOk says.
std::string error_in(const HttpResponse& response);

/// A port. A length that varies is -1.
struct PortMetadata {
  std::string name;
  DType dtype;
  Shape shape;
};

Message server_metadata();
Message model_metadata(const std::string& name, uint64_t version, const std::vector<PortMetadata>& inputs,
                       const std::vector<PortMetadata>& outputs);

/// What only the device knows about a model that it serves.
struct DeviceStatus {
  std::string digest, cpu, simd, backend;
  int threads = 1;
  double load_ms = 0;
  int64_t peak_memory_bytes = 0;
  /// By precision and then by shape.
  std::vector<std::vector<PlacedOperation>> programs;
};

Message to_message(const DeviceStatus& status);
DeviceStatus parse_status(const Message& message);

}  // namespace omf::network
