#pragma once

#include "runtime-lite/network/http_client.h"
#include "runtime-lite/network/protocol.h"

namespace omf::network {

/// One container on a server. It is asked for by its digest, so no other can answer in its place. A server's refusal is
/// thrown as an HttpError. One thread may use it at a time.
class InferenceClient {
 public:
  InferenceClient(const ServerAddress& address, std::string digest) : http_(address), digest_(std::move(digest)) {}

  /// `output_bytes` is the most that the outputs can have. Their number and types are for the caller to check.
  InferResponse infer(InferRequest request, int64_t output_bytes, Clock::time_point deadline);
  DeviceStatus status(Clock::time_point deadline);
  void upload(const std::string& name, std::string_view container, Clock::time_point deadline);

 private:
  Message call(const HttpRequest& request, int64_t tensor_bytes, Clock::time_point deadline);
  void check_digest(const std::string& claimed) const;

  HttpClient http_;
  std::string digest_;
  uint64_t requests_ = 0;
};

}  // namespace omf::network
