#include "support/workers.h"

#include <condition_variable>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "format/error.h"

namespace omf {
namespace {

/// Hands items to threads, and runs the merges that they return in the order of the items.
class OrderedRun {
 public:
  OrderedRun(const Workers& workers, std::string_view step, size_t count,
             const std::function<Workers::Merge(size_t, int)>& work)
      : workers_(workers), step_(step), count_(count), work_(work) {}

  /// What each thread does, until no item is left or something has failed.
  void serve(int thread) {
    std::unique_lock lock(mutex_);
    while (true) {
      advanced_.wait(lock, [&] { return failure_ || has_room(); });
      if (failure_ || started_ == count_) return;
      const size_t item = started_++;
      lock.unlock();
      Workers::Merge merge = work_on(item, thread);
      lock.lock();
      waiting_[item] = std::move(merge);
      merge_ready();
    }
  }

  /// Lets every thread finish the item that it has, and take no other.
  void abandon(const Error& reason) {
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = std::make_exception_ptr(reason);
    advanced_.notify_all();
  }

  /// Requires that all threads have returned.
  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  /// Results that wait for their turn take memory, so threads may run only a few items ahead of the slowest.
  bool has_room() const {
    constexpr size_t kItemsAheadPerThread = 4;
    return started_ < merged_ + kItemsAheadPerThread * static_cast<size_t>(workers_.threads);
  }

  /// An error waits for its turn like a result, so which one is reported does not depend on timing.
  Workers::Merge work_on(size_t item, int thread) const {
    try {
      return work_(item, thread);
    } catch (...) {
      return [error = std::current_exception()] { std::rethrow_exception(error); };
    }
  }

  void merge_ready() {
    while (!failure_ && waiting_.contains(merged_)) {
      const Workers::Merge merge = std::move(waiting_.extract(merged_++).mapped());
      try {
        workers_.stop_point();
        if (merge) merge();
        if (workers_.progress && !step_.empty()) workers_.progress(step_, merged_, count_);
      } catch (...) {
        failure_ = std::current_exception();
      }
    }
    advanced_.notify_all();
  }

  const Workers& workers_;
  std::string_view step_;
  size_t count_;
  const std::function<Workers::Merge(size_t, int)>& work_;

  std::mutex mutex_;  ///< Guards all that follows.
  std::condition_variable advanced_;
  std::map<size_t, Workers::Merge> waiting_;
  std::exception_ptr failure_;
  size_t started_ = 0, merged_ = 0;
};

}  // namespace

void Workers::for_each(std::string_view step, size_t count, const std::function<void(size_t, int)>& work) const {
  in_order(step, count, [&](size_t item, int thread) {
    work(item, thread);
    return Merge();
  });
}

void Workers::in_order(std::string_view step, size_t count, const std::function<Merge(size_t, int)>& work) const {
  OrderedRun run(*this, step, count, work);
  std::vector<std::jthread> helpers;
  try {
    for (int thread = 1; thread < threads && static_cast<size_t>(thread) < count; ++thread) {
      helpers.emplace_back([&run, thread] { run.serve(thread); });
    }
  } catch (const std::system_error& error) {
    run.abandon(Error(ErrorKind::kMemoryLimit,
                      cat("cannot start ", threads, " threads (", error.what(),
                          "); ask for fewer with --threads, or raise the limits on memory and processes (ulimit)")));
  }
  run.serve(0);
  helpers.clear();  // Joins them.
  run.rethrow_failure();
}

}  // namespace omf
