#include "runtime-lite/network/connection.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <vector>

#include "format/error.h"

namespace omf::network {
namespace {

constexpr size_t kBufferBytes = 64 << 10;
constexpr size_t kTlsRecordBytes = 16 << 10;

using Certificate = std::shared_ptr<X509>;
using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

std::string tls_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "the peer closed the connection";
}

std::shared_ptr<BIO> reader_of(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
}

std::vector<Certificate> parse_certificates(const std::string& pem) {
  std::vector<Certificate> certificates;
  const auto reader = reader_of(pem);
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, nullptr, nullptr))
    certificates.emplace_back(next, X509_free);
  ERR_clear_error();
  require(!certificates.empty(),
          "the TLS certificate is not in PEM form, which starts with -----BEGIN CERTIFICATE-----");
  return certificates;
}

SSL_CTX* new_context(const SSL_METHOD* method) {
  SSL_CTX* context = SSL_CTX_new(method);
  if (context == nullptr) fail("cannot set up TLS: ", tls_error());
  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  return context;
}

/// A phone's address changes and a watch's clock may be wrong, so the pinned certificate needs neither name nor date.
int verify_pinned_or_signed(X509_STORE_CTX* store, void* pinned) {
  return X509_cmp(X509_STORE_CTX_get0_cert(store), static_cast<X509*>(pinned)) == 0 ? 1 : X509_verify_cert(store);
}

Addresses resolve(const std::string& host, int port) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int code = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found);
  if (code != 0) fail("cannot find the host '", host, "': ", ::gai_strerror(code));
  return {found, ::freeaddrinfo};
}

bool is_loopback_address(const sockaddr* address) {
  if (address->sa_family == AF_INET6)
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool must_wait() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

TlsContext tls_for_server(const std::string& certificate, const std::string& private_key) {
  TlsContext context(new_context(TLS_server_method()), SSL_CTX_free);
  const std::vector<Certificate> chain = parse_certificates(certificate);
  // The empty password keeps OpenSSL from asking for one on the terminal.
  const std::shared_ptr<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(reader_of(private_key).get(), nullptr, nullptr, const_cast<char*>("")), EVP_PKEY_free);
  require(key != nullptr, "the TLS key is not a private key in PEM form without a password");
  bool usable = SSL_CTX_use_cert_and_key(context.get(), chain.front().get(), key.get(), nullptr, 1) == 1;
  for (size_t issuer = 1; usable && issuer < chain.size(); ++issuer)
    usable = SSL_CTX_add1_chain_cert(context.get(), chain[issuer].get()) == 1;
  if (!usable) fail("the TLS certificate and key cannot be used together: ", tls_error());
  return context;
}

TlsContext tls_for_client(const std::string& trusted_certificate) {
  const auto trusted =
      trusted_certificate.empty() ? std::vector<Certificate>() : parse_certificates(trusted_certificate);
  // The deleter holds the certificates, which the callback points to.
  TlsContext context(new_context(TLS_client_method()), [trusted](SSL_CTX* dying) { SSL_CTX_free(dying); });
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  if (trusted.empty()) {
    SSL_CTX_set_default_verify_paths(context.get());
    return context;
  }
  for (const Certificate& certificate : trusted)
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), certificate.get());
  SSL_CTX_set_cert_verify_callback(context.get(), verify_pinned_or_signed, trusted.front().get());
  return context;
}

bool is_loopback(const std::string& host) {
  const Addresses addresses = resolve(host, 0);
  for (const addrinfo* entry = addresses.get(); entry != nullptr; entry = entry->ai_next) {
    if (!is_loopback_address(entry->ai_addr)) return false;
  }
  return true;
}

Connection::Connection(int socket) : socket_(socket), buffer_(kBufferBytes, '\0') {
  ::fcntl(socket, F_SETFL, O_NONBLOCK);
  // A head and a body are written one after the other, and the second must not wait for an acknowledgement.
  const int on = 1;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
}

std::unique_ptr<Connection> Connection::to(const std::string& host, int port, Clock::time_point deadline) {
  int error = 0;
  const Addresses addresses = resolve(host, port);
  for (const addrinfo* entry = addresses.get(); entry != nullptr; entry = entry->ai_next) {
    auto connection = std::make_unique<Connection>(::socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    connection->set_deadline(deadline);
    error = ::connect(connection->socket(), entry->ai_addr, entry->ai_addrlen) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
      connection->wait_for(POLLOUT);
      socklen_t size = sizeof(error);
      ::getsockopt(connection->socket(), SOL_SOCKET, SO_ERROR, &error, &size);
    }
    if (error == 0) return connection;
  }
  fail("cannot connect: ", std::strerror(error));
}

void Connection::wait_for(short events) const {
  pollfd watched{socket(), events, 0};
  for (;;) {
    const int64_t left_ms = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now()).count();
    require(left_ms > 0, "the time ran out");
    if (::poll(&watched, 1, static_cast<int>(std::min<int64_t>(left_ms, INT_MAX))) > 0) return;
  }
}

size_t Connection::receive(char* into, size_t room) {
  for (;;) {
    wait_for(POLLIN);
    const ssize_t count = ::recv(socket(), into, room, 0);
    if (count >= 0) return count;
    if (!must_wait()) fail("the connection broke: ", std::strerror(errno));
  }
}

void Connection::send_all(std::string_view bytes) {
  while (!bytes.empty()) {
    wait_for(POLLOUT);
    const ssize_t count = ::send(socket(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && !must_wait()) fail("the connection broke: ", std::strerror(errno));
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

/// OpenSSL works on memory, since on the socket itself it could raise SIGPIPE in the app.
void Connection::begin_tls(const TlsContext& context) {
  tls_.reset(SSL_new(context.get()), SSL_free);
  if (tls_ == nullptr) fail("cannot set up TLS: ", tls_error());
  SSL_set_bio(tls_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
}

template <class Call>
int Connection::pump(Call call) {
  std::array<char, kTlsRecordBytes> passing;
  for (;;) {
    ERR_clear_error();
    const int result = call();
    const bool wants_more = SSL_get_error(tls_.get(), result) == SSL_ERROR_WANT_READ;
    for (int count = 0; (count = BIO_read(SSL_get_wbio(tls_.get()), passing.data(), passing.size())) > 0;)
      send_all({passing.data(), static_cast<size_t>(count)});
    if (!wants_more) return result;
    const size_t count = receive(passing.data(), passing.size());
    if (count == 0) return 0;
    BIO_write(SSL_get_rbio(tls_.get()), passing.data(), static_cast<int>(count));
  }
}

void Connection::accept_tls(const TlsContext& context) {
  begin_tls(context);
  if (pump([&] { return SSL_accept(tls_.get()); }) != 1) fail("TLS failed: ", tls_error());
}

void Connection::start_tls(const TlsContext& context, const std::string& host) {
  begin_tls(context);
  require(SSL_set1_host(tls_.get(), host.c_str()) == 1, "'", host, "' is no name that a certificate can have");
  if (pump([&] { return SSL_connect(tls_.get()); }) == 1) return;
  const long verdict = SSL_get_verify_result(tls_.get());
  if (verdict == X509_V_OK) fail("TLS failed: ", tls_error());
  fail_as(ErrorKind::kVerification, "its certificate is not trusted: ", X509_verify_cert_error_string(verdict));
}

std::string_view Connection::peek() {
  if (!unread_.empty()) return unread_;
  const auto decrypt = [&] { return SSL_read(tls_.get(), buffer_.data(), kBufferBytes); };
  const size_t count = tls_ == nullptr ? receive(buffer_.data(), kBufferBytes) : std::max(pump(decrypt), 0);
  return unread_ = {buffer_.data(), count};
}

void Connection::write(std::string_view bytes) {
  if (tls_ == nullptr) return send_all(bytes);
  while (!bytes.empty()) {
    const int count = static_cast<int>(std::min(bytes.size(), kTlsRecordBytes));
    if (pump([&] { return SSL_write(tls_.get(), bytes.data(), count); }) != count) fail("TLS failed: ", tls_error());
    bytes.remove_prefix(count);
  }
}

void Connection::linger() {
  ::shutdown(socket(), SHUT_WR);
  while (receive(buffer_.data(), kBufferBytes) > 0) {
  }
}

}  // namespace omf::network
