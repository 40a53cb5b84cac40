#pragma once

#include <functional>
#include <string_view>

namespace omf {

/// The threads of a conversion, and where their progress is shown.
struct Workers {
  using Progress = std::function<void(std::string_view step, size_t done, size_t total)>;
  /// What is to be done with the result of one item.
  using Merge = std::function<void()>;

  int threads = 1;
  Progress progress;
  /// Is called after every item, from any thread, and throws if the job is to stop.
  std::function<void()> stop_point = [] {};

  /// Calls work(item, thread) for every item, in parallel. If some throw, the error of the first item is rethrown.
  void for_each(std::string_view step, size_t count, const std::function<void(size_t, int)>& work) const;

  /// The same, and runs what each call returns, one at a time and in the order of the items. Sums made there do not
  /// depend on the number of threads.
  void in_order(std::string_view step, size_t count, const std::function<Merge(size_t, int)>& work) const;
};

}  // namespace omf
