#include "converter/stages/backend_use.h"

#include <algorithm>
#include <map>

#include "converter/report/phrases.h"
#include "support/text.h"

namespace omf {

LoadOptions load_options_for(const std::string& backend) {
  return {.npu = backend.empty() ? nullptr : &find_backend(backend)};
}

BackendUse BackendUse::of(const Executable& executable, const std::string& backend, Warnings& warnings) {
  const Program& program = executable.program();
  const bool has_npu_partitions = std::ranges::count(program.partitions, Device::kNpu, &Partition::device) > 0;
  if (backend == "cpu" || (backend.empty() && !has_npu_partitions)) return {.name = "cpu", .share = 1};

  BackendUse use{.name = backend.empty() ? "simulated-npu" : backend};
  use.is_device = !find_backend(use.name).runs_on_host();
  use.simulates_npu = !use.is_device && has_npu_partitions;
  if (!has_npu_partitions)
    warnings.add(cat("nothing ran on ", use.name, ": the container has no NPU partition; convert with --soc"));

  int64_t total = 0;
  int64_t on_backend = 0;
  std::map<std::string, std::vector<std::string>> fallbacks;  // By reason, the names of the operations.
  for (const Partition& partition : program.partitions) {
    for (size_t index = partition.first; index < partition.first + partition.count; ++index) {
      const Operation& operation = program.operations[index];
      const int64_t work = multiply_accumulates(operation.op, program.operands(operation));
      total += work;
      if (partition.device != Device::kNpu) continue;
      if (const char* reason = executable.fallback_reason(index)) {
        fallbacks[reason].push_back(operation.name);
      } else {
        on_backend += work;
      }
    }
  }
  use.share = static_cast<double>(on_backend) / static_cast<double>(std::max<int64_t>(total, 1));
  for (const auto& [reason, names] : fallbacks) {
    warnings.add(cat("the CPU ran ", counted(names.size(), "operation"), " in place of ", use.name, ", from '",
                     names.front(), "' on: ", reason));
  }
  return use;
}

}  // namespace omf
