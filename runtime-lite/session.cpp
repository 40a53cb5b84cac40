#include "runtime-lite/session.h"

#include "runtime-lite/subnormals.h"

namespace omf {

Session::Session(const Executable& executable, int threads)
    : executable_(executable),
      pool_(threads),
      scratch_stride_(round_up(executable.scratch_bytes_ + kSlackBytes, kAlignment)),
      arena_(Bytes::allocate(program().arena_bytes)),
      scratch_(Bytes::allocate(scratch_stride_ * pool_.size())) {
  for (size_t id = 0; id < program().tensors.size(); ++id) {
    const Tensor& constant = executable.constants_[id];
    addresses_.push_back(constant ? const_cast<uint8_t*>(constant.data<uint8_t>())
                                  : arena_.get() + program().tensors[id].arena_offset);
  }
}

void Session::set_inputs(const std::vector<Tensor>& inputs) {
  const std::vector<Port>& ports = program().inputs;
  require(inputs.size() == ports.size(), "the model has ", ports.size(), " inputs, not ", inputs.size());
  for (size_t index = 0; index < ports.size(); ++index) {
    const TensorType& type = program().type(ports[index].tensor);
    if (inputs[index].type() != type) {
      fail("input '", ports[index].name, "' must be ", to_string(type), ", not ", to_string(inputs[index].type()));
    }
    std::memcpy(input(index), inputs[index].data<void>(), type.bytes());
  }
}

void Session::run(const Observer& observer) {
  const FlushSubnormals flush;
  const Workspace workspace{addresses_.data(), pool_, scratch_.get(), scratch_stride_};
  for (const auto& partition : executable_.partitions_) partition->run(workspace, observer);
}

int64_t Session::output_rows(size_t index) const {
  const Port& port = program().outputs[index];
  const Shape& shape = program().type(port.tensor).shape;
  const int64_t capacity = shape.empty() ? 1 : shape[0];
  if (port.row_count == kAbsent) return capacity;
  return std::clamp<int64_t>(*reinterpret_cast<const int64_t*>(data(port.row_count)), 0, capacity);
}

std::vector<Tensor> Session::outputs() const {
  std::vector<Tensor> tensors;
  for (const Port& port : program().outputs) {
    TensorType type = program().type(port.tensor);
    if (port.row_count != kAbsent) type.shape[0] = output_rows(tensors.size());
    tensors.push_back(Tensor::copy_of(type, data(port.tensor)));
  }
  return tensors;
}

}  // namespace omf
