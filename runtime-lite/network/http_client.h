#pragma once

#include "runtime-lite/network/connection.h"
#include "runtime-lite/network/message.h"

namespace omf::network {

struct ServerAddress {
  std::string url;          ///< https://HOST:PORT, or http:// for loopback.
  std::string certificate;  ///< PEM text; see tls_for_client().
  std::string token;
};

/// Keeps one connection to a server, and opens another when that has broken. One thread may use it at a time.
class HttpClient {
 public:
  /// Throws a usage error for a bad address. It does not connect yet.
  explicit HttpClient(const ServerAddress& address);

  /// Throws if no whole answer of at most `most_bytes` has come by the deadline.
  HttpResponse send(const HttpRequest& request, size_t most_bytes, Clock::time_point deadline);

 private:
  HttpResponse exchange(const HttpRequest& request, size_t most_bytes, Clock::time_point deadline);

  std::string host_, token_;
  int port_ = 0;
  TlsContext tls_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace omf::network
