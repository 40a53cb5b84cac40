#pragma once

#include <httplib.h>

#include <charconv>
#include <exception>

#include "runtime-lite/network/connection.h"
#include "runtime-lite/network/message.h"

namespace omf::network {

/// What cpp-httplib reads and writes in place of its own streams. Those limit only the wait for the next byte, and
/// neither the time of a whole request nor the size of its head or of a chunked body.
class BoundedStream final : public httplib::Stream {
 public:
  /// Small, since cpp-httplib matches parts of a head with regular expressions that recurse for each byte.
  static constexpr size_t kMostHeadBytes = 4096;

  explicit BoundedStream(Connection& connection) : connection_(connection) {}

  /// From now on, in place of what was allowed so far.
  void allow_reading(size_t bytes) { allowed_ = bytes; }
  bool is_exhausted() const { return allowed_ == 0; }
  /// Why a read or write has failed, or null.
  const std::exception_ptr& failure() const { return failure_; }

  ssize_t read(char* into, size_t room) override {
    return guarded([&] {
      require(allowed_ > 0, "it sends more than the limit");
      const size_t count = connection_.peek().copy(into, std::min(room, allowed_));
      connection_.consume(count);
      allowed_ -= count;
      return count;
    });
  }

  ssize_t write(const char* bytes, size_t count) override {
    return guarded([&] {
      connection_.write({bytes, count});
      return count;
    });
  }

  bool is_readable() const override { return failure_ == nullptr; }
  bool is_writable() const override { return true; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return connection_.socket(); }

 private:
  template <class Transfer>
  ssize_t guarded(Transfer transfer) {
    try {
      return static_cast<ssize_t>(transfer());
    } catch (const Error&) {
      failure_ = std::current_exception();
      return -1;
    }
  }

  Connection& connection_;
  size_t allowed_ = kMostHeadBytes;
  std::exception_ptr failure_;
};

/// The number in a header of a request or a response, if it has that header.
template <class Head>
std::optional<size_t> size_in_header(const Head& head, const char* name) {
  if (!head.has_header(name)) return std::nullopt;
  const std::string text = head.get_header_value(name);
  size_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  require(error == std::errc() && end == text.data() + text.size(), name, " must be a number of bytes");
  return size;
}

template <class Head>
void describe_message(Head& head, const Message& message) {
  head.set_header("Content-Type", message.json_bytes ? "application/octet-stream" : "application/json");
  if (message.json_bytes) head.set_header(Message::kJsonBytesHeader, std::to_string(*message.json_bytes));
}

}  // namespace omf::network
