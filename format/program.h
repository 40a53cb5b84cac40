#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "format/op.h"
#include "format/preprocessing.h"
#include "format/ranges.h"
#include "format/sound.h"
#include "format/tensor.h"

namespace omf {

/// An index into Program::tensors.
using TensorId = int32_t;
/// An omitted optional operand.
constexpr TensorId kAbsent = -1;

struct TensorSlot {
  TensorType type;
  Tensor constant;           ///< Set for constants.
  int64_t arena_offset = 0;  ///< Meaningful for all others.
};

/// What the converter assigns operations to. Which backend stands for the NPU is chosen when the model is loaded.
enum class Device : uint8_t { kCpu, kNpu, kLast = kNpu };

/// Where an operation runs.
struct Placement {
  Device device = Device::kCpu;
  std::string reason;  ///< For people: why it is not on the NPU, when the SoC has one.

  static Placement npu() { return {Device::kNpu, ""}; }
  static Placement cpu_because(std::string reason) { return {Device::kCpu, std::move(reason)}; }
  bool on_npu() const { return device == Device::kNpu; }
};

struct Operation {
  Op op;
  std::vector<TensorId> inputs, outputs;
  std::string name;        ///< That of the source model's node.
  std::string cpu_reason;  ///< Placement::reason. The device is that of the operation's partition.
};

/// Consecutive operations that run on one device.
struct Partition {
  Device device = Device::kCpu;
  uint32_t first = 0, count = 0;
  bool half_precision = false;  ///< The device rounds every float32 result to binary16.
};

/// How int8 or uint8 elements stand for real values: q means (q - zero_point) * scale.
struct Levels {
  DType dtype = DType::kUint8;
  float scale = 1;
  int32_t zero_point = 0;
};

/// A named input or output.
struct Port {
  std::string name;
  TensorId tensor = kAbsent;
  /// For an output whose length depends on the data: an int64 scalar with its length on `counted_axis`.
  TensorId row_count = kAbsent;
  /// Unless the scale is zero, an 8-bit element q stands for (q - zero_point) * scale.
  float scale = 0;
  int32_t zero_point = 0;
  std::optional<Layout> moved_to;  ///< Set for an input whose layout is not the source model's.
  /// Set if the source model has this port in 8 bits, with a scale. The converter works on its real values, and gives
  /// it that type again at the end. Samples of that type are taken for levels.
  std::optional<Levels> source_levels;
  /// The valid elements lie at the start of the tensor, as if its shape had `row_count` on this axis.
  int32_t counted_axis = 0;
};

/// A pair of ports that the caller does not see: what one run leaves in `output`, the next one finds in `input`.
struct State {
  std::string name;
  TensorId input = kAbsent, output = kAbsent;
  TensorId initial = kAbsent;  ///< A constant: the input of the first run, and of the first after a reset.
  std::string output_name;     ///< In the source model, if `name` is one of its inputs and not a variable.

  /// What to call the output where it is a port again.
  std::string next_name() const { return output_name.empty() ? name + "/next" : output_name; }
};

/// A graph with every shape bound, in execution order, with its memory planned.
struct Program {
  std::vector<TensorSlot> tensors;
  std::vector<Operation> operations;
  std::vector<Partition> partitions;
  std::vector<Port> inputs, outputs;
  int64_t arena_bytes = 0;
  std::vector<State> states;
  Ranges ranges;  ///< Empty unless it also runs at lengths below those of its shapes.

  const TensorType& type(TensorId id) const { return tensors[id].type; }
  Operands operands(const Operation& operation) const;
  bool is_integer_layer(const Operation& operation) const {
    return as_layer(operation.op) != nullptr && type(operation.inputs[Layer::kInput]).is_quantized();
  }
  /// Per tensor, the last operation that needs it: operations.size() for outputs, -1 for unused inputs.
  std::vector<int64_t> last_uses() const;

  /// Throws unless the program is safe to run: indices, types, order, and an arena plan without collisions.
  void validate() const;
};

/// 8-bit levels for the sums of an integer layer, ahead of its residual and its activation. We never round those, but
/// the integer kernels of other runtimes have to.
struct SumLevels {
  static constexpr float kBoostsPerOctave = 4;

  float scale = 1;
  int32_t zero_point = 0;
  std::vector<uint8_t>
      boosts;  ///< Per channel. A narrow one is multiplied by gain() first, so that it fills the levels.

  float gain(size_t channel) const { return std::exp2(static_cast<float>(boosts[channel]) / kBoostsPerOctave); }
};
using SumLevelsByLayer = std::map<std::string, SumLevels>;

/// The share of devices that a model is for is counted in hundredths of a percent.
constexpr uint32_t kRolloutSteps = 10000;

/// What a container holds.
struct Model {
  std::vector<Program> programs;  ///< One per input shape. Equal constants are stored once.
  std::optional<Preprocessing> preprocessing;
  std::vector<std::string> class_names;
  std::string soc, quantization, producer;
  uint64_t version = 0;  ///< The user's own number. An update to a lower one is a downgrade.

  std::string task;  ///< What the outputs mean, as --task spells it. Empty if that was not recorded.
  std::string
      postprocess;  ///< The head that every program ends in, as --postprocess spells it. Empty if there is none.
  /// Per program, that head alone, so that it can be put behind the float model too. Devices do not load these.
  std::vector<Program> heads;
  std::optional<SoundInput> sound;

  // Only exports read these.
  std::string chip;  ///< The vendor's name for the SoC, as the user gave it. Empty if a profile was named.
  SumLevelsByLayer sum_levels;

  uint32_t rollout = kRolloutSteps;
  /// The same model in other precisions, each with the same shapes, ports and state.
  std::vector<Model> alternatives;
  std::string precision;  ///< Its name among those. Empty if there are none.

  /// Throws unless it has a program, and all are safe to run.
  void validate() const;
};

}  // namespace omf
