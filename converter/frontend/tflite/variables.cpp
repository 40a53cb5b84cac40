#include "converter/frontend/tflite/variables.h"

namespace omf::tflite {

ValueId Variables::read(const std::string& name, const schema::Tensor& declared) {
  if (current_.contains(name)) return current_.at(name);
  if (!initial_.contains(name)) {
    const TensorType type{.dtype = computed_dtype(declared), .shape = ints_of(declared.shape())};
    type.validate();
    initial_[name] = b_.constant(Tensor::zeros(type));
  }
  const ValueId initial = initial_.at(name);
  graph_.states.push_back({.name = name, .input = graph_.add_value({b_.type(initial)}), .initial = initial});
  return current_[name] = graph_.states.back().input;
}

void Variables::write(const std::string& name, ValueId value) {
  if (is_read_only_) unsupported("a loop or a branch that depends on the data assigns a variable");
  current_[name] = value;
}

void Variables::keep_as_initial_values(bool may_change) {
  for (const auto& [name, value] : current_) {
    if (graph_.constant(value) == nullptr) unsupported("the variable '", name, "' does not start from a constant");
    initial_[name] = value;
  }
  if (may_change) current_.clear();
}

void Variables::connect_outputs() {
  for (State& state : graph_.states) {
    const ValueId last = current_.at(state.name);
    const TensorType& type = b_.type(state.input);
    if (b_.type(last) != type) {
      unsupported("the variable '", state.name, "' starts as ", to_string(type), " and becomes ",
                  to_string(b_.type(last)), ", but a state has to keep its type");
    }
    state.output = last;
  }
}

}  // namespace omf::tflite
