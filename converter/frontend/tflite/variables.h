#pragma once

#include <map>
#include <string>

#include "converter/frontend/tflite/tensors.h"

namespace omf::tflite {

/// Turns variables, which operators change in place, into the graph's states: a variable that a run reads before it
/// writes it gets an input for its old value, and the value that it has at the end is the matching output.
class Variables {
 public:
  Variables(Builder& b, Graph& graph) : b_(b), graph_(graph) {}

  /// `declared` gives the type of a variable that has no initial value, and so starts from zeros.
  ValueId read(const std::string& name, const schema::Tensor& declared);
  void write(const std::string& name, ValueId value);
  /// How often write() has been called.
  int64_t writes() const { return writes_; }

  /// Takes what has been written so far, which must be constant, for the initial values. Unless `may_change`, the
  /// variables keep those, and reading one gives its constant.
  void keep_as_initial_values(bool may_change);
  /// Call it when the graph is complete.
  void connect_outputs();

 private:
  Builder& b_;
  Graph& graph_;
  std::map<std::string, ValueId> initial_, current_;
  int64_t writes_ = 0;
};

}  // namespace omf::tflite
