#include <cstdio>
#include <system_error>

#include "runtime-lite/api/handles.h"

namespace omf::api {
namespace {

// Of a fixed size, so that running out of memory can be reported too.
thread_local std::array<char, 1024> last_error{};

omf_status keep(omf_status status, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

omf_status status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kBadInput:
      return OMF_ERROR_INPUT;
    case ErrorKind::kUnsupported:
      return OMF_ERROR_UNSUPPORTED;
    case ErrorKind::kUsage:
      return OMF_ERROR_ARGUMENT;
    case ErrorKind::kVerification:
      return OMF_ERROR_VERIFICATION;
    case ErrorKind::kMemoryLimit:
      return OMF_ERROR_MEMORY;
    case ErrorKind::kDowngrade:
      return OMF_ERROR_DOWNGRADE;
    case ErrorKind::kDeclined:
      return OMF_ERROR_DECLINED;
    case ErrorKind::kDeadline:
      return OMF_ERROR_DEADLINE;
  }
  return OMF_ERROR_INPUT;
}

}  // namespace

omf_status current_failure() noexcept {
  try {
    throw;
  } catch (const Interruption& stop) {
    return keep(stop.status,
                stop.status == OMF_ERROR_CANCELLED ? "the run was cancelled" : "the run passed its deadline");
  } catch (const Error& error) {
    return keep(status_of(error.kind()), error.what());
  } catch (const InternalError& error) {
    return keep(OMF_ERROR_INTERNAL, error.what());
  } catch (const std::bad_alloc&) {
    return keep(OMF_ERROR_MEMORY, "out of memory");
  } catch (const std::system_error&) {
    return keep(OMF_ERROR_MEMORY, "cannot start a thread; ask for fewer");
  } catch (const std::exception& error) {
    return keep(OMF_ERROR_INPUT, error.what());
  } catch (...) {
    return keep(OMF_ERROR_INPUT, "a callback threw an exception");
  }
}

}  // namespace omf::api

const char* omf_last_error() { return omf::api::last_error.data(); }
const char* omf_version() { return OMFORGE_VERSION; }
