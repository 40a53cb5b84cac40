#include "converter/stages/backend_use.h"

#include <algorithm>
#include <map>

#include "converter/report/phrases.h"
#include "support/text.h"

namespace omf {
namespace {

void warn_of_fallbacks(const Program& program, const std::vector<PlacedOperation>& placed, const std::string& backend,
                       Warnings& warnings) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> names;  // By who ran them, and why.
  for (size_t index = 0; index < placed.size(); ++index) {
    const auto& [ran_on, reason] = placed[index];
    if (!reason.empty()) names[{ran_on, reason}].push_back(program.operations[index].name);
  }
  for (const auto& [cause, operations] : names) {
    warnings.add(cat(cause.first == "cpu" ? "the CPU" : cause.first, " ran ", counted(operations.size(), "operation"),
                     " in place of ", backend, ", from '", operations.front(), "' on: ", cause.second));
  }
}

}  // namespace

BackendUse BackendUse::of(const Program& program, const std::vector<PlacedOperation>& placed,
                          const std::string& backend, Warnings& warnings) {
  const bool has_npu_partitions = std::ranges::count(program.partitions, Device::kNpu, &Partition::device) > 0;
  if (backend == "cpu" || (backend.empty() && !has_npu_partitions)) return {.name = "cpu", .share = 1};

  BackendUse use{.name = backend.empty() ? "simulated-npu" : backend};
  const LoadOptions asked = load_options_for(use.name);
  use.is_device = asked.gpu != nullptr || !asked.npu->runs_on_host();
  use.simulates_npu = !use.is_device && has_npu_partitions;
  if (!has_npu_partitions && asked.gpu == nullptr)
    warnings.add(cat("nothing ran on ", use.name, ": the container has no NPU partition; convert with --soc"));

  const auto is_asked_for = [&](size_t operation) {
    const std::string& ran_on = placed[operation].backend;
    return ran_on != "cpu" && (ran_on == asked.npu->name() || (asked.gpu != nullptr && ran_on == asked.gpu->name()));
  };
  use.share = share_of_compute(program, is_asked_for);
  use.real_npu_share = share_of_compute(program, [&](size_t operation) { return placed[operation].backend == "nnrt"; });
  warn_of_fallbacks(program, placed, use.name, warnings);
  return use;
}

}  // namespace omf
