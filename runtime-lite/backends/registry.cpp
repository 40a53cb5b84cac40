#include "runtime-lite/backends/registry.h"

#include <array>

namespace omf {
namespace {

struct Registration {
  std::string_view name;
  const Backend& (*backend)();
};

// A table and not self-registration, which a static library would lose at link time.
constexpr std::array kRegistrations{
    Registration{"cpu", backends::cpu},
    Registration{"simulated-npu", backends::simulated_npu},
    Registration{"nnrt", backends::nnrt},
};

}  // namespace

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  names.reserve(kRegistrations.size());
  for (const Registration& registration : kRegistrations) names.emplace_back(registration.name);
  return names;
}

const Backend& find_backend(std::string_view name) {
  std::string known;
  for (const Registration& registration : kRegistrations) {
    if (registration.name == name) return registration.backend();
    known += cat(known.empty() ? "" : ", ", registration.name);
  }
  fail_as(ErrorKind::kUsage, "there is no backend '", name, "', only ", known);
}

}  // namespace omf
