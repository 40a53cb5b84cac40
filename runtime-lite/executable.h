#pragma once

#include <atomic>
#include <deque>

#include "runtime-lite/backend.h"

namespace omf {

struct LoadOptions {
  const simd::Routines* simd = nullptr;  ///< Null for simd::preferred().
  const Backend* npu = nullptr;          ///< What runs the NPU's partitions. Null for "simulated-npu".
  WeightCache* weights = nullptr;        ///< Set it to share packed weights among executables.
  const Backend* gpu = nullptr;          ///< If set, it is offered all that no real NPU has taken,
  size_t head_operations = 0;  ///< but for that many at the end. A head is FP32 on the CPU, as it was measured.
};

/// What --backend takes.
std::vector<std::string> backend_names();
/// For one of those, or for none, which simulates an NPU. Throws a usage error for any other.
LoadOptions load_options_for(std::string_view backend);
LoadOptions load_options_for(std::string_view backend, const Model& model);

/// Where an operation has ended up.
struct PlacedOperation {
  std::string backend;
  std::string fallback;  ///< Why a device that was meant to run it does not, or nothing.
};

/// A program with its weights packed and its kernels prepared. Any number of sessions may share it.
class Executable {
 public:
  /// The program must be valid.
  explicit Executable(Program program, const LoadOptions& options = {});
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  /// Its constants have been released, unless it has ranges.
  const Program& program() const { return program_; }
  /// The name of the backend that runs an operation. A failed run can change both of these.
  const char* backend_of(size_t operation) const;
  /// Why a device that was meant to run an operation does not, or null.
  const char* fallback_reason(size_t operation) const;
  /// Both, for every operation.
  std::vector<PlacedOperation> placed_operations() const;

 private:
  friend class PreparedBody;
  friend class Session;
  friend class SizedProgram;

  /// Consecutive operations that run together.
  struct Stage {
    Partition range;
    std::unique_ptr<CompiledPartition> device;  ///< Null unless a real device took them.
    std::unique_ptr<CompiledPartition> host;    ///< Also what takes over if the device fails.
    const char* backend = nullptr;              ///< The name of the first of those two that is set.
    /// Set by the first session that the device fails. All of them then stay on the CPU.
    mutable std::atomic<const char*> failure{nullptr};
  };

  const Stage& stage_of(size_t operation) const;
  void keep_constants_read_at_run_time();

  Program program_;
  const simd::Routines& simd_;
  std::unique_ptr<WeightCache> lasting_weights_;  ///< For a program with ranges, whose sessions prepare kernels too.
  std::deque<Stage> stages_;
  std::vector<std::string> refusals_;  ///< Per operation.
  std::vector<Tensor> constants_;      ///< Per tensor, those that a run reads.
  int64_t scratch_bytes_ = 0;
};

/// Prepares every program of a model, sharing their weights.
std::vector<std::unique_ptr<Executable>> load_programs(std::vector<Program> programs, LoadOptions options = {});

/// Of a program's multiply-accumulates, the share of the operations that count. Without any, that of the operations.
double share_of_compute(const Program& program, const std::function<bool(size_t operation)>& counts);

/// The bytes that a model's constants take once loaded. The CPU widens those that it uses neither as INT8 nor packed,
/// and keeps a copy of an NPU's too, to fall back on.
int64_t loaded_weight_bytes(const Model& model);

}  // namespace omf
