#pragma once

#include <map>
#include <string>
#include <vector>

namespace omf {

/// Collects the nodes that a front end could not import, so that the user learns of all of them in one run.
class Refusals {
 public:
  void add(const std::string& op_type, const std::string& reason, const std::string& node);
  /// One error that lists the nodes by operator, and then by reason.
  void throw_if_any() const;

 private:
  std::map<std::string, std::map<std::string, std::vector<std::string>>> nodes_;
  int count_ = 0;
};

}  // namespace omf
