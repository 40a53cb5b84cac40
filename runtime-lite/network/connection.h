#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "format/file.h"

struct ssl_ctx_st;
struct ssl_st;

namespace omf::network {

using Clock = std::chrono::steady_clock;
using TlsContext = std::shared_ptr<ssl_ctx_st>;

/// Both take PEM text. A client trusts the very certificate that it is given, and those for the server's name that this
/// one has signed. Given none, it trusts the system's authorities.
TlsContext tls_for_server(const std::string& certificate, const std::string& private_key);
TlsContext tls_for_client(const std::string& trusted_certificate);

/// Whether all the addresses of a host are this machine's own loopback.
bool is_loopback(const std::string& host);

/// A socket, with or without TLS, that no peer can keep busy beyond a deadline, however slowly it sends or reads.
/// Every call throws an Error on failure.
class Connection {
 public:
  /// Takes the socket over.
  explicit Connection(int socket);
  static std::unique_ptr<Connection> to(const std::string& host, int port, Clock::time_point deadline);

  int socket() const { return socket_.get(); }
  void set_deadline(Clock::time_point deadline) { deadline_ = deadline; }

  void accept_tls(const TlsContext& context);
  /// A certificate that is not trusted is an error of kind kVerification.
  void start_tls(const TlsContext& context, const std::string& host);

  /// Waits for bytes, and gives those that have come without using them up. Empty once the peer has closed.
  std::string_view peek();
  void consume(size_t bytes) { unread_.remove_prefix(bytes); }
  void write(std::string_view bytes);
  /// Closing with bytes unread makes the peer's system drop our last answer. So this reads on until the peer closes
  /// too.
  void linger();

 private:
  void wait_for(short events) const;
  size_t receive(char* into, size_t room);
  void send_all(std::string_view bytes);
  void begin_tls(const TlsContext& context);
  /// Repeats a call of OpenSSL, moving its bytes to and from the socket, until it is done. Gives its result.
  template <class Call>
  int pump(Call call);

  Descriptor socket_;
  Clock::time_point deadline_;
  std::shared_ptr<ssl_st> tls_;
  std::string buffer_;
  std::string_view unread_;
};

}  // namespace omf::network
