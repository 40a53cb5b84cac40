#pragma once

#include "runtime-lite/session.h"

namespace omf {

/// The outputs of the source model, in a program that goes on to a head. An app never sees them, but a report does.
class RawOutputs {
 public:
  /// Both still have their constants. Throws unless the program ends in the head.
  RawOutputs(const Program& program, const Program& head);

  const std::vector<std::string>& names() const { return names_; }
  /// Runs a session of the program, whose inputs have been set, and gives copies of them.
  std::vector<Tensor> run(Session& session, const Observer& observer = {}) const;

 private:
  /// Where one is while the program runs.
  struct Source {
    TensorId tensor = kAbsent;
    Tensor constant;  ///< Set if it is one.
  };

  size_t first_of_head_;
  std::vector<Source> sources_;
  std::vector<std::string> names_;
};

}  // namespace omf
