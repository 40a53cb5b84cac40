#pragma once

#include <map>
#include <string>

#include "converter/frontend/tflite/tensors.h"

namespace omf::tflite {

/// Turns variables, which operators change in place, into the graph's states: a variable that a run reads before it
/// writes it gets an input for its old value, and the value that it has at the end is the matching output.
class Variables {
 public:
  /// While one is in force, write() refuses: whether the operators at hand will run is not known.
  class ReadOnly {
   public:
    ReadOnly(Variables& variables, bool in_force) : variables_(variables), before_(variables.is_read_only_) {
      variables.is_read_only_ |= in_force;
    }
    ReadOnly(const ReadOnly&) = delete;
    ReadOnly& operator=(const ReadOnly&) = delete;
    ~ReadOnly() { variables_.is_read_only_ = before_; }

   private:
    Variables& variables_;
    bool before_;
  };

  Variables(Builder& b, Graph& graph) : b_(b), graph_(graph) {}

  /// `declared` gives the type of a variable that has no initial value, and so starts from zeros.
  ValueId read(const std::string& name, const schema::Tensor& declared);
  void write(const std::string& name, ValueId value);

  /// Takes what has been written so far, which must be constant, for the initial values. Unless `may_change`, the
  /// variables keep those, and reading one gives its constant.
  void keep_as_initial_values(bool may_change);
  /// Call it when the graph is complete.
  void connect_outputs();

 private:
  Builder& b_;
  Graph& graph_;
  std::map<std::string, ValueId> initial_, current_;
  bool is_read_only_ = false;
};

}  // namespace omf::tflite
