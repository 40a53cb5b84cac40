#include "runtime-lite/thread_pool.h"

#include <algorithm>
#include <chrono>

#include "runtime-lite/subnormals.h"

namespace omf {
namespace {

/// Spins briefly for `ready`, then gives way in case the thread it waits for has no core.
template <class Ready>
bool spin_for(Ready ready) {
  for (int spin = 0; spin < 256; ++spin) {
    if (ready()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads, std::chrono::microseconds spin_time) : spin_time_(spin_time) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  trampoline_ = nullptr;
  publish();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::publish() {
  ++generation_;
  if (sleepers_ == 0) return;
  const std::lock_guard<std::mutex> lock(mutex_);
  wake_.notify_all();
}

void ThreadPool::dispatch(Trampoline trampoline, const void* work) {
  trampoline_ = trampoline;
  work_ = work;
  unfinished_.store(size() - 1, std::memory_order_relaxed);
  publish();
  trampoline(work, 0);
  while (!spin_for([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

void ThreadPool::serve(int thread) {
  const FlushSubnormals flush;
  for (uint32_t served = 0;; ++served) {
    const auto has_work = [&] { return generation_ != served; };
    const auto deadline = std::chrono::steady_clock::now() + spin_time_;
    while (!spin_for(has_work)) {
      if (std::chrono::steady_clock::now() < deadline) continue;
      std::unique_lock<std::mutex> lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, has_work);
      --sleepers_;
    }
    if (trampoline_ == nullptr) return;
    trampoline_(work_, thread);
    unfinished_.fetch_sub(1, std::memory_order_release);
  }
}

}  // namespace omf
