#include "runtime-lite/network/http_client.h"

#include <poll.h>

#include <regex>

#include "runtime-lite/network/bounded_stream.h"

namespace omf::network {
namespace {

/// Has cpp-httplib write one request to a stream of ours, and read its answer.
class Speaker final : public httplib::ClientImpl {
 public:
  using ClientImpl::ClientImpl;
  using ClientImpl::process_request;
};

/// Between requests a server sends nothing, except that it has closed.
bool is_still_open(const Connection& connection) {
  pollfd watched{connection.socket(), POLLIN, 0};
  return ::poll(&watched, 1, 0) == 0;
}

/// Setting the request's body would copy it. The message must outlive the request.
void send_in_place(httplib::Request& request, const Message& message) {
  describe_message(request, message);
  request.content_length_ = message.body.size();
  for (const Bytes& bytes : message.attachments) request.content_length_ += bytes.size();
  request.content_provider_ = [&message](size_t /*offset*/, size_t /*length*/, httplib::DataSink& sink) {
    const auto write = [&](const auto& part) {
      return sink.write(reinterpret_cast<const char*>(part.data()), part.size());
    };
    return write(message.body) && std::all_of(message.attachments.begin(), message.attachments.end(), write);
  };
}

}  // namespace

HttpClient::HttpClient(const ServerAddress& address) : token_(address.token) {
  constexpr size_t kLongestUrl = 300;
  const std::regex form(R"((https?)://(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})/?)");
  std::smatch parts;
  if (address.url.size() > kLongestUrl || !std::regex_match(address.url, parts, form) ||
      std::stoi(parts[4]) > UINT16_MAX)
    fail_as(ErrorKind::kUsage, "'", address.url, "' is not of the form https://HOST:PORT");
  host_ = parts[2].matched ? parts[2] : parts[3];
  port_ = std::stoi(parts[4]);
  if (!is_plain_token(token_)) fail_as(ErrorKind::kUsage, "a token is printable ASCII without spaces");
  if (parts[1] == "https") {
    tls_ = tls_for_client(address.certificate);
  } else if (!address.certificate.empty() || !is_loopback(host_)) {
    fail_as(ErrorKind::kUsage, address.url, " would be reached in the clear; write https://");
  }
}

HttpResponse HttpClient::send(const HttpRequest& request, size_t most_bytes, Clock::time_point deadline) {
  try {
    if (connection_ == nullptr || !is_still_open(*connection_)) {
      connection_ = Connection::to(host_, port_, deadline);
      if (tls_ != nullptr) connection_->start_tls(tls_, host_);
    }
    HttpResponse response = exchange(request, most_bytes, deadline);
    if (response.status != kOk) connection_.reset();
    return response;
  } catch (...) {
    connection_.reset();  // Or a late answer would be taken for that of the next request.
    throw;
  }
}

HttpResponse HttpClient::exchange(const HttpRequest& request, size_t most_bytes, Clock::time_point deadline) {
  connection_->set_deadline(deadline);
  BoundedStream stream(*connection_);
  httplib::Request sent;
  sent.method = request.method;
  sent.path = request.path;
  if (!token_.empty()) sent.set_header("Authorization", "Bearer " + token_);
  sent.set_header("Accept-Encoding", "identity");
  if (!request.message.body.empty()) send_in_place(sent, request.message);
  sent.response_handler = [&](const httplib::Response& head) {
    stream.allow_reading(most_bytes);
    const size_t declared = size_in_header(head, "Content-Length").value_or(0);
    require(declared <= most_bytes, "its answer has ", declared, " bytes, which is more than it can need");
    return true;
  };

  Speaker speaker(host_, port_);
  speaker.set_decompress(false);
  httplib::Response received;
  httplib::Error error = httplib::Error::Success;
  const bool is_whole = speaker.process_request(stream, sent, received, false, error);
  if (stream.failure() != nullptr) std::rethrow_exception(stream.failure());
  require(is_whole, "it closed the connection, or does not speak ", tls_ != nullptr ? "HTTP" : "HTTP without TLS");
  return {received.status, {std::move(received.body), size_in_header(received, Message::kJsonBytesHeader)}};
}

}  // namespace omf::network
