#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "support/workers.h"

namespace omf {

class Cache;

/// Where a long job runs, and how it speaks to its user.
struct Host {
  using Notice = std::function<void(const std::string&)>;

  Workers workers;
  const Cache* cache = nullptr;  ///< Keeps what passes over the samples have found, if it is set.
  Notice notice = [](const std::string&) {};
};

/// The warnings of a job. Each is shown as soon as it arises, and kept for the report.
class Warnings {
 public:
  explicit Warnings(const Host& host) : notice_(host.notice) {}

  /// A warning that has been given before is not repeated.
  void add(const std::string& text) {
    if (std::ranges::count(texts_, text) > 0) return;
    texts_.push_back(text);
    notice_(text);
  }

  const std::vector<std::string>& all() const { return texts_; }

 private:
  Host::Notice notice_;
  std::vector<std::string> texts_;
};

}  // namespace omf
