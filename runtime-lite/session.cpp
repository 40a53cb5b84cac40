#include "runtime-lite/session.h"

#include "runtime-lite/subnormals.h"

namespace omf {

Session::StageInstance::StageInstance(const Executable::Stage& stage, Performance performance)
    : stage_(&stage), host_(stage.host->new_instance()) {
  if (stage.device == nullptr || stage.failure != nullptr) return;
  try {
    device_ = stage.device->new_instance_at(performance);
  } catch (const Error&) {
    stage.failure = "the device could not serve another session";
  }
}

void Session::StageInstance::run(const Workspace& workspace, const Observer& observer) {
  if (device_ == nullptr || stage_->failure != nullptr) return host_->run(workspace, observer);
  try {
    device_->run(workspace, {});
  } catch (const Error&) {
    stage_->failure = "a run failed on the device";
    return host_->run(workspace, observer);
  }
  if (!observer) return;
  for (size_t index = 0; index < stage_->range.count; ++index) observer(stage_->range.first + index);
}

Session::Session(const Executable& executable, int threads, Performance performance)
    : executable_(executable),
      lengths_(highest_lengths(executable.program().ranges)),
      most_threads_(std::max(threads, 1)),
      pool_(std::make_unique<ThreadPool>(threads)),
      performance_(performance),
      scratch_stride_(scratch_stride(executable)),
      arena_(Bytes::allocate(program().arena_bytes)),
      scratch_(Bytes::allocate(scratch_stride_ * most_threads_)),
      state_(program(), executable.constants_) {
  for (size_t id = 0; id < program().tensors.size(); ++id) addresses_.push_back(own_address(static_cast<TensorId>(id)));
  if (lengths_.empty()) {
    for (const Executable::Stage& stage : executable.stages_) stages_.emplace_back(stage, performance_);
    return;
  }
  sized_ = std::make_unique<SizedProgram>(executable);
  prepare();
}

void Session::set_power(int threads, std::chrono::microseconds spin_time, Performance performance) {
  auto pool = std::make_unique<ThreadPool>(std::min(threads, most_threads_), spin_time);
  if (performance != performance_ && sized_ == nullptr) {
    std::vector<StageInstance> stages;
    for (const Executable::Stage& stage : executable_.stages_) stages.emplace_back(stage, performance);
    stages_ = std::move(stages);
  }
  performance_ = performance;
  pool_ = std::move(pool);
}

const Lengths& Session::lengths() {
  for (size_t index = 0; index < program().states.size(); ++index) {
    const Shape& shape = state_.shape(index);
    read_lengths(program().ranges, program().inputs.size() + index, shape.size(), shape, lengths_);
  }
  return lengths_;
}

void Session::set_lengths(const Lengths& chosen) {
  lengths_ = chosen;
  try {
    prepare();
  } catch (...) {
    lengths_ = sized_->lengths();
    throw;
  }
}

void Session::prepare() {
  if (sized_ == nullptr) return;
  const Lengths& next = lengths();
  for (size_t index = 0; index < next.size(); ++index) {
    const Dimension& dimension = program().ranges.dimensions[index];
    if (next[index] <= dimension.high || !is_carried(program(), index)) continue;
    fail("the state is full: dimension '", dimension.name, "' has grown to ", next[index], ", beyond its range ",
         range_text(dimension), "; reset the state");
  }
  sized_->resize(next);
  const int64_t stride = round_up(sized_->scratch_bytes() + kSlackBytes, kAlignment);
  if (stride <= scratch_stride_) return;
  scratch_ = Bytes::allocate(stride * most_threads_);
  scratch_stride_ = stride;
}

uint8_t* Session::own_address(TensorId id) const {
  const Tensor& constant = executable_.constants_[id];
  return constant ? const_cast<uint8_t*>(constant.data<uint8_t>()) : arena_.get() + program().tensors[id].arena_offset;
}

void Session::lend_input(size_t index, uint8_t* memory) {
  if (memory != nullptr) addresses_[program().inputs[index].tensor] = memory;
}

void Session::lend_output(size_t index, uint8_t* memory) {
  const TensorId id = program().outputs[index].tensor;
  const auto is_same = [&](const Port& port) { return port.tensor == id; };
  const bool computed =
      !executable_.constants_[id] && std::none_of(program().inputs.begin(), program().inputs.end(), is_same);
  if (memory != nullptr && computed && addresses_[id] == own_address(id)) addresses_[id] = memory;
}

void Session::use_own_memory() {
  for (const Port& port : program().inputs) addresses_[port.tensor] = own_address(port.tensor);
  for (const Port& port : program().outputs) addresses_[port.tensor] = own_address(port.tensor);
}

void Session::set_inputs(const std::vector<Tensor>& inputs) {
  reset_state();
  set_next_inputs(inputs);
}

void Session::set_next_inputs(const std::vector<Tensor>& inputs) {
  const std::vector<Port>& ports = program().inputs;
  require(inputs.size() == ports.size(), "the model has ", ports.size(), " inputs, not ", inputs.size());
  if (sized_ != nullptr) {
    Lengths shown = lengths_;
    // Backwards, so that a message about inputs that disagree is about the later one.
    for (size_t index = ports.size(); index-- > 0;) {
      const size_t rank = program().type(ports[index].tensor).shape.size();
      read_lengths(program().ranges, index, rank, inputs[index].shape(), shown);
    }
    set_lengths(shown);
  }
  for (size_t index = 0; index < ports.size(); ++index) {
    const TensorType& type = program().type(ports[index].tensor);
    if (inputs[index].type() != type) {
      fail("input '", ports[index].name, "' must be ", to_string(type), ", not ", to_string(inputs[index].type()));
    }
    std::memcpy(input(index), inputs[index].data<void>(), type.bytes());
  }
}

void Session::run(const Observer& observer) {
  try_out(observer);
  state_.advance(addresses_, program());
}

void Session::try_out(const Observer& observer) {
  prepare();
  state_.attach(addresses_);
  const FlushSubnormals flush;
  const Workspace workspace{addresses_.data(), *pool_, scratch_.get(), scratch_stride_, &body_observer_};
  if (sized_ != nullptr) return sized_->run(workspace, observer);
  for (StageInstance& stage : stages_) stage.run(workspace, observer);
}

int64_t Session::output_rows(size_t index) const {
  const Port& port = program().outputs[index];
  const Shape& shape = program().type(port.tensor).shape;
  const int64_t capacity = shape.empty() ? 1 : shape[port.counted_axis];
  if (port.row_count == kAbsent) return capacity;
  return std::clamp<int64_t>(*reinterpret_cast<const int64_t*>(data(port.row_count)), 0, capacity);
}

std::vector<Tensor> Session::outputs() const {
  std::vector<Tensor> tensors;
  for (const Port& port : program().outputs) {
    TensorType type = program().type(port.tensor);
    if (port.row_count != kAbsent) type.shape[port.counted_axis] = output_rows(tensors.size());
    tensors.push_back(Tensor::copy_of(type, data(port.tensor)));
  }
  return tensors;
}

}  // namespace omf
