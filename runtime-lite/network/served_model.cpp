#include "runtime-lite/network/served_model.h"

#include "format/precisions.h"
#include "runtime-lite/this_device.h"

namespace omf::network {
namespace {

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// Enough to write every input value as a double on a line of its own.
size_t json_bytes_for(const Program& program) {
  constexpr size_t kBytesPerValue = 32;
  size_t bytes = 64 << 10;
  for (const Port& input : program.inputs) bytes += kBytesPerValue * program.type(input.tensor).elements();
  return bytes;
}

const NamedTensor* find_tensor(const std::vector<NamedTensor>& tensors, const std::string& name) {
  const auto found =
      std::find_if(tensors.begin(), tensors.end(), [&](const NamedTensor& one) { return one.name == name; });
  return found == tensors.end() ? nullptr : &*found;
}

/// In the program's order.
std::vector<Tensor> inputs_for(const Program& program, const std::vector<NamedTensor>& given) {
  std::vector<Tensor> inputs;
  for (const Port& port : program.inputs) {
    const NamedTensor* input = find_tensor(given, port.name);
    require(input != nullptr, "input '", port.name, "' is missing");
    inputs.push_back(input->tensor);
  }
  const size_t expected = inputs.size() + (find_tensor(given, kStateTensor) != nullptr ? 1 : 0);
  require(given.size() == expected, "an input is given twice, or is none of the model's");
  return inputs;
}

void start_from(Session& session, const NamedTensor* state) {
  session.reset_state();
  if (state == nullptr) return;
  const TensorType saved{DType::kUint8, {session.state().saved_bytes()}};
  require(state->tensor.type() == saved, kStateTensor, " must be ", to_string(saved));
  session.state().restore(state->tensor.data<uint8_t>());
}

/// The outputs that are given unless the request names others.
std::vector<NamedTensor> results_of(const Session& session, bool binary) {
  std::vector<NamedTensor> results;
  for (const Tensor& output : session.outputs())
    results.push_back({session.program().outputs[results.size()].name, output, binary});
  if (!session.program().states.empty()) results.push_back({kStateTensor, saved_state(session.state()), binary});
  return results;
}

std::vector<NamedTensor> selected(const std::vector<NamedTensor>& results,
                                  const std::vector<InferRequest::Output>& wanted) {
  require(wanted.size() <= results.size(), "the request asks for more outputs than there are");
  std::vector<NamedTensor> chosen;
  for (const auto& [name, is_binary] : wanted) {
    const NamedTensor* result = find_tensor(results, name);
    require(result != nullptr, "the model has no output '", name, "'");
    chosen.push_back({name, result->tensor, is_binary});
  }
  return chosen;
}

/// Makes -1 of the lengths at which a program's ports differ from those described so far.
void describe_ports(const Program& program, const std::vector<Port>& ports, std::vector<PortMetadata>& described) {
  for (size_t index = 0; index < ports.size(); ++index) {
    const TensorType& type = program.type(ports[index].tensor);
    if (index == described.size()) described.push_back({ports[index].name, type.dtype, type.shape});
    Shape& shape = described[index].shape;
    for (size_t axis = 0; axis < std::min(shape.size(), type.shape.size()); ++axis) {
      const bool is_counted =
          ports[index].row_count != kAbsent && axis == static_cast<size_t>(ports[index].counted_axis);
      if (shape[axis] != type.shape[axis] || is_counted) shape[axis] = -1;
    }
  }
}

}  // namespace

ServedModel::ServedModel(std::string name, const Bytes& file, const OpenKeys& keys, RunSettings settings)
    : name_(std::move(name)), settings_(std::move(settings)) {
  const Clock::time_point started = Clock::now();
  Model whole = read_container(file, keys, &file_);
  precision_names_ = precision_names(whole);
  for (Model& model : split_precisions(std::move(whole))) {
    std::vector<Variant>& shapes = precisions_.emplace_back(model.programs.size());
    for (size_t shape = 0; shape < model.heads.size(); ++shape)
      shapes[shape].raw_outputs.emplace(model.programs[shape], model.heads[shape]);
    const LoadOptions options = load_options_for(settings_.backend, model);
    auto executables = load_programs(std::move(model.programs), options);
    for (size_t shape = 0; shape < shapes.size(); ++shape) {
      most_json_bytes_ = std::max(most_json_bytes_, json_bytes_for(executables[shape]->program()));
      shapes[shape].executable = std::move(executables[shape]);
    }
  }
  load_ms_ = milliseconds_since(started);
}

Message ServedModel::metadata() const {
  std::vector<PortMetadata> inputs;
  std::vector<PortMetadata> outputs;
  const auto describe = [&](const Program& program) {
    describe_ports(program, program.inputs, inputs);
    describe_ports(program, program.outputs, outputs);
  };
  for (const Variant& shape : precisions_.front()) {
    const Program& at_top = shape.executable->program();
    describe(at_top);
    if (at_top.ranges.empty()) continue;
    Program at_bottom = at_top;
    apply_lengths(at_bottom, lowest_lengths(at_top.ranges));
    describe(at_bottom);
  }
  return model_metadata(name_, version(), inputs, outputs);
}

DeviceStatus ServedModel::status() const {
  DeviceStatus status{digest(),          cpu_name(), simd::preferred().name, settings_.backend,
                      settings_.threads, load_ms_,   peak_resident_bytes()};
  for (const std::vector<Variant>& shapes : precisions_) {
    for (const Variant& shape : shapes) status.programs.push_back(shape.executable->placed_operations());
  }
  return status;
}

/// If no shape fits, the first, whose session then says what is wrong.
const ServedModel::Variant& ServedModel::variant_for(const std::string& precision,
                                                     const std::vector<Tensor>& inputs) const {
  const std::vector<Variant>& shapes = precisions_[find_precision(precision_names_, precision)];
  for (const Variant& shape : shapes) {
    const Program& program = shape.executable->program();
    const auto fits = [&](const Port& port, const Tensor& input) { return program.type(port.tensor) == input.type(); };
    if (std::equal(program.inputs.begin(), program.inputs.end(), inputs.begin(), inputs.end(), fits)) return shape;
  }
  return shapes.front();
}

std::unique_ptr<Session> ServedModel::take_session(const Variant& variant) const {
  std::unique_lock<std::mutex> lock(idle_mutex_);
  if (variant.idle_sessions.empty()) {
    lock.unlock();
    return std::make_unique<Session>(*variant.executable, settings_.threads);
  }
  std::unique_ptr<Session> session = std::move(variant.idle_sessions.back());
  variant.idle_sessions.pop_back();
  return session;
}

Message ServedModel::infer(const Message& message, Clock::time_point deadline) const {
  const InferRequest request = parse_request(message, most_json_bytes_);
  const std::vector<Tensor> inputs = inputs_for(precisions_.front().front().executable->program(), request.inputs);
  const Variant& variant = variant_for(request.precision, inputs);
  // One that throws is not put back, so no request can leave anything behind for the next.
  std::unique_ptr<Session> session = take_session(variant);
  start_from(*session, find_tensor(request.inputs, kStateTensor));
  session->set_next_inputs(inputs);

  const Observer in_time = [deadline](size_t /*operation*/) {
    require(Clock::now() < deadline, "the run took too long");
  };
  session->observe_bodies(in_time);
  const bool may_want_raw_outputs = variant.raw_outputs && !request.outputs.empty();
  const Clock::time_point started = Clock::now();
  std::vector<Tensor> raw;
  if (may_want_raw_outputs) {
    raw = variant.raw_outputs->run(*session, in_time);
  } else {
    session->run(in_time);
  }
  const double compute_ms = milliseconds_since(started);

  std::vector<NamedTensor> results = results_of(*session, request.binary_outputs);
  {
    const std::lock_guard<std::mutex> lock(idle_mutex_);
    variant.idle_sessions.push_back(std::move(session));
  }
  for (size_t index = 0; index < raw.size(); ++index)
    results.push_back({kRawPrefix + variant.raw_outputs->names()[index], raw[index]});
  if (!request.outputs.empty()) results = selected(results, request.outputs);
  return to_message(InferResponse{results, name_, std::to_string(version()), request.id, digest(), compute_ms});
}

}  // namespace omf::network
