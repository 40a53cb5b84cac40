#pragma once

// A backend runs partitions of a program on some device. It goes through three stages:
//
//     Backend            one per process     says what it cannot take, and compiles the rest
//     CompiledPartition  one per model       holds what sessions share, such as packed weights
//     PartitionInstance  one per session     holds what they cannot share, such as buffers on the device, and runs

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "format/error.h"
#include "format/program.h"
#include "runtime-lite/simd/routines.h"
#include "runtime-lite/thread_pool.h"
#include "runtime-lite/weight_cache.h"

namespace omf {

/// Called after each operation with its index, while its inputs and results are still in place.
using Observer = std::function<void(size_t operation)>;

/// The memory and threads of one session.
struct Workspace {
  uint8_t* const* addresses;  ///< Per tensor.
  ThreadPool& pool;
  uint8_t* scratch;
  int64_t scratch_stride;  ///< From one thread's share to the next.
  /// Called within an If or a Loop, after each operation of its body. May be null.
  const Observer* body_observer = nullptr;
};

class PartitionInstance {
 public:
  virtual ~PartitionInstance() = default;
  /// Must leave every result that is used outside the partition at its address, and allocate nothing. A device that
  /// throws an Error must not have written any, since the CPU then takes over. `observer` may be empty.
  virtual void run(const Workspace& workspace, const Observer& observer) = 0;
};

/// How a device is asked to trade power for speed.
enum class Performance : uint8_t { kDefault, kLow, kMedium, kHigh, kExtreme };

class CompiledPartition {
 public:
  virtual ~CompiledPartition() = default;
  /// Per thread.
  virtual int64_t scratch_bytes() const = 0;
  /// Any thread may call it. The instance does not outlive this. Throws an Error if the device fails.
  virtual std::unique_ptr<PartitionInstance> new_instance() const = 0;
  /// The same in a performance mode. A device that lacks the mode runs as it always does.
  virtual std::unique_ptr<PartitionInstance> new_instance_at(Performance /*performance*/) const {
    return new_instance();
  }
};

/// What a backend may use while it compiles. Only `program`, without its weights, and `simd` outlive that.
struct CompileContext {
  const Program& program;
  const simd::Routines& simd;
  WeightCache& weights;
};

class Backend {
 public:
  virtual ~Backend() = default;
  virtual const char* name() const = 0;
  /// Otherwise the CPU stands by, for what the device refuses or fails at.
  virtual bool runs_on_host() const = 0;
  /// Why no device behind this backend is ever given an operation, or nothing. It needs no device, so the converter
  /// asks it when it places operations. `tensors` holds at least the operation's own.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): a backend appends to its copy.
  virtual std::string rule_against(const Operation& /*operation*/, std::vector<TensorSlot> /*tensors*/) const {
    return "";
  }
  /// Per operation, why the device cannot take it, or nothing. That includes rule_against().
  virtual std::vector<std::string> objections(const Partition& partition, const CompileContext& context) const = 0;
  /// Throws an Error if the device fails.
  virtual std::unique_ptr<CompiledPartition> compile(const Partition& partition,
                                                     const CompileContext& context) const = 0;
};

/// The message of the Error that `action` throws, or nothing.
template <class Action>
std::string failure_of(Action action) {
  try {
    action();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

/// A backend by its name in backends/registry.cpp. Throws a usage error for any other.
const Backend& find_backend(std::string_view name);

}  // namespace omf
