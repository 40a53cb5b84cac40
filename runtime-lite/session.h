#pragma once

#include "runtime-lite/executable.h"
#include "runtime-lite/sized_program.h"
#include "runtime-lite/state_buffers.h"

namespace omf {

/// The memory and threads for running an executable, which must outlive it. One thread may use it at a time.
class Session {
 public:
  explicit Session(const Executable& executable, int threads = 1, Performance performance = Performance::kDefault);

  /// What a session allocates.
  static int64_t memory_bytes(const Executable& executable, int threads) {
    return executable.program().arena_bytes + StateBuffers::memory_bytes(executable.program()) +
           threads * scratch_stride(executable);
  }

  /// With ranges, it has the shapes of the last prepare().
  const Program& program() const { return sized_ != nullptr ? sized_->program() : executable_.program(); }

  /// For a program with ranges, the lengths of the next run. Those that the caller chooses start at the top.
  const Lengths& lengths();
  /// Chooses those that no state carries, and prepares. If that throws, they are those of program().
  void set_lengths(const Lengths& chosen);
  /// Brings the program to lengths(), and throws if the state has outgrown its range. Setting inputs and running do it
  /// too. It allocates only for lengths that have changed, and that SizedProgram has not prepared ahead.
  void prepare();

  /// Starts new threads, which inherit the caller's cores, and prepares the devices anew. `threads` is at most what
  /// the session was created with.
  void set_power(int threads, std::chrono::microseconds spin_time, Performance performance);

  /// Where to write an input. A run reuses that memory, so each run needs its inputs written anew.
  uint8_t* input(size_t index) { return addresses_[program().inputs[index].tensor]; }
  /// Begins a sample that stands alone: copies all the inputs in, and resets the state. Their shapes choose the
  /// lengths. Throws if their number or types are not the program's.
  void set_inputs(const std::vector<Tensor>& inputs);
  /// The same for the next step of a sequence, which keeps the state.
  void set_next_inputs(const std::vector<Tensor>& inputs);

  /// Puts a port into the caller's memory, which needs kSlackBytes to spare. Null changes nothing. An output that no
  /// operation writes, or that shares its tensor with an earlier one, stays where it is.
  void lend_input(size_t index, uint8_t* memory);
  void lend_output(size_t index, uint8_t* memory);
  /// Undoes those.
  void use_own_memory();

  /// Allocates nothing once it is prepared. If it succeeds, the next run starts from the state that this one ends in.
  void run(const Observer& observer = {});
  /// The same, but the next run starts from the state that this one started from.
  void try_out(const Observer& observer = {});
  /// Gives every state its initial value, as in a new session.
  void reset_state() { state_.reset(); }
  StateBuffers& state() { return state_; }
  const StateBuffers& state() const { return state_; }

  /// Sets what is called after each operation within an If or a Loop. It may throw, to end a run that takes too long.
  void observe_bodies(Observer observer) { body_observer_ = std::move(observer); }

  /// Where a tensor is. Only outputs are still there after a run.
  const uint8_t* data(TensorId id) const { return addresses_[id]; }
  /// The length of an output on its Port::counted_axis, which for most is simply its first dimension.
  int64_t output_rows(size_t index) const;
  /// Copies of the outputs, each cut to its valid rows.
  std::vector<Tensor> outputs() const;

  std::vector<Tensor> infer(const std::vector<Tensor>& inputs, const Observer& observer = {}) {
    set_inputs(inputs);
    run(observer);
    return outputs();
  }

 private:
  /// This session's share of one stage of the executable.
  class StageInstance {
   public:
    StageInstance(const Executable::Stage& stage, Performance performance);
    void run(const Workspace& workspace, const Observer& observer);

   private:
    const Executable::Stage* stage_;
    std::unique_ptr<PartitionInstance> device_, host_;
  };

  static int64_t scratch_stride(const Executable& executable) {
    return round_up(executable.scratch_bytes_ + kSlackBytes, kAlignment);
  }
  uint8_t* own_address(TensorId id) const;

  const Executable& executable_;
  std::unique_ptr<SizedProgram> sized_;  ///< Null unless the program has ranges. It then takes the place of `stages_`.
  Lengths lengths_;
  int most_threads_;
  std::unique_ptr<ThreadPool> pool_;
  Performance performance_;
  int64_t scratch_stride_;
  std::shared_ptr<uint8_t> arena_, scratch_;
  StateBuffers state_;
  std::vector<uint8_t*> addresses_;
  std::vector<StageInstance> stages_;
  Observer body_observer_;
};

}  // namespace omf
