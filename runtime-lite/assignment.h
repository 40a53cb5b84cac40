#pragma once

#include "runtime-lite/executable.h"

namespace omf {

/// Which backend runs each operation of a program.
struct Assignment {
  /// Consecutive operations that run together.
  struct Stretch {
    Partition range;
    const Backend* host = nullptr;                ///< Runs them, or stands by for the device.
    const Backend* device = nullptr;              ///< Null unless one took them,
    std::unique_ptr<CompiledPartition> compiled;  ///< and has passed its trial with this.
  };

  std::vector<Stretch> stretches;
  std::vector<std::string> refusals;  ///< Per operation, why the devices that were asked did not take it.
};

/// Offers the NPU its partitions, and then the GPU all that is left. `constants` are those that a run reads.
Assignment assign_to_backends(const LoadOptions& options, const CompileContext& context,
                              const std::vector<Tensor>& constants);

}  // namespace omf
