#include "runtime-lite/backends/registry.h"

#include <array>

#include "runtime-lite/executable.h"

namespace omf {
namespace {

/// What a name of --backend stands for.
struct Choice {
  std::string_view name;
  const Backend& (*for_npu_partitions)();
  const Backend& (*for_the_rest)(bool halves) = nullptr;
  bool halves = false;
};

// A table and not self-registration, which a static library would lose at link time.
constexpr std::array kChoices{
    Choice{"cpu", backends::cpu},
    Choice{"simulated-npu", backends::simulated_npu},
    Choice{"nnrt", backends::nnrt},
    Choice{"opencl", backends::cpu, backends::opencl},
    Choice{"opencl-half", backends::cpu, backends::opencl, true},
    Choice{"best", backends::nnrt, backends::gpu},
    Choice{"best-half", backends::nnrt, backends::gpu, true},
};

}  // namespace

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  names.reserve(kChoices.size());
  for (const Choice& choice : kChoices) names.emplace_back(choice.name);
  return names;
}

LoadOptions load_options_for(std::string_view backend) {
  if (backend.empty()) return {};
  std::string known;
  for (const Choice& choice : kChoices) {
    known += cat(known.empty() ? "" : ", ", choice.name);
    if (choice.name != backend) continue;
    LoadOptions options{nullptr, &choice.for_npu_partitions()};
    if (choice.for_the_rest != nullptr) options.gpu = &choice.for_the_rest(choice.halves);
    return options;
  }
  fail_as(ErrorKind::kUsage, "there is no backend '", backend, "', only ", known);
}

const Backend& find_backend(std::string_view name) {
  const LoadOptions options = load_options_for(name);
  return *(options.gpu != nullptr ? options.gpu : options.npu);
}

}  // namespace omf
