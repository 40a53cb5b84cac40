// What a server is sent, and what a client gets back: a line with the method and path, a line of JSON, binary tensors.

#include "fuzz/fuzzer.h"
#include "runtime-lite/network/inference_server.h"

void omf::test::fuzz(std::string_view input) {
  static network::ModelRepository models({.containers = {source_path("tests/data/v2/operators.omf")}});
  const auto take_until = [&](char end) {
    std::string part(input.substr(0, input.find(end)));
    input.remove_prefix(std::min(part.size() + 1, input.size()));
    return part;
  };
  network::HttpRequest request{.method = take_until(' '), .path = take_until('\n')};
  request.message.body = take_until('\n');
  if (!input.empty()) request.message.json_bytes = request.message.body.size();
  request.message.body += input;
  attempt([&] { models.answer(request); });
  attempt([&] { network::parse_response(request.message); });
  attempt([&] { network::parse_status(request.message); });
  network::error_in({.status = network::kBadRequest, .message = request.message});
}
