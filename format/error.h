#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace omf {

enum class ErrorKind {
  kBadInput,      ///< A file, tensor or model is malformed or beyond a limit.
  kUnsupported,   ///< Well formed, but not something omforge can do.
  kUsage,         ///< Options that make no sense.
  kVerification,  ///< A checksum, signature or decryption failed.
  kMemoryLimit,   ///< A model needs more than its caller allows.
  kDowngrade,     ///< An update is older than what is installed.
  kDeclined,      ///< An update is sound, but not for this device.
  kDeadline,      ///< Something has taken longer than its caller allows.
};

/// A refusal: something about the input, the options or the machine. Its message names the cause and, where there is
/// one, the remedy.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

/// A broken invariant, which is a bug in omforge. It is no Error, so that code which turns an Error into a refusal or a
/// fallback cannot hide it.
class InternalError : public std::logic_error {
 public:
  explicit InternalError(const std::string& message)
      : std::logic_error("internal error: " + message + "; please report this bug") {}
};

template <class Part>
void append_text(std::string& text, const Part& part) {
  if constexpr (std::is_arithmetic_v<Part>) {
    text += std::to_string(part);
  } else {
    text += std::string_view(part);
  }
}

/// Joins strings and integers.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  (append_text(text, parts), ...);
  return text;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail_as(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, cat(parts...));
}

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  fail_as(ErrorKind::kBadInput, parts...);
}

template <class... Parts>
[[noreturn]] void unsupported(const Parts&... parts) {
  fail_as(ErrorKind::kUnsupported, parts...);
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void internal_error(const Parts&... parts) {
  throw InternalError(cat(parts...));
}

/// Checks what no input can make false. For what an input can, use require().
template <class... Parts>
void ensure(bool invariant, const Parts&... parts) {
  if (!invariant) internal_error(parts...);
}

/// Runs a check that is meant for input on something that omforge made itself, where a failure is a bug.
template <class Check>
void ensure_passes(std::string_view context, Check&& check) {
  try {
    check();
  } catch (const Error& error) {
    internal_error(context, ": ", error.what());
  }
}

/// Runs `action`, putting `context` in front of the message of any Error that it throws.
template <class Action>
auto with_context(std::string_view context, Action&& action) -> decltype(action()) {
  try {
    return action();
  } catch (const Error& error) {
    fail_as(error.kind(), context, ": ", error.what());
  }
}

}  // namespace omf
