#pragma once

#include <cstdlib>

#include "api/fixture.h"
#include "runtime-lite/network/inference_client.h"
#include "runtime-lite/network/inference_server.h"

namespace omf::test {

using namespace std::chrono_literals;
using network::Clock;

/// A server on loopback for a model that adds its input to a running sum, which starts at 10.
class ServerFixture : protected ApiFixture {
 protected:
  ServerFixture() {
    serving.containers = {folder.write("sum.omf", container)};
    serving.keys = matching_keys(keys);
    serving.listen.port = 0;
    serving.listen.most_connections = 4;
  }

  void start() {
    server.emplace(serving);
    address.url = server->url();
  }

  int port() const { return std::stoi(address.url.substr(address.url.rfind(':') + 1)); }

  /// Runs a shell command in the folder.
  void shell(const std::string& command) const {
    REQUIRE(std::system(cat("cd '", folder.path(), "' && ", command).c_str()) == 0);
  }

  /// Leaves NAME.crt and NAME.key, and gives the text of the first.
  std::string make_certificate(const std::string& name, const std::string& more_flags = "") const {
    shell(cat("openssl req -x509 -newkey ed25519 -nodes -subj /CN=", name, " -keyout ", name, ".key -out ", name,
              ".crt ", more_flags, " 2>/dev/null"));
    return content_of(folder / (name + ".crt"));
  }

  void protect(const std::string& more_flags = "") {
    address.certificate = serving.listen.certificate = make_certificate("phone", more_flags);
    serving.listen.private_key = content_of(folder / "phone.key");
    address.token = serving.listen.token = "0123456789abcdef";
  }

  /// Fails the test unless the server answers a good request.
  void check_serves() const {
    network::InferenceClient client(address, digest);
    const auto response = client.infer({{{"in0", Tensor::of_floats({1}, {5})}}}, 100, Clock::now() + 30s);
    CHECK(response.outputs.at(0).tensor.to_floats() == std::vector<float>{15});
  }

  const std::string container = write_container(running_sum(), keys);
  const std::string digest = peek_container(bytes_of(container)).digest;
  network::ServeOptions serving;
  std::optional<network::InferenceServer> server;
  network::ServerAddress address;
};

}  // namespace omf::test
