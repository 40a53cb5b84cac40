#pragma once

#include <exception>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "format/error.h"

namespace omf {

/// Collects the nodes that a front end could not import, so that the user learns of all of them in one run.
class Refusals {
 public:
  /// Ends the import of a subgraph whose results are unknown, because of a refusal that has been noted.
  struct Noted : std::exception {};

  struct Counts {
    int all = 0;
    int invalid = 0;  ///< Nodes that no runtime could run, as opposed to those that we do not support.
  };

  void add(const std::string& op_type, const std::string& reason, const std::string& node);
  void add(const std::string& op_type, const Error& error, const std::string& node);
  Counts counts() const { return counts_; }
  /// One error that lists the nodes by operator, and then by reason.
  void throw_if_any() const;
  /// Runs an import that can be done without, and keeps none of its refusals. Gives the first, or else nothing.
  std::string objection_to(const std::function<void()>& attempt);

 private:
  std::map<std::string, std::map<std::string, std::vector<std::string>>> nodes_;
  std::string first_;
  Counts counts_;
};

}  // namespace omf
