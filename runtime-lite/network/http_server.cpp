#include "runtime-lite/network/http_server.h"

#include <openssl/crypto.h>

#include <atomic>
#include <mutex>
#include <set>
#include <thread>

#include "format/crypto.h"
#include "runtime-lite/network/bounded_stream.h"
#include "runtime-lite/network/protocol.h"

namespace omf::network {
namespace {

constexpr size_t kShortestToken = 16;
/// All requests together may hold this many bodies of the largest size.
constexpr size_t kLargestBodiesAtOnce = 4;

void check_exposure(const ListenOptions& options) {
  const auto refuse_unless = [](bool condition, const auto&... message) {
    if (!condition) fail_as(ErrorKind::kUsage, message...);
  };
  refuse_unless(options.certificate.empty() == options.private_key.empty(), "TLS needs both --tls-cert and --tls-key");
  refuse_unless(options.token.empty() || options.token.size() >= kShortestToken, "a token needs at least ",
                kShortestToken, " characters; `openssl rand -hex 32` makes one");
  refuse_unless(is_plain_token(options.token), "a token is printable ASCII without spaces");
  refuse_unless((!options.certificate.empty() && !options.token.empty()) || is_loopback(options.host), options.host,
                " can be reached from other machines, so give --tls-cert, --tls-key and --token-file");
}

/// In a time that tells nothing of either.
bool same_secret(const std::string& first, const std::string& second) {
  return CRYPTO_memcmp(crypto::sha256(first).data(), crypto::sha256(second).data(), sizeof(crypto::Digest)) == 0;
}

/// Part of a budget of bytes that several threads share.
class Reservation {
 public:
  Reservation(std::atomic<size_t>& used, size_t most) : used_(used), most_(most) {}
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() { used_ -= mine_; }

  bool grow(size_t bytes) {
    mine_ += bytes;
    return (used_ += bytes) <= most_;
  }

 private:
  std::atomic<size_t>& used_;
  size_t most_, mine_ = 0;
};

/// One request on a connection.
struct Exchange {
  Connection& connection;
  BoundedStream stream{connection};
  bool succeeded = false;  ///< Otherwise its body may be unread, and the connection cannot go on.
};

// cpp-httplib calls a handler on the connection's thread, and gives it no way to the stream.
thread_local Exchange* current_exchange = nullptr;

}  // namespace

class HttpServer::Listener final : public httplib::Server {
 public:
  Listener(const ListenOptions& options, HttpServer::Handler handler)
      : options_(options),
        handler_(std::move(handler)),
        tls_(options.certificate.empty() ? nullptr : tls_for_server(options.certificate, options.private_key)) {
    route();
    // A connection keeps its thread. The spare ones turn away those beyond the limit, so that none has to queue.
    new_task_queue = [threads = options.most_connections + 2] { return new httplib::ThreadPool(threads); };
    listen_on_port();
    accepting_ = std::thread([this] { listen_after_bind(); });
  }

  ~Listener() override {
    const Descriptor listening(svr_sock_.exchange(INVALID_SOCKET));
    ::shutdown(listening.get(), SHUT_RDWR);
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      is_stopping_ = true;
      for (const int socket : open_sockets_) ::shutdown(socket, SHUT_RD);  // Answers under way are still sent.
    }
    accepting_.join();
  }

  const std::string& url() const { return url_; }

 private:
  void listen_on_port() {
    // Its default would let a second server share the port unnoticed.
    set_socket_options([](socket_t socket) {
      const int on = 1;
      ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    });
    const std::string& host = options_.host;
    const int port = options_.port == 0                  ? bind_to_any_port(host)
                     : bind_to_port(host, options_.port) ? options_.port
                                                         : -1;
    require(port > 0, "cannot listen on port ", options_.port, " of ", host,
            ": it is taken, or that is not this machine's address; choose another --port or --host");
    ::listen(svr_sock_, SOMAXCONN);  // Its own backlog of 5 would make a burst of clients wait for seconds.
    const bool is_ipv6 = host.find(':') != std::string::npos;
    url_ = cat(tls_ != nullptr ? "https://" : "http://", is_ipv6 ? cat("[", host, "]") : host, ":", port);
  }

  void route() {
    // Only these two read a body, and they count it. cpp-httplib would read that of any other request whole.
    const auto with_body = [this](const httplib::Request& request, httplib::Response& response,
                                  const httplib::ContentReader& reader) { answer(request, response, &reader); };
    Post("[^]*", with_body).Put("[^]*", with_body);
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (request.method == "POST" || request.method == "PUT") return HandlerResponse::Unhandled;
      answer(request, response, nullptr);
      return HandlerResponse::Handled;
    });
  }

  bool process_and_close_socket(socket_t socket) override {
    try {
      Connection connection(socket);
      if (const auto admitted = admit(socket)) converse(connection);
    } catch (const std::exception&) {
      return false;  // A peer that has gone or stalled cannot be told.
    }
    return true;
  }

  /// Null if there are too many connections. Otherwise it counts this one for as long as it lives.
  std::shared_ptr<void> admit(int socket) {
    std::unique_lock<std::mutex> lock(mutex_);
    if (is_stopping_ || open_sockets_.size() >= options_.most_connections) return nullptr;
    open_sockets_.insert(socket);
    lock.unlock();
    return {this, [this, socket](void*) {
              const std::lock_guard<std::mutex> leaving(mutex_);
              open_sockets_.erase(socket);
            }};
  }

  void restart_time(Connection& connection) const { connection.set_deadline(Clock::now() + options_.time_limit); }

  /// Later versions of cpp-httplib also take the addresses of both ends, which nothing here reads.
  template <class Method, class Setup>
  bool process(Method method, httplib::Stream& stream, bool& is_last, const Setup& setup) {
    if constexpr (std::is_invocable_v<Method, Listener*, httplib::Stream&, bool, bool&, Setup>) {
      return (this->*method)(stream, false, is_last, setup);
    } else {
      return (this->*method)(stream, "", 0, "", 0, false, is_last, setup);
    }
  }

  void converse(Connection& connection) {
    restart_time(connection);
    if (tls_ != nullptr) connection.accept_tls(tls_);
    const auto end_of_head = [this](httplib::Request& request) {
      // Twice, to leave room for the lines between chunks.
      current_exchange->stream.allow_reading(2 * options_.most_body_bytes);
      request.ranges.clear();
      request.headers.erase("Accept-Encoding");
    };
    for (bool is_last = false; !is_last && !connection.peek().empty();) {
      restart_time(connection);
      Exchange exchange{connection};
      current_exchange = &exchange;
      const bool sent = process(&Listener::process_request, exchange.stream, is_last, end_of_head);
      current_exchange = nullptr;
      if (!sent || !exchange.succeeded) return connection.linger();
      restart_time(connection);
    }
  }

  void check_access(const httplib::Request& request) const {
    if (!options_.token.empty()) {
      if (same_secret(request.get_header_value("Authorization"), "Bearer " + options_.token)) return;
      throw HttpError(kUnauthorized, "the token is missing or wrong; send it as 'Authorization: Bearer TOKEN'");
    }
    // Any web page can make a browser on this machine send requests to loopback.
    if (request.has_header("Origin")) throw HttpError(kForbidden, "a server without a token answers no web page");
  }

  std::string read_body(const httplib::Request& request, const httplib::ContentReader& reader,
                        Reservation& memory) const {
    const auto too_large = [&] {
      return HttpError(kTooLarge, cat("the body is above the limit of ", options_.most_body_bytes,
                                      " bytes, which the server's --max-body sets"));
    };
    require(!request.is_multipart_form_data(), "send the body as it is, and not as a form");
    const std::optional<size_t> declared = size_in_header(request, "Content-Length");
    if (declared.value_or(0) > options_.most_body_bytes) throw too_large();
    if (!declared && !request.has_header("Transfer-Encoding")) return "";

    // The pieces arrive with chunks joined and compression undone, so this counts what would really be held.
    std::string body;
    body.reserve(declared.value_or(0));
    bool fits = true;
    bool has_memory = true;
    const bool is_whole = reader([&](const char* piece, size_t bytes) {
      fits = bytes <= options_.most_body_bytes - body.size();
      has_memory = memory.grow(bytes);
      if (fits && has_memory) body.append(piece, bytes);
      return fits && has_memory;
    });
    if (!fits || current_exchange->stream.is_exhausted()) throw too_large();
    if (!has_memory) throw HttpError(kBusy, "the server holds too many large requests; try again");
    require(is_whole, "the body is cut short, damaged or too slow");
    return body;
  }

  HttpResponse respond(const httplib::Request& head, const httplib::ContentReader* reader) {
    try {
      check_access(head);
      HttpRequest request{head.method, head.path, {"", size_in_header(head, Message::kJsonBytesHeader)}};
      Reservation memory(held_bytes_, kLargestBodiesAtOnce * options_.most_body_bytes);
      if (reader != nullptr) {
        request.message.body = read_body(head, *reader, memory);
      } else {
        require(size_in_header(head, "Content-Length").value_or(0) == 0 && !head.has_header("Transfer-Encoding"),
                "only POST and PUT have a body");
      }
      return {kOk, handler_(request)};
    } catch (const HttpError& error) {
      return {error.status(), error_message(error.what())};
    } catch (const Error& error) {
      return {error.kind() == ErrorKind::kVerification ? kForbidden : kBadRequest, error_message(error.what())};
    } catch (const std::exception& error) {
      return {kServerFault, error_message(error.what())};
    }
  }

  void answer(const httplib::Request& request, httplib::Response& response, const httplib::ContentReader* reader) {
    HttpResponse given = respond(request, reader);
    response.status = given.status;
    describe_message(response, given.message);
    response.body = std::move(given.message.body);
    current_exchange->succeeded = given.status == kOk;
    if (given.status != kOk) response.set_header("Connection", "close");
    restart_time(current_exchange->connection);
  }

  const ListenOptions options_;
  const HttpServer::Handler handler_;
  const TlsContext tls_;
  std::string url_;
  std::atomic<size_t> held_bytes_{0};
  std::mutex mutex_;  ///< Guards the next two.
  std::set<int> open_sockets_;
  bool is_stopping_ = false;
  std::thread accepting_;
};

HttpServer::HttpServer(const ListenOptions& options, Handler handler) {
  check_exposure(options);
  listener_ = std::make_unique<Listener>(options, std::move(handler));
}

HttpServer::~HttpServer() = default;

const std::string& HttpServer::url() const { return listener_->url(); }

}  // namespace omf::network
