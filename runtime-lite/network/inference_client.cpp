#include "runtime-lite/network/inference_client.h"

namespace omf::network {

Message InferenceClient::call(const HttpRequest& request, int64_t tensor_bytes, Clock::time_point deadline) {
  // What a server can make a small device hold, beside the tensors.
  constexpr size_t kJsonBytes = 64 << 10;
  HttpResponse response = http_.send(request, kJsonBytes + tensor_bytes, deadline);
  if (response.status != kOk) throw HttpError(response.status, error_in(response));
  return std::move(response.message);
}

void InferenceClient::check_digest(const std::string& claimed) const {
  if (claimed != digest_) fail_as(ErrorKind::kVerification, "it answered with another model");
}

InferResponse InferenceClient::infer(InferRequest request, int64_t output_bytes, Clock::time_point deadline) {
  request.id = std::to_string(++requests_);
  const HttpRequest sent{"POST", cat("/v2/models/", digest_, "/infer"), to_message(request)};
  InferResponse response = parse_response(call(sent, output_bytes, deadline));
  check_digest(response.digest);
  require(response.id == request.id, "it answered another request");
  for (size_t index = 0; index < request.outputs.size(); ++index) {
    const std::string& name = request.outputs[index].name;
    require(index < response.outputs.size() && response.outputs[index].name == name, "its answer lacks '", name, "'");
  }
  return response;
}

DeviceStatus InferenceClient::status(Clock::time_point deadline) {
  constexpr int64_t kStatusBytes = 8 << 20;
  DeviceStatus found = parse_status(call({"GET", cat("/v2/models/", digest_, "/omforge")}, kStatusBytes, deadline));
  check_digest(found.digest);
  return found;
}

void InferenceClient::upload(const std::string& name, std::string_view container, Clock::time_point deadline) {
  call({"PUT", "/v2/models/" + name, {std::string(container), 0}}, 0, deadline);
}

}  // namespace omf::network
