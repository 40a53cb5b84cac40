#pragma once

#include <atomic>
#include <chrono>

#include "runtime-lite/api/frame.h"
#include "runtime-lite/api/handles.h"
#include "runtime-lite/api/run_times.h"
#include "runtime-lite/power.h"
#include "runtime-lite/session.h"
#include "runtime-lite/sound/stream.h"

/// A Session under the rules of the C API, whose header explains these calls. They throw for a wrong argument.
struct omf_session {
 public:
  omf_session(std::shared_ptr<const omf::api::LoadedModel> model, const omf_session_options& options);

  /// What the constructor allocates, with the precision that needs most.
  static int64_t memory_bytes(const omf::api::LoadedModel& model, const omf_session_options& options);

  /// Calls `use` unless another thread is using the session, which would corrupt it.
  template <class Use>
  void exclusively(Use use) const {
    omf::api::check_argument(!busy_.exchange(true), "another thread is using this session; give each thread its own");
    const auto release = [](std::atomic<bool>* busy) { *busy = false; };
    const std::unique_ptr<std::atomic<bool>, decltype(release)> releasing(&busy_, release);
    use();
  }

  const omf::api::LoadedModel& model() const { return *model_; }
  const omf::api::LoadedShape& shape() const { return model_->precisions[precision_][options_.shape]; }
  const std::string& precision() const { return model_->precision_names[precision_]; }
  void set_precision(const char* name);
  void set_power_mode(omf::PowerMode mode);

  // Inputs, in session_inputs.cpp.
  void set_length(const char* name, int64_t length);
  int64_t length(const char* name);
  void input_dims(size_t index, int64_t* dims, size_t rank) const;
  void set_input(size_t index, const void* data, size_t bytes);
  void bind_input(size_t index, const void* data, size_t capacity);
  omf::ImagePlacement set_frame(const omf_frame& frame);
  omf::AffineMap frame_transform(const omf_frame& frame, omf_space space) const;
  /// For a pipeline. Throws unless the model takes pictures of one size.
  omf::api::FrameInput frame_input() const;
  omf::SoundStream& sound();
  /// Does nothing, and gives false, until the window is full.
  bool set_input_from_sound();

  void run(uint64_t deadline_us);
  void warm_up();
  void cancel() { cancelled_ = true; }

  void bind_output(size_t index, void* data, size_t capacity);
  void output_dims(size_t index, int64_t* dims, size_t rank) const;
  std::pair<const void*, size_t> output(size_t index) const;
  uint64_t time_of(size_t operation) const;
  omf_session_stats stats() const;

  void reset_state();
  size_t state_bytes() const;
  void save_state(uint8_t* saved, size_t bytes) const;
  void restore_state(const uint8_t* saved, size_t bytes);

  // For having another device do a run.
  /// Copies of the inputs that have been set.
  std::vector<omf::Tensor> inputs();
  const omf::StateBuffers& model_state() const { return session_->state(); }
  /// Has the effect of a run that gave these. Throws, and changes nothing, unless one could have. `state` is what
  /// model_state() saves.
  void finish_with(std::vector<omf::Tensor> outputs, const uint8_t* state);

 private:
  using Clock = std::chrono::steady_clock;
  struct Input {
    uint8_t* bound = nullptr;
    bool is_set = false;
    bool is_from_sound = false;
  };

  template <class Item>
  static const Item& at(const std::vector<Item>& items, size_t index) {
    omf::api::check_argument(index < items.size(), "index ", index, " is out of range: there are ", items.size());
    return items[index];
  }
  static void check_dims(const omf_tensor_info& info, const int64_t* dims, size_t rank);
  static void check_buffer(const omf_tensor_info& info, const void* data, size_t capacity);
  static const omf::TensorType& only_input(const omf::Program& program) {
    return program.type(program.inputs[0].tensor);
  }

  const omf::Program& at_top() const { return shape().executable->program(); }
  const omf::TensorType& input_type(size_t index) const {
    return session_->program().type(at_top().inputs[index].tensor);
  }
  const omf::TensorType& output_type(size_t index) const {
    return session_->program().type(at_top().outputs[index].tensor);
  }
  const uint8_t* result(size_t index) const;
  int64_t result_rows(size_t index) const;

  std::unique_ptr<omf::Session> new_session(const omf::api::LoadedShape& loaded) const;
  bool has_ranged_input() const;
  const omf::Preprocessing& picture_steps() const;
  void set_lengths(const omf::Lengths& lengths);
  template <class Fill>
  void fill_input(size_t index, Fill fill);
  void check_inputs_are_set() const;
  /// Nothing is set any more, and there is no result.
  void forget_inputs();
  void forget_window();
  void check_saved_state(const void* saved, size_t bytes) const;

  void execute(void (omf::Session::*start)(const omf::Observer&), uint64_t deadline_us);
  void stop_if_due() const;
  void after(size_t operation);
  void count_failed_run() noexcept;
  void publish_results(bool uses_up_window);

  std::shared_ptr<const omf::api::LoadedModel> model_;
  const omf_session_options options_;
  const Clock::time_point created_ = Clock::now();
  size_t precision_ = 0;
  omf::PowerPlan power_;
  std::unique_ptr<omf::Session> session_;
  std::optional<omf::SoundStream> sound_;
  std::optional<omf::FramePreprocessor> frames_;
  std::vector<Input> inputs_;
  std::vector<uint8_t*> outputs_;           ///< The caller's buffers, or null.
  std::vector<omf::Tensor> given_outputs_;  ///< Those of finish_with(), until the next run.
  bool has_results_ = false;

  const omf::Observer observer_ = [this](size_t operation) { after(operation); };
  uint64_t deadline_us_ = 0;
  Clock::time_point started_, last_finished_;
  std::vector<Clock::duration> times_;
  omf::api::RunTimes run_times_;
  uint64_t failed_runs_ = 0;
  Clock::duration creation_time_{};
  std::atomic<bool> cancelled_{false};
  mutable std::atomic<bool> busy_{false};
};
