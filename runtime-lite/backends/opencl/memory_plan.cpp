#include "runtime-lite/backends/opencl/memory_plan.h"

#include <climits>
#include <set>

namespace omf::opencl {
namespace {

int64_t bytes_per_value(int storage) {
  if (storage == kStoredFloat) return sizeof(float);
  return storage == kStoredHalf ? size_of(DType::kFloat16) : 1;
}

Place in_levels(Place place, const Encoding& encoding) {
  place.storage = kStoredUint8;
  place.scale = encoding.scale();
  place.zero = static_cast<float>(encoding.zero_point);
  return place;
}

}  // namespace

int to_int(int64_t value) {
  if (value < INT_MIN || value > INT_MAX) unsupported("it is too large for the GPU's 32-bit indices");
  return static_cast<int>(value);
}

MemoryPlan::MemoryPlan(const Program& program, const Partition& range, bool halves)
    : program_(program), halves_(halves), last_uses_(program.last_uses()) {
  find_inputs(range);
  for (const TensorId id : inputs_) allocate(id, false);
  const int64_t end = range.first + range.count;
  for (int64_t index = range.first; index < end; ++index) {
    for (auto block = live_.begin(); block != live_.end();)
      block = block->second.last_use < index ? live_.erase(block) : std::next(block);
    place_results(program.operations[index], end);
  }
}

void MemoryPlan::find_inputs(const Partition& range) {
  std::set<TensorId> known{kAbsent};
  for (size_t index = range.first; index < range.first + range.count; ++index) {
    const Operation& operation = program_.operations[index];
    for (const TensorId id : operation.inputs) {
      if (known.insert(id).second && !program_.tensors[id].constant) inputs_.push_back(id);
    }
    known.insert(operation.outputs.begin(), operation.outputs.end());
  }
}

void MemoryPlan::place_results(const Operation& operation, int64_t end) {
  for (const TensorId id : operation.outputs) {
    const bool leaves = last_uses_[id] >= end;
    if (leaves) outputs_.push_back(id);
    const auto source =
        std::holds_alternative<Reshape>(operation.op) ? places_.find(operation.inputs[0]) : places_.end();
    const bool shares_memory = source != places_.end() && !(leaves && source->second.storage == kStoredHalf);
    if (shares_memory) {
      places_[id] = source->second;
      Block& block = live_.at(source->second.offset);
      block.last_use = std::max(block.last_use, last_uses_[id]);
    } else {
      allocate(id, !leaves);
    }
  }
}

/// In the first gap that is large enough.
void MemoryPlan::allocate(TensorId id, bool may_be_half) {
  const TensorType& type = program_.type(id);
  Place place{0, 0, halves_ && may_be_half ? kStoredHalf : kStoredFloat, 1, 0};
  if (type.is_quantized()) place = in_levels(place, type.encoding);
  const int64_t bytes = round_up(type.elements() * bytes_per_value(place.storage) + 1, kAlignment);

  int64_t offset = 0;
  for (const auto& [start, block] : live_) {
    if (offset + bytes <= start) break;
    offset = block.end;
  }
  live_[offset] = {offset + bytes, last_uses_[id]};
  arena_bytes_ = std::max<int64_t>(arena_bytes_, to_int(offset + bytes));
  place.offset = to_int(offset);
  places_[id] = place;
}

Place MemoryPlan::place_of(TensorId id) {
  if (const auto known = places_.find(id); known != places_.end()) return known->second;
  const Tensor& constant = program_.tensors[id].constant;
  if (constant.type().is_quantized()) {
    const Place levels = add_constant(constant.data<void>(), constant.elements(), kStoredUint8);
    return places_[id] = in_levels(levels, constant.type().encoding);
  }
  return places_[id] = add_constant(constant.to_floats().data(), constant.elements(), kStoredFloat);
}

Place MemoryPlan::add_constant(const void* values, int64_t count, int storage) {
  const int64_t offset = round_up(static_cast<int64_t>(constants_.size()), kAlignment);
  const int64_t bytes = count * bytes_per_value(storage);
  constants_.resize(to_int(offset + bytes));
  if (storage == kStoredHalf) {
    cast_elements(DType::kFloat32, values, DType::kFloat16, constants_.data() + offset, count);
  } else {
    std::copy_n(static_cast<const uint8_t*>(values), bytes, constants_.data() + offset);
  }
  return {1, to_int(offset), storage, 1, 0};
}

std::vector<uint8_t> MemoryPlan::take_constants() {
  constants_.resize(constants_.size() + kSlackBytes);
  return std::move(constants_);
}

}  // namespace omf::opencl
