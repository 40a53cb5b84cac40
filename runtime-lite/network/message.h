#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "format/bytes.h"
#include "format/error.h"

namespace omf::network {

/// A body of the Open Inference Protocol: JSON, which binary tensors may follow.
struct Message {
  std::string body;
  std::optional<size_t> json_bytes;  ///< Set if they do. It travels in the header below.
  /// Only in a request that is to be sent: the rest of its body, which is too large to copy for nothing.
  std::vector<Bytes> attachments;

  static constexpr const char* kJsonBytesHeader = "Inference-Header-Content-Length";
};

/// Whether it can stand in a header as it is.
inline bool is_plain_token(const std::string& token) {
  return std::all_of(token.begin(), token.end(), [](char letter) { return letter > ' ' && letter <= '~'; });
}

enum HttpStatus : int {
  kOk = 200,
  kBadRequest = 400,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kTooLarge = 413,
  kServerFault = 500,
  kBusy = 503,
};

struct HttpRequest {
  std::string method, path;
  Message message;
};

struct HttpResponse {
  int status = kOk;
  Message message;
};

/// An error that has a status of its own. A server answers any other Error with kBadRequest.
class HttpError : public Error {
 public:
  HttpError(int status, const std::string& message) : Error(ErrorKind::kBadInput, message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

}  // namespace omf::network
