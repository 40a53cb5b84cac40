#include "runtime-lite/state_buffers.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace omf {
namespace {

/// Per tensor, the one that holds its bytes: itself, or the start of its chain of reshapes.
std::vector<TensorId> find_byte_holders(const Program& program) {
  std::vector<TensorId> holders(program.tensors.size());
  std::iota(holders.begin(), holders.end(), 0);
  for (const Operation& operation : program.operations) {
    if (std::holds_alternative<Reshape>(operation.op)) holders[operation.outputs[0]] = holders[operation.inputs[0]];
  }
  return holders;
}

std::vector<TensorId> tensors_held_by(TensorId holder, const std::vector<TensorId>& holders) {
  std::vector<TensorId> held;
  for (size_t id = 0; id < holders.size(); ++id) {
    if (holders[id] == holder) held.push_back(static_cast<TensorId>(id));
  }
  return held;
}

}  // namespace

StateBuffers::StateBuffers(const Program& program, const std::vector<Tensor>& constants) {
  const std::vector<TensorId> holders = find_byte_holders(program);
  std::vector<bool> can_move(program.tensors.size());
  for (const Operation& operation : program.operations) {
    for (const TensorId id : operation.outputs) can_move[id] = true;
  }
  for (const State& state : program.states) {
    Slot& slot = slots_.emplace_back();
    slot.output = state.output;
    slot.largest = program.type(state.output);
    slot.initial_shape = slot.shape = program.type(state.initial).shape;
    slot.read = tensors_held_by(state.input, holders);
    const TensorId holder = holders[state.output];
    if (can_move[holder]) slot.written = tensors_held_by(holder, holders);
    can_move[holder] = false;
    slot.initial = slot.current = constants[state.initial].data<uint8_t>();
    slot.buffers = {Bytes::allocate(slot.largest.bytes()), Bytes::allocate(slot.largest.bytes())};
  }
}

int64_t StateBuffers::memory_bytes(const Program& program) {
  int64_t bytes = 0;
  for (const State& state : program.states) bytes += 2 * program.type(state.output).bytes();
  return bytes;
}

void StateBuffers::attach(std::vector<uint8_t*>& addresses) const {
  for (const Slot& slot : slots_) {
    for (const TensorId id : slot.read) addresses[id] = const_cast<uint8_t*>(slot.current);
    for (const TensorId id : slot.written) addresses[id] = slot.spare();
  }
}

void StateBuffers::advance(const std::vector<uint8_t*>& addresses, const Program& program) {
  for (Slot& slot : slots_) {
    slot.shape = program.type(slot.output).shape;
    if (slot.written.empty()) std::copy_n(addresses[slot.output], slot.bytes(), slot.spare());
    slot.current = slot.spare();
  }
}

void StateBuffers::reset() {
  for (Slot& slot : slots_) {
    slot.current = slot.initial;
    slot.shape = slot.initial_shape;
  }
}

int64_t StateBuffers::saved_bytes() const {
  int64_t bytes = 0;
  for (const Slot& slot : slots_) bytes += slot.saved_bytes();
  return bytes;
}

void StateBuffers::save(uint8_t* saved) const {
  for (const Slot& slot : slots_) {
    uint8_t* const end = saved + slot.saved_bytes();
    saved =
        std::copy_n(reinterpret_cast<const uint8_t*>(slot.shape.data()), slot.saved_axes() * sizeof(int64_t), saved);
    std::fill(std::copy_n(slot.current, slot.bytes(), saved), end, 0);
    saved = end;
  }
}

void StateBuffers::restore(const uint8_t* saved) {
  const auto length_at = [](const uint8_t* shape, size_t axis) {
    int64_t length = 0;
    std::memcpy(&length, shape + axis * sizeof(length), sizeof(length));
    return length;
  };
  const uint8_t* checked = saved;
  for (const Slot& slot : slots_) {
    for (size_t axis = 0; axis < slot.saved_axes(); ++axis) {
      const int64_t length = length_at(checked, axis);
      require(length >= slot.initial_shape[axis] && length <= slot.largest.shape[axis],
              "the saved state is damaged, or is another model's");
    }
    checked += slot.saved_bytes();
  }
  for (Slot& slot : slots_) {
    for (size_t axis = 0; axis < slot.saved_axes(); ++axis) slot.shape[axis] = length_at(saved, axis);
    std::copy_n(saved + slot.saved_axes() * sizeof(int64_t), slot.largest.bytes(), slot.spare());
    slot.current = slot.spare();
    saved += slot.saved_bytes();
  }
}

}  // namespace omf
