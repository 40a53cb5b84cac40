#include "loaded_model.h"

#include "calibration/samples/array_samples.h"
#include "cli/conversion_flags.h"
#include "format/container.h"
#include "format/precisions.h"

namespace omf::python {
namespace {

std::vector<LoadedModel::Output> empty_outputs(const Program& program) {
  const auto first_length = [&](const Port& port) {
    const Shape& shape = program.type(port.tensor).shape;
    return shape.empty() ? std::nullopt : std::optional(shape.front());
  };
  const std::optional<int64_t> batch = program.inputs.empty() ? std::nullopt : first_length(program.inputs.front());
  std::vector<LoadedModel::Output> outputs;
  outputs.reserve(program.outputs.size());
  for (const Port& port : program.outputs) {
    outputs.push_back({.name = port.name,
                       .has_batch_axis = batch && first_length(port) == batch,
                       .has_fixed_shape = port.row_count == kAbsent});
  }
  return outputs;
}

}  // namespace

LoadedModel::LoadedModel(const Settings& settings) {
  std::string path;
  std::string backend;
  std::string precision;
  KeyFlags keys;
  const Flags flags = Flags{container_argument(path)} + backend_flag(backend) + precision_flag(precision) +
                      keys.reader_flags() + threads_flag(threads_);
  check_names(settings, flags);
  apply_settings(settings, flags);
  Model model = with_only_precision(open_container(path, keys.for_reading()), precision);
  container_ = std::make_unique<LoadedContainer>(std::move(model), backend);
  signatures_ = container_->input_signatures();
}

std::vector<LoadedModel::Output> LoadedModel::run(const std::vector<StoredArray>& arrays) {
  ensure(arrays.size() == input_names().size(), "each input needs one array");
  const auto [shape, inputs] = shape_for(arrays);
  const std::optional<Preprocessing>& steps = container_->model().preprocessing;
  const bool are_pixels = steps && holds_raw_pixels(arrays, inputs, *steps);
  const Program& program = container_->program(shape);
  std::vector<Output> outputs = empty_outputs(program);

  const std::lock_guard lock(mutex_);
  Session& running = session(shape);
  const int64_t count = count_samples(arrays, inputs);
  for (int64_t position = 0; position < count; ++position) {
    std::vector<Tensor> sample = extract_sample(arrays, inputs, position, count);
    if (are_pixels) sample.front() = normalize_pixels(sample.front(), *steps);
    running.set_next_inputs(encode_inputs(program, std::move(sample)));
    running.run();
    const std::vector<Tensor> results = decode_outputs(program, running.outputs());
    for (size_t index = 0; index < outputs.size(); ++index) outputs[index].per_sample.push_back(results[index]);
  }
  return outputs;
}

void LoadedModel::reset_state() {
  const std::lock_guard lock(mutex_);
  for (auto& [shape, running] : sessions_) running.reset_state();
}

std::string LoadedModel::save_state() {
  const std::lock_guard lock(mutex_);
  std::string saved(state().saved_bytes(), 0);
  state().save(reinterpret_cast<uint8_t*>(saved.data()));
  return saved;
}

void LoadedModel::restore_state(std::string_view saved) {
  const std::lock_guard lock(mutex_);
  require(std::ssize(saved) == state().saved_bytes(), "this state has ", saved.size(), " bytes, and the model's has ",
          state().saved_bytes(), "; it was saved from another model");
  state().restore(reinterpret_cast<const uint8_t*>(saved.data()));
}

std::pair<size_t, Signature> LoadedModel::shape_for(const std::vector<StoredArray>& arrays) const {
  std::vector<Shape> given(arrays.size());
  std::ranges::transform(arrays, given.begin(), &StoredArray::shape);
  for (size_t shape = 0;; ++shape) {
    try {
      const Signature inputs = signatures_[shape].at(signatures_[shape].lengths_of(given));
      with_context("the array does not fit", [&] { count_samples(arrays, inputs); });
      return {shape, inputs};
    } catch (const Error&) {
      if (shape + 1 == signatures_.size()) throw;
    }
  }
}

Session& LoadedModel::session(size_t shape) {
  return sessions_.try_emplace(shape, container_->executable(shape), threads_).first->second;
}

StateBuffers& LoadedModel::state() {
  if (signatures_.size() > 1) unsupported("a state can be saved and restored only in a container of one shape");
  return session(0).state();
}

}  // namespace omf::python
