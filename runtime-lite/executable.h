#pragma once

#include <atomic>
#include <deque>

#include "runtime-lite/backend.h"

namespace omf {

struct LoadOptions {
  const simd::Routines* simd = nullptr;  ///< Null for simd::preferred().
  const Backend* npu = nullptr;          ///< What runs the NPU's partitions. Null for "simulated-npu".
  WeightCache* weights = nullptr;        ///< Set it to share packed weights among executables.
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
  /// Why an operation of an NPU partition runs on the CPU, or null if it does not.
  const char* fallback_reason(size_t operation) const;

 private:
  friend class PreparedBody;
  friend class Session;
  friend class SizedProgram;

  /// Consecutive operations that run together.
  struct Stage {
    Partition range;
    std::unique_ptr<CompiledPartition> device;  ///< Null unless a real device took them.
    std::unique_ptr<CompiledPartition> host;    ///< Also what takes over if the device fails.
    std::string refusal;                        ///< Why a real device did not take them.
    /// Set by the first session that the device fails. All of them then stay on the CPU.
    mutable std::atomic<const char*> failure{nullptr};
  };

  Stage& add_stage(const Partition& range, const Backend& host, const CompileContext& context);
  void add_device_stages(const Partition& partition, const Backend& device, const CompileContext& context);
  void keep_constants_read_at_run_time();

  Program program_;
  const simd::Routines& simd_;
  std::unique_ptr<WeightCache> lasting_weights_;  ///< For a program with ranges, whose sessions prepare kernels too.
  std::deque<Stage> stages_;
  std::vector<Tensor> constants_;  ///< Per tensor, those that a run reads.
  int64_t scratch_bytes_ = 0;
};

/// Prepares every program of a model, sharing their weights.
std::vector<std::unique_ptr<Executable>> load_programs(std::vector<Program> programs, LoadOptions options = {});

/// The bytes that a model's constants take once loaded. The CPU widens those that it uses neither as INT8 nor packed,
/// and keeps a copy of an NPU's too, to fall back on.
int64_t loaded_weight_bytes(const Model& model);

}  // namespace omf
