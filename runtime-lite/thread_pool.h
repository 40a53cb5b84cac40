#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace omf {

/// Workers that spin between the operators of a run, and sleep only once the work has stopped for a while.
class ThreadPool {
 public:
  /// Longer than the gap between the runs of a busy loop.
  static constexpr std::chrono::microseconds kLongSpin{2000};

  /// The caller counts as one of the `threads`.
  explicit ThreadPool(int threads, std::chrono::microseconds spin_time = kLongSpin);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(workers_.size()) + 1; }

  /// Calls work(thread) once on every thread and waits for all. `work` must not throw. Does not allocate.
  template <class Work>
  void run(const Work& work) {
    dispatch([](const void* erased, int thread) { (*static_cast<const Work*>(erased))(thread); }, &work);
  }

 private:
  using Trampoline = void (*)(const void*, int);
  void dispatch(Trampoline trampoline, const void* work);
  void publish();
  void serve(int thread);
  void stop();

  std::chrono::microseconds spin_time_;
  Trampoline trampoline_ = nullptr;  ///< Null tells the workers to leave.
  const void* work_ = nullptr;
  std::atomic<uint32_t> generation_{0};
  std::atomic<int> unfinished_{0}, sleepers_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> workers_;
};

}  // namespace omf
