#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "runtime-lite/network/message.h"

namespace omf::network {

struct ListenOptions {
  std::string host = "127.0.0.1";
  int port = 8000;  ///< Zero for any that is free.
  /// PEM text, and the secret that clients must show. A host beyond loopback needs all three.
  std::string certificate, private_key, token;
  size_t most_body_bytes = size_t{64} << 20;
  size_t most_connections = 96;
  /// For each of these: waiting for a request, receiving it, and sending its answer.
  std::chrono::milliseconds time_limit = std::chrono::seconds(30);
};

/// Answers on threads of its own for as long as it lives. It enforces the limits and the token, and knows no paths.
class HttpServer {
 public:
  /// Any thread calls it. What it throws becomes the answer.
  using Handler = std::function<Message(const HttpRequest&)>;

  /// Throws if it may not listen there, or cannot.
  HttpServer(const ListenOptions& options, Handler handler);
  ~HttpServer();

  const std::string& url() const;

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace omf::network
