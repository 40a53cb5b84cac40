#pragma once

#include <memory>

#include "runtime-lite/delegate.h"

namespace omf {

struct LoadOptions {
  const simd::Routines* simd = nullptr;  ///< Null for simd::preferred().
  const Delegate* npu = nullptr;         ///< Null for simulated_npu_delegate().
  WeightCache* weights = nullptr;        ///< Set it to share packed weights among executables.
};

/// A program with its weights packed and its kernels prepared. It is immutable, so any number of sessions may share it.
class Executable {
 public:
  /// The program must be valid.
  explicit Executable(Program program, const LoadOptions& options = {});
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  /// Its constants have been released.
  const Program& program() const { return program_; }

 private:
  friend class Session;

  void keep_only_constants_read_at_run_time();

  Program program_;
  std::vector<std::unique_ptr<CompiledPartition>> partitions_;
  std::vector<Tensor> constants_;  ///< Per tensor, those that a run reads.
  int64_t scratch_bytes_ = 0;
};

/// Prepares every program of a model, sharing their weights.
std::vector<std::unique_ptr<Executable>> load_programs(std::vector<Program> programs, LoadOptions options = {});

}  // namespace omf
