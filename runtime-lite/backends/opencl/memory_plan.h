#pragma once

#include <map>
#include <vector>

#include "format/program.h"
#include "runtime-lite/backends/opencl/arguments.h"

namespace omf::opencl {

/// Throws unless the kernels' 32-bit arithmetic can hold it.
int to_int(int64_t value);

/// Where the tensors of a stretch of operations lie on the device: constants in one buffer that sessions share, and the
/// rest in an arena, where a tensor gives way after its last use.
class MemoryPlan {
 public:
  /// With `halves`, the floats that never leave the device are stored in 16 bits.
  MemoryPlan(const Program& program, const Partition& range, bool halves);

  Place place_of(TensorId id);
  /// Appends `count` numbers to the constants, rounding floats to halves if `storage` asks for that.
  Place add_constant(const void* values, int64_t count, int storage);
  bool stores_halves() const { return halves_; }

  /// The tensors that a run copies to the device, and back.
  const std::vector<TensorId>& inputs() const { return inputs_; }
  const std::vector<TensorId>& outputs() const { return outputs_; }
  int64_t arena_bytes() const { return arena_bytes_ + kSlackBytes; }
  /// All constants so far, with room to read past the last. None can be added afterwards.
  std::vector<uint8_t> take_constants();

 private:
  struct Block {
    int64_t end, last_use;
  };

  void find_inputs(const Partition& range);
  void place_results(const Operation& operation, int64_t end);
  void allocate(TensorId id, bool may_be_half);

  const Program& program_;
  bool halves_;
  std::vector<int64_t> last_uses_;
  std::map<TensorId, Place> places_;
  std::map<int64_t, Block> live_;  ///< By offset.
  std::vector<TensorId> inputs_, outputs_;
  int64_t arena_bytes_ = 0;
  std::vector<uint8_t> constants_;
};

}  // namespace omf::opencl
