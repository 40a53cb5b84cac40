#pragma once

#include <functional>
#include <memory>

#include "runtime-lite/backends/cpu/kernel.h"

namespace omf {

/// Called after each operation with its index, while its inputs and results are still in place.
using Observer = std::function<void(size_t operation)>;

/// A partition that is ready to run. Sessions on several threads may run it at once.
class CompiledPartition {
 public:
  virtual ~CompiledPartition() = default;
  /// Per thread.
  virtual int64_t scratch_bytes() const = 0;
  /// Must leave every result that is used outside the partition at its address. A device that throws must not
  /// have written any. `observer` may be empty.
  virtual void run(const Workspace& workspace, const Observer& observer) const = 0;
};

/// What a delegate may use while it compiles. Only `program`, without its weights, and `simd` outlive that.
struct CompileContext {
  const Program& program;
  const simd::Routines& simd;
  WeightCache& weights;
};

/// Runs partitions on some device.
class Delegate {
 public:
  virtual ~Delegate() = default;
  /// Otherwise the CPU stands by, for what the device refuses or fails at.
  virtual bool runs_on_host() const { return false; }
  /// Per operation, why the device cannot take it, or nothing.
  virtual std::vector<std::string> objections(const Partition& partition, const CompileContext& /*context*/) const {
    return std::vector<std::string>(partition.count);
  }
  /// Throws an Error if the device fails.
  virtual std::unique_ptr<CompiledPartition> compile(const Partition& partition,
                                                     const CompileContext& context) const = 0;
};

/// Runs every operation on the CPU kernels.
const Delegate& cpu_delegate();

/// Stands in for an NPU: the CPU kernels, with results rounded to the partition's number format. It predicts the
/// device's accuracy, and says nothing about its speed.
const Delegate& simulated_npu_delegate();

}  // namespace omf
