#include "support/workers.h"

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace omf {

void Workers::for_each(std::string_view step, size_t count, const std::function<void(size_t, int)>& work) const {
  in_order(step, count, [&](size_t item, int thread) {
    work(item, thread);
    return Merge();
  });
}

void Workers::in_order(std::string_view step, size_t count, const std::function<Merge(size_t, int)>& work) const {
  const size_t most_waiting = 4 * static_cast<size_t>(threads);  // Bounds the memory of results that wait their turn.
  std::mutex mutex;
  std::condition_variable advanced;
  std::map<size_t, Merge> waiting;
  std::exception_ptr failure;
  size_t started = 0;
  size_t merged = 0;

  const auto merge_ready = [&] {
    for (; !failure && waiting.contains(merged); waiting.erase(merged++)) {
      try {
        if (waiting[merged]) waiting[merged]();
        if (progress && !step.empty()) progress(step, merged + 1, count);
      } catch (...) {
        failure = std::current_exception();
      }
    }
    advanced.notify_all();
  };
  const auto serve = [&](int thread) {
    std::unique_lock lock(mutex);
    while (true) {
      advanced.wait(lock, [&] { return failure || started < merged + most_waiting; });
      if (failure || started == count) return;
      const size_t item = started++;
      lock.unlock();
      Merge merge;
      try {
        merge = work(item, thread);
      } catch (...) {
        merge = [error = std::current_exception()] { std::rethrow_exception(error); };
      }
      lock.lock();
      waiting[item] = std::move(merge);
      merge_ready();
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int thread = 1; thread < threads && static_cast<size_t>(thread) < count; ++thread)
      helpers.emplace_back(serve, thread);
    serve(0);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace omf
