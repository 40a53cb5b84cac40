#include <omforge/pipeline.h>

#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime-lite/affinity.h"
#include "runtime-lite/api/session.h"

using namespace omf;
using namespace omf::api;

namespace omf::api {

using StageClock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

constexpr std::array kStageNames{"capture", "preprocessing", "inference"};

/// The pipeline whose callback this thread is running.
inline thread_local const omf_pipeline* stage_owner = nullptr;

struct SubmittedFrame {
  omf_frame frame;
  int64_t time;
  void* token;
};

/// A frame, with the input that was made of it or the reason why none could be.
struct PreparedFrame {
  SubmittedFrame submitted{};
  std::shared_ptr<uint8_t> input;
  omf_status status = OMF_OK;
  std::string message;
};

}  // namespace omf::api

struct omf_pipeline {
 public:
  omf_pipeline(omf_session& session, const omf_pipeline_options& options)
      : session_(session), options_(options), frame_input_(session.frame_input()) {
    for (PreparedFrame* frame : {&preparing_, &ready_, &running_}) frame->input = Bytes::allocate(input_bytes());
    try {
      start(OMF_STAGE_PREPROCESS, options.preprocess_cores, &omf_pipeline::preprocess_frames);
      start(OMF_STAGE_INFERENCE, 0, &omf_pipeline::run_frames);
      if (options.capture != nullptr) start(OMF_STAGE_CAPTURE, options.capture_cores, &omf_pipeline::capture_frames);
    } catch (...) {
      join();
      throw;
    }
  }

  ~omf_pipeline() { join(); }

  void submit(const SubmittedFrame& frame) {
    Lock lock(mutex_);
    check_argument(!is_stopping_, "the pipeline has been stopped");
    ++stats_.submitted;
    const std::optional<SubmittedFrame> older = std::exchange(waiting_, frame);
    changed_.notify_all();
    if (older) drop(*older, lock);
  }

  template <class Use>
  void borrow(Use use) {
    Lock lock(mutex_);
    check_not_in_callback();
    ++borrowers_;
    changed_.wait(lock, [&] { return !stages_[OMF_STAGE_INFERENCE].busy_since && !is_borrowed_; });
    is_borrowed_ = true;
    lock.unlock();
    use(&session_);
    lock.lock();
    is_borrowed_ = false;
    --borrowers_;
    changed_.notify_all();
  }

  omf_pipeline_stats stats() {
    const Lock lock(mutex_);
    omf_pipeline_stats stats = stats_;
    for (size_t stage = 0; stage < stages_.size(); ++stage) {
      if (const auto since = stages_[stage].busy_since)
        stats.busy_us[stage] = std::chrono::ceil<std::chrono::microseconds>(StageClock::now() - *since).count();
    }
    return stats;
  }

  void stop(uint64_t timeout_us) {
    constexpr uint64_t kLongestTimeoutUs = uint64_t{1} << 50;  // More would overflow the clock.
    Lock lock(mutex_);
    check_not_in_callback();
    is_stopping_ = true;
    changed_.notify_all();
    // A stage ends after those in front of it, so the first that is alive is the one that holds the others up.
    const auto first_alive = [&] {
      return std::find_if(stages_.begin(), stages_.end(), [](const Stage& stage) { return stage.is_alive; });
    };
    const std::chrono::microseconds timeout(timeout_us == 0 ? kLongestTimeoutUs
                                                            : std::min(timeout_us, kLongestTimeoutUs));
    if (changed_.wait_for(lock, timeout, [&] { return first_alive() == stages_.end(); })) return;
    fail_as(ErrorKind::kDeadline, "the pipeline's ", kStageNames[first_alive() - stages_.begin()], " has stalled");
  }

 private:
  struct Stage {
    std::thread thread;
    bool is_alive = false;
    std::optional<StageClock::time_point> busy_since;
  };

  size_t input_bytes() const { return frame_input_.type().bytes(); }

  void check_not_in_callback() const {
    check_argument(stage_owner != this, "a pipeline's callback cannot wait for that pipeline");
  }

  void start(omf_stage which, uint64_t cores, void (omf_pipeline::*loop)(Lock&)) {
    const ScopedAffinity inherited(cores);
    const Lock starting(mutex_);
    stages_[which].thread = std::thread([this, which, loop] {
      stage_owner = this;
      Lock lock(mutex_);
      (this->*loop)(lock);
      stages_[which].is_alive = false;
      changed_.notify_all();
    });
    stages_[which].is_alive = true;
  }

  void join() {
    {
      const Lock lock(mutex_);
      is_stopping_ = true;
      changed_.notify_all();
    }
    for (Stage& stage : stages_) {
      if (stage.thread.joinable()) stage.thread.join();
    }
  }

  /// Does a stage's work on one frame, without the lock.
  template <class Work>
  void work_as(omf_stage stage, Lock& lock, Work work) {
    stages_[stage].busy_since = StageClock::now();
    lock.unlock();
    work();
    lock.lock();
    stages_[stage].busy_since.reset();
    changed_.notify_all();
  }

  void drop(const SubmittedFrame& frame, Lock& lock) {
    void* token = frame.token;
    ++stats_.dropped;
    lock.unlock();
    options_.release_frame(token, options_.context);
    lock.lock();
  }

  void capture_frames(Lock& lock) {
    for (bool has_more = true; has_more && !is_stopping_;)
      work_as(OMF_STAGE_CAPTURE, lock, [&] { has_more = options_.capture(this, options_.context) != 0; });
  }

  void preprocess_frames(Lock& lock) {
    for (;;) {
      changed_.wait(lock, [&] { return waiting_ || is_stopping_; });
      if (!waiting_) return;
      preparing_.submitted = *std::exchange(waiting_, std::nullopt);
      work_as(OMF_STAGE_PREPROCESS, lock, [&] {
        preparing_.status = guarded([&] { frame_input_.fill(preparing_.submitted.frame, preparing_.input.get()); });
        preparing_.message = preparing_.status == OMF_OK ? "" : omf_last_error();
      });
      std::swap(preparing_, ready_);
      if (std::exchange(has_ready_, true)) drop(preparing_.submitted, lock);
    }
  }

  void run_frames(Lock& lock) {
    for (;;) {
      changed_.wait(lock, [&] { return has_ready_ ? borrowers_ == 0 : !stages_[OMF_STAGE_PREPROCESS].is_alive; });
      if (!std::exchange(has_ready_, false)) return;
      std::swap(ready_, running_);
      work_as(OMF_STAGE_INFERENCE, lock, [&] { run_and_report(running_); });
      ++(running_.status == OMF_OK ? stats_.completed : stats_.failed);
    }
  }

  void run_and_report(PreparedFrame& frame) {
    if (frame.status == OMF_OK) {
      frame.status = omf_session_bind_input(&session_, 0, frame.input.get(), input_bytes() + OMF_BUFFER_PADDING);
      if (frame.status == OMF_OK) frame.status = omf_session_run(&session_, options_.deadline_us);
      if (frame.status != OMF_OK) frame.message = omf_last_error();
    }
    const SubmittedFrame& given = frame.submitted;
    const omf_pipeline_result result{frame.status, frame.message.c_str(), &session_, &given.frame, given.time,
                                     given.token};
    options_.on_result(&result, options_.context);
    omf_session_bind_input(&session_, 0, nullptr, 0);
    options_.release_frame(given.token, options_.context);
  }

  omf_session& session_;
  const omf_pipeline_options options_;
  FrameInput frame_input_;
  PreparedFrame preparing_, running_;  ///< Each belongs to its stage's thread.

  std::mutex mutex_;  ///< Guards all that follows.
  std::condition_variable changed_;
  std::optional<SubmittedFrame> waiting_;
  PreparedFrame ready_;
  bool has_ready_ = false, is_stopping_ = false, is_borrowed_ = false;
  int borrowers_ = 0;
  omf_pipeline_stats stats_{};
  std::array<Stage, 3> stages_;
};

omf_status omf_pipeline_create(omf_session* session, const omf_pipeline_options* options, omf_pipeline** pipeline) {
  return guarded([&] {
    *required(pipeline, "pipeline") = nullptr;
    const omf_pipeline_options chosen = read_struct(required(options, "options"));
    check_argument(chosen.on_result != nullptr && chosen.release_frame != nullptr,
                   "a pipeline needs on_result and release_frame");
    *pipeline = new omf_pipeline(*required(session, "session"), chosen);
  });
}

omf_status omf_pipeline_submit(omf_pipeline* pipeline, const omf_frame* frame, int64_t time, void* token) {
  return guarded([&] {
    omf_frame whole = read_struct(required(frame, "frame"));
    whole.struct_size = sizeof(whole);
    // A frame that is wrong is refused now, and not dropped unnoticed.
    const ImageView image = view_of(whole);
    framing_of(whole, {image.width, image.height});
    required(pipeline, "pipeline")->submit({whole, time, token});
  });
}

omf_status omf_pipeline_borrow(omf_pipeline* pipeline, void (*use)(omf_session*, void*), void* context) {
  return guarded([&] {
    required(use, "use");
    required(pipeline, "pipeline")->borrow([&](omf_session* session) { use(session, context); });
  });
}

omf_status omf_pipeline_get_stats(omf_pipeline* pipeline, omf_pipeline_stats* stats) {
  return guarded([&] { write_struct(required(pipeline, "pipeline")->stats(), stats); });
}

omf_status omf_pipeline_stop(omf_pipeline* pipeline, uint64_t timeout_us) {
  return guarded([&] { required(pipeline, "pipeline")->stop(timeout_us); });
}

void omf_pipeline_release(omf_pipeline* pipeline) { delete pipeline; }
