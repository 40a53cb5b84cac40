#pragma once

#include <array>
#include <memory>
#include <vector>

#include "format/program.h"

namespace omf {

/// The values that a session carries from run to run. Each state has two buffers: a run reads one and writes the other,
/// and they swap roles once it has succeeded. So nothing is copied, and a run that stops leaves the state whole.
class StateBuffers {
 public:
  /// `constants` has each state's initial value by its tensor, and must outlive this.
  StateBuffers(const Program& program, const std::vector<Tensor>& constants);

  /// What the constructor allocates.
  static int64_t memory_bytes(const Program& program);

  /// Points the states' tensors into the buffers, for the run that is about to start.
  void attach(std::vector<uint8_t*>& addresses) const;
  /// Makes what that run gave the current values. `program` is at that run's lengths.
  void advance(const std::vector<uint8_t*>& addresses, const Program& program);
  void reset();
  /// Of a current value. Only in a program with ranges can it change.
  const Shape& shape(size_t state) const { return slots_[state].shape; }

  int64_t saved_bytes() const;
  void save(uint8_t* saved) const;
  /// Throws, and changes nothing, if save() cannot have written these bytes.
  void restore(const uint8_t* saved);

 private:
  struct Slot {
    TensorId output = kAbsent;
    TensorType largest;
    Shape initial_shape, shape;
    /// The state's input and output, each with its reshapes. `written` is empty if no operation writes the output for
    /// this state alone, as when it is one of the model's inputs. Only then is a value copied.
    std::vector<TensorId> read, written;
    const uint8_t* initial = nullptr;
    const uint8_t* current = nullptr;  ///< `initial`, or one of the buffers.
    std::array<std::shared_ptr<uint8_t>, 2> buffers;

    int64_t bytes() const { return product(shape) * largest.element_bytes(); }
    /// A shape is saved only if it can change.
    size_t saved_axes() const { return initial_shape == largest.shape ? 0 : shape.size(); }
    int64_t saved_bytes() const { return static_cast<int64_t>(saved_axes() * sizeof(int64_t)) + largest.bytes(); }
    uint8_t* spare() const { return buffers[current == buffers[0].get() ? 1 : 0].get(); }
  };

  std::vector<Slot> slots_;
};

}  // namespace omf
