#pragma once

#include <atomic>
#include <mutex>
#include <tuple>

#include "cli/context.h"

namespace omf::python {

/// A command that runs on one thread, while another follows it and may stop it. None of this needs the GIL.
class Job {
 public:
  /// A step's name, and how many of how many items are done.
  using Progress = std::tuple<std::string, size_t, size_t>;

  struct Outcome {
    std::string json;
    std::string text;  ///< What the command would have printed.
    std::string html;  ///< Only for a report.
  };

  Outcome run(const std::string& command, const Settings& settings, std::optional<OwnMetric> metric);

  /// Makes run() throw, at the latest before it writes a container or a report.
  void stop() { is_stopped_ = true; }
  Progress progress() const;
  /// Those since the last call.
  std::vector<std::string> take_notices();

 private:
  Host host();

  std::atomic<bool> is_stopped_ = false;
  mutable std::mutex mutex_;  ///< Guards all that follows.
  Progress progress_;
  std::vector<std::string> notices_;
};

}  // namespace omf::python
