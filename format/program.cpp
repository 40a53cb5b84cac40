#include "format/program.h"

#include <cmath>
#include <map>

#include "format/bodies.h"
#include "format/lengths.h"
#include "format/limits.h"
#include "format/precisions.h"

namespace omf {
namespace {

/// Replays a program's writes to the arena, to find any that hits a tensor which is still needed.
class ArenaReplay {
 public:
  explicit ArenaReplay(const Program& program) : program_(program), last_uses_(program.last_uses()) {}

  void write(TensorId id, int64_t step) {
    const int64_t begin = program_.tensors[id].arena_offset;
    const int64_t end = begin + program_.type(id).bytes();
    if (begin == end) return;
    auto block = blocks_.upper_bound(begin);
    if (block != blocks_.begin() && std::prev(block)->second.end > begin) --block;
    for (; block != blocks_.end() && block->first < end; block = blocks_.erase(block)) {
      require(block->second.last_use < step, "tensors overlap in the arena");
    }
    blocks_[begin] = {end, last_uses_[id]};
  }

  /// Keeps the block under a Reshape's result for as long as that is needed.
  void alias(TensorId id) {
    if (program_.type(id).bytes() == 0) return;
    int64_t& last_use = blocks_.at(program_.tensors[id].arena_offset).last_use;
    last_use = std::max(last_use, last_uses_[id]);
  }

 private:
  struct Block {
    int64_t end, last_use;
  };
  const Program& program_;
  std::vector<int64_t> last_uses_;
  std::map<int64_t, Block> blocks_;
};

void validate_tensors(const Program& program) {
  require(program.arena_bytes >= 0 && program.arena_bytes <= limits::kArenaBytes, "the arena of ", program.arena_bytes,
          " bytes is above the limit of ", limits::kArenaBytes / limits::kGiB, " GiB");
  for (const auto& [type, constant, offset] : program.tensors) {
    type.validate();
    if (constant) {
      require(constant.type() == type, "a constant differs from its type");
    } else {
      require(type.encoding.plain() || type.is_quantized(), "only constants may have this storage");
      require(offset >= 0 && offset % kAlignment == 0 && offset <= program.arena_bytes - type.bytes(),
              "a tensor lies outside the arena");
    }
  }
}

void validate_operation(const Program& program, const Operation& operation) {
  Types results;
  for (const TensorId id : operation.outputs) results.push_back(program.type(id));
  const Operands in = program.operands(operation);
  validate_bodies(operation.op);
  check_types(operation.op, in, results);
  const bool integer_layer = as_layer(operation.op) != nullptr && in[Layer::kInput].is_quantized();
  for (size_t index = 0; index < in.size(); ++index) {
    const bool accumulator = in.has(index) && in[index].encoding.is_accumulator();
    require(accumulator == (integer_layer && index == Layer::kBias), "INT32 storage is for the bias of INT8 layers");
  }
}

void validate_data_flow(const Program& program) {
  std::vector<bool> written(program.tensors.size());
  const auto exists = [&](TensorId id) { return id >= 0 && static_cast<size_t>(id) < written.size(); };
  const auto read = [&](TensorId id) {
    require(exists(id) && (written[id] || program.tensors[id].constant), "a tensor is read before it is written");
  };
  const auto write = [&](TensorId id) {
    require(exists(id) && !written[id] && !program.tensors[id].constant, "a tensor cannot be written");
    written[id] = true;
  };
  for (const Port& port : program.inputs) {
    write(port.tensor);
    require(port.row_count == kAbsent, "an input cannot have a row count");
  }
  for (const State& state : program.states) write(state.input);
  for (const Operation& operation : program.operations) {
    with_context(operation.name, [&] {
      for (const TensorId id : operation.inputs) {
        if (id != kAbsent) read(id);
      }
      for (const TensorId id : operation.outputs) write(id);
      validate_operation(program, operation);
    });
  }
  for (const Port& port : program.outputs) {
    read(port.tensor);
    const TensorType& type = program.type(port.tensor);
    require(type.encoding.plain() || type.is_quantized(), "invalid output storage");
    const int64_t countable_axes = port.row_count == kAbsent ? 1 : type.rank();
    require(port.counted_axis >= 0 && port.counted_axis < countable_axes, "invalid row count");
    if (port.row_count == kAbsent) continue;
    read(port.row_count);
    require(program.type(port.row_count) == TensorType{DType::kInt64, {}}, "invalid row count");
  }
  for (const State& state : program.states) {
    read(state.output);
    read(state.initial);
    const TensorType& type = program.type(state.input);
    const TensorType& next = program.type(state.output);
    // With ranges, a state may grow. Its shapes are checked with them.
    const auto fits = [&](const TensorType& other) {
      return program.ranges.empty() ? other == type
                                    : other.rank() == type.rank() && other.with_shape(type.shape) == type;
    };
    require(fits(next) && fits(program.type(state.initial)) && program.tensors[state.initial].constant,
            "invalid state");
  }
}

bool are_valid(const Levels& levels) {
  const int32_t lowest = levels.dtype == DType::kInt8 ? -128 : 0;
  return (levels.dtype == DType::kInt8 || levels.dtype == DType::kUint8) && std::isnormal(levels.scale) &&
         levels.scale > 0 && levels.zero_point >= lowest && levels.zero_point <= lowest + 255;
}

void validate_port(const Program& program, const Port& port) {
  const TensorType& type = program.type(port.tensor);
  const bool has_valid_levels = (port.scale == 0 || are_valid({type.dtype, port.scale, port.zero_point})) &&
                                (!port.source_levels || are_valid(*port.source_levels));
  require(has_valid_levels && (!port.moved_to || type.rank() == 4), "invalid port");
}

void validate_partitions(const Program& program) {
  size_t next = 0;
  for (const Partition& partition : program.partitions) {
    require(partition.device <= Device::kLast && partition.first == next, "invalid partition");
    next += partition.count;
  }
  require(next == program.operations.size(), "the partitions do not cover the operations");
}

void validate_arena(const Program& program) {
  ArenaReplay arena(program);
  for (const Port& port : program.inputs) arena.write(port.tensor, -1);
  for (const State& state : program.states) arena.write(state.input, -1);
  int64_t step = 0;
  for (const Operation& operation : program.operations) {
    const TensorSlot& input = program.tensors[operation.inputs[0]];
    for (const TensorId id : operation.outputs) {
      const bool in_place = std::holds_alternative<Reshape>(operation.op) && !input.constant &&
                            input.arena_offset == program.tensors[id].arena_offset;
      if (in_place) {
        arena.alias(id);
      } else {
        arena.write(id, step);
      }
    }
    ++step;
  }
}

}  // namespace

Operands Program::operands(const Operation& operation) const {
  std::vector<const TensorType*> types;
  for (const TensorId id : operation.inputs) types.push_back(id == kAbsent ? nullptr : &type(id));
  return Operands(std::move(types));
}

std::vector<int64_t> Program::last_uses() const {
  std::vector<int64_t> last(tensors.size(), -1);
  int64_t step = 0;
  const auto use = [&](TensorId id) {
    if (id != kAbsent) last[id] = step;
  };
  for (const Operation& operation : operations) {
    for (const TensorId id : operation.inputs) use(id);
    for (const TensorId id : operation.outputs) use(id);
    ++step;
  }
  for (const Port& port : outputs) {
    use(port.tensor);
    use(port.row_count);
  }
  for (const State& state : states) use(state.output);
  return last;
}

void Program::validate() const {
  validate_tensors(*this);
  validate_data_flow(*this);
  for (const Port& port : inputs) validate_port(*this, port);
  for (const Port& port : outputs) validate_port(*this, port);
  validate_partitions(*this);
  validate_arena(*this);
  validate_ranges(*this);
}

void Model::validate() const {
  require(!programs.empty(), "the model has no program");
  require(heads.empty() || heads.size() == programs.size(), "the model has not one head per program");
  for (const Program& program : programs) program.validate();
  for (const Program& head : heads) head.validate();
  validate_alternatives(*this);
  if (!sound) return;
  for (const Program& program : programs) {
    require(program.inputs.size() == 1, "a model that takes sound has one input");
    sound->validate(program.type(program.inputs.front().tensor));
  }
}

}  // namespace omf
