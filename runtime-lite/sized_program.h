#pragma once

#include <memory>
#include <vector>

#include "format/lengths.h"
#include "runtime-lite/executable.h"

namespace omf {

/// One session's copy of a program with ranges, at the lengths that it is to run at.
///
/// Tensors keep their places in the arena, and lie densely at the start of them. At other lengths than the top, the
/// operations whose shapes differ get kernels of their own, which find their weights packed already.
class SizedProgram {
 public:
  explicit SizedProgram(const Executable& executable);
  SizedProgram(const SizedProgram&) = delete;
  SizedProgram& operator=(const SizedProgram&) = delete;

  const Program& program() const { return program_; }
  const Lengths& lengths() const { return lengths_; }

  /// Brings the program and its kernels to `lengths`, and checks them as the loader has checked the top. It allocates
  /// nothing if it is there already, or has prepared them ahead. After an error, it can be called again.
  void resize(const Lengths& lengths);
  /// Per thread, for any kernel that has been prepared.
  int64_t scratch_bytes() const { return scratch_bytes_; }
  void run(const Workspace& workspace, const Observer& observer);

 private:
  /// An operation as it is at some lengths.
  struct SizedOperation {
    size_t index = 0;
    Op op;
    std::vector<Shape> results;
    std::unique_ptr<CompiledPartition> kernel;
    std::unique_ptr<PartitionInstance> instance;
  };
  /// The operations that differ from the top, in order.
  using Changes = std::vector<SizedOperation>;

  void prepare_growth();
  Changes prepare(const Lengths& lengths);
  SizedOperation prepare_operation(size_t index);
  void return_to_top();

  const Executable& executable_;
  Program program_;
  const Lengths top_;
  Lengths lengths_;
  std::vector<std::unique_ptr<PartitionInstance>> at_top_;  ///< One for each operation.
  const Changes none_{};
  Changes latest_;
  std::vector<Changes> ahead_;  ///< For each length of a growing state, or empty.
  const Changes* changes_ = &none_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace omf
