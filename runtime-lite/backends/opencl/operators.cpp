// Which kernel computes each operator other than the layers, and with what arguments.

#include <array>

#include "runtime-lite/backends/opencl/launch.h"
#include "runtime-lite/resize_taps.h"

namespace omf::opencl {
namespace {

using Launches = std::vector<Launch>;

/// A tensor as a walk over some shape meets it.
struct Walked {
  Place place;
  Shape strides;
  int64_t first = 0;
};

Shape broadcast_strides(const Shape& from, const Shape& to) {
  Shape strides(to.size());
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != 1) strides[to.size() - from.size() + axis] = product(from, axis + 1);
  }
  return strides;
}

int64_t offset_of(const Shape& index, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

/// The walk of two operands and a result. Adjacent axes are merged wherever all three allow it.
ElementwiseArguments walk_of(const Shape& shape, const std::array<Walked, 3>& tensors) {
  ElementwiseArguments walk{tensors[0].place, tensors[1].place, tensors[2].place};
  const std::array<Stepping*, 3> steppings{&walk.in_a, &walk.in_b, &walk.in_result};
  std::fill_n(walk.sizes, int{kWalkAxes}, 1);
  int outermost = kWalkAxes;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    bool continues = outermost < kWalkAxes;
    for (size_t tensor = 0; continues && tensor < tensors.size(); ++tensor) {
      continues =
          tensors[tensor].strides[axis] == int64_t{steppings[tensor]->strides[outermost]} * walk.sizes[outermost];
    }
    if (!continues) {
      if (--outermost < 0) unsupported("the GPU walks at most ", int{kWalkAxes}, " axes");
      for (size_t tensor = 0; tensor < tensors.size(); ++tensor)
        steppings[tensor]->strides[outermost] = to_int(tensors[tensor].strides[axis]);
    }
    walk.sizes[outermost] = to_int(walk.sizes[outermost] * shape[axis]);
  }
  for (size_t tensor = 0; tensor < tensors.size(); ++tensor) steppings[tensor]->first = to_int(tensors[tensor].first);
  return walk;
}

Launch elementwise(const Shape& shape, const std::array<Walked, 3>& tensors, const Activation& activation,
                   const std::string& definitions = "") {
  ElementwiseArguments arguments = walk_of(shape, tensors);
  arguments.alpha = activation.alpha;
  arguments.beta = activation.beta;
  const int64_t innermost = arguments.sizes[kWalkAxes - 1];
  return launch_of(KernelFile::kElementwise, definitions + define("ACTIVATION", activation_formula(activation.kind)),
                   arguments, product(shape) / innermost * ceil_div(innermost, kQuad));
}

Launch copy(const Shape& shape, const Walked& from, const Walked& to, const Activation& activation = {}) {
  return elementwise(shape, {from, from, to}, activation);
}

/// Visits an operator.
class OperatorPlanner {
 public:
  OperatorPlanner(const Program& program, const Operation& operation, MemoryPlan& memory)
      : program_(program), operation_(operation), memory_(memory), shape_(program.type(operation.outputs[0]).shape) {}

  template <class Other>
  Launches operator()(const Other& /*op*/) const {
    unsupported("the GPU has no kernel for ", name_of(operation_.op));
  }

  Launches operator()(const Unary& op) const { return {copy(shape_, broadcast(0), result(), op.function)}; }
  Launches operator()(const Convert& /*op*/) const { return {copy(shape_, broadcast(0), result())}; }
  Launches operator()(const Broadcast& /*op*/) const { return {copy(shape_, broadcast(0), result())}; }

  Launches operator()(const Binary& op) const {
    return {elementwise(shape_, {broadcast(0), broadcast(1), result()}, op.activation,
                        define("COMBINATION", combination_formula(op.kind)))};
  }

  Launches operator()(const Reshape& /*op*/) const {
    const Walked from{place(0), strides_of(shape_)};
    const bool shares_memory = from.place.is_constant == 0 && from.place.offset == result().place.offset;
    return shares_memory ? Launches() : Launches{copy(shape_, from, result())};
  }

  Launches operator()(const Transpose& op) const {
    return {copy(shape_, {place(0), permuted(dense(0).strides, op.order)}, result())};
  }

  Launches operator()(const Slice& op) const {
    Walked from = dense(0);
    from.first = offset_of(op.starts, from.strides);
    for (size_t axis = 0; axis < shape_.size(); ++axis) from.strides[axis] *= shape_[axis] > 1 ? op.steps[axis] : 0;
    return {copy(shape_, from, result())};
  }

  Launches operator()(const Pad& op) const {
    Walked inside = result();
    inside.first = offset_of(op.before, inside.strides);
    const Walked filler{place(1), Shape(shape_.size())};
    return {copy(shape_, filler, result()), copy(shape_of(0), dense(0), inside)};
  }

  Launches operator()(const Concat& op) const {
    Launches launches;
    Walked part = result();
    for (size_t operand = 0; operand < operation_.inputs.size(); ++operand) {
      launches.push_back(copy(shape_of(operand), dense(operand), part));
      part.first += shape_of(operand)[op.axis] * part.strides[op.axis];
    }
    return launches;
  }

  Launches operator()(const MaxPool2d& op) const { return pool(kPoolMax, op, shape_of(0), shape_); }
  Launches operator()(const AveragePool2d& op) const { return pool(kPoolMean, op, shape_of(0), shape_); }

  Launches operator()(const Reduce& op) const {
    if (op.kind == ReduceKind::kMin || op.kind == ReduceKind::kProd)
      unsupported("the GPU has no kernel for ", name_of(op.kind));
    const int kind = op.kind == ReduceKind::kMax ? kPoolMax : op.kind == ReduceKind::kMean ? kPoolMean : kPoolSum;
    const AxisSplit split = op.axes.split(shape_of(0));
    return pool(kind, {{}, {split.length}}, {split.outer, 1, split.length, split.inner},
                {split.outer, 1, 1, split.inner});
  }

  Launches operator()(const Resize& op) const {
    const AxisSplit split(shape_of(0), op.axis);
    std::vector<std::vector<Tap>> taps;
    for (int64_t output = 0; output < op.size; ++output) taps.push_back(resize_taps(op, output, split.length));
    return resample(split, taps);
  }

  Launches operator()(const Gather& op) const {
    const Tensor& indices = program_.tensors[operation_.inputs[1]].constant;
    if (!indices) unsupported("the GPU gathers only by constant indices");
    const AxisSplit split(shape_of(0), op.axis);
    std::vector<std::vector<Tap>> taps;
    for (const int64_t index : indices.to_ints()) {
      require(index >= -split.length && index < split.length, "an index is out of range");
      taps.push_back({{index < 0 ? index + split.length : index, 1}});
    }
    return resample(split, taps);
  }

 private:
  Place place(size_t operand) const { return memory_.place_of(operation_.inputs[operand]); }
  const Shape& shape_of(size_t operand) const { return program_.type(operation_.inputs[operand]).shape; }
  Walked dense(size_t operand) const { return {place(operand), strides_of(shape_of(operand))}; }
  Walked broadcast(size_t operand) const { return {place(operand), broadcast_strides(shape_of(operand), shape_)}; }
  Walked result() const { return {memory_.place_of(operation_.outputs[0]), strides_of(shape_)}; }

  Launches pool(int kind, const Pool2d& windows, const Shape& in, const Shape& out) const {
    const PoolArguments arguments{place(0),
                                  result().place,
                                  axis_of(windows.rows, in[1], out[1]),
                                  axis_of(windows.cols, in[2], out[2]),
                                  to_int(in[3]),
                                  kind};
    return {launch_of(KernelFile::kPool, "", arguments, product(out, 0, 3) * ceil_div(in[3], kQuad))};
  }

  Launches resample(const AxisSplit& split, const std::vector<std::vector<Tap>>& taps) const {
    std::vector<int> first_taps{0};
    std::vector<int> indices;
    std::vector<float> weights;
    for (const std::vector<Tap>& of_output : taps) {
      for (const Tap& tap : of_output) {
        indices.push_back(to_int(tap.index));
        weights.push_back(tap.weight);
      }
      first_taps.push_back(to_int(static_cast<int64_t>(indices.size())));
    }
    const auto add_words = [&](const auto& words) {
      return memory_.add_constant(words.data(), static_cast<int64_t>(words.size()), kStoredFloat);
    };
    const auto outputs = static_cast<int64_t>(taps.size());
    const ResampleArguments arguments{place(0),           result().place,     add_words(first_taps),
                                      add_words(indices), add_words(weights), to_int(split.length),
                                      to_int(outputs),    to_int(split.inner)};
    return {launch_of(KernelFile::kResample, "", arguments, split.outer * outputs * ceil_div(split.inner, kQuad))};
  }

  const Program& program_;
  const Operation& operation_;
  MemoryPlan& memory_;
  const Shape& shape_;  ///< Of the result.
};

void check_tensor(const TensorType& type) {
  if (!type.is_real()) unsupported("the GPU takes no ", name_of(type.dtype));
  if (type.is_quantized() && !type.encoding.is_uint8()) unsupported("the GPU takes activations of 8 bits or floats");
  if (type.elements() == 0) unsupported("the GPU takes no empty tensor");
}

}  // namespace

std::vector<Launch> launches_for(const Program& program, const Operation& operation, MemoryPlan& memory) {
  for (size_t operand = 0; operand < operation.inputs.size(); ++operand) {
    const TensorId id = operation.inputs[operand];
    if (id != kAbsent && operand_role(operation.op, operand) != OperandRole::kIndices) check_tensor(program.type(id));
  }
  for (const TensorId id : operation.outputs) check_tensor(program.type(id));
  if (as_layer(operation.op) != nullptr) return {layer_launch(program, operation, memory)};
  return std::visit(OperatorPlanner(program, operation, memory), operation.op);
}

}  // namespace omf::opencl
