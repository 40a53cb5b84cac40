#include "runtime-lite/api/session.h"

#include <utility>

#include "format/ports.h"
#include "format/precisions.h"
#include "runtime-lite/affinity.h"
#include "runtime-lite/this_device.h"

using namespace omf;
using namespace omf::api;

static_assert(OMF_BUFFER_PADDING == kSlackBytes);

omf_session::omf_session(std::shared_ptr<const LoadedModel> model, const omf_session_options& options)
    : model_(std::move(model)),
      options_(options),
      power_{options.threads, options.core_mask},
      session_(new_session(shape())),
      inputs_(shape().inputs.size()),
      outputs_(shape().outputs.size()),
      times_(options.profile != 0 ? shape().operations.size() : 0) {
  if (shape().sound) sound_.emplace(*model_->model.sound, only_input(at_top()));
  const std::optional<Preprocessing>& steps = model_->model.preprocessing;
  // Preprocessing that does not fit the input is no reason to refuse tensors.
  if (steps && inputs_.size() == 1 && failure_of([&] { check_image_input(*steps, only_input(at_top())); }).empty()) {
    constexpr int64_t kLongestFrameSide = 4096;
    frames_.emplace(*steps, only_input(at_top()), at_top().inputs[0]);
    frames_->reserve(kLongestFrameSide, only_input(at_top()));
  }
  creation_time_ = Clock::now() - created_;
}

std::unique_ptr<Session> omf_session::new_session(const LoadedShape& loaded) const {
  auto session = std::make_unique<Session>(*loaded.executable, options_.threads, power_.performance);
  session->observe_bodies([this](size_t /*operation*/) { stop_if_due(); });
  return session;
}

int64_t omf_session::memory_bytes(const LoadedModel& model, const omf_session_options& options) {
  int64_t bytes = 0;
  for (const std::vector<LoadedShape>& shapes : model.precisions)
    bytes = std::max(bytes, Session::memory_bytes(*shapes[options.shape].executable, options.threads));
  const std::optional<SoundInput>& sound = model.model.sound;
  return bytes +
         (sound ? SoundStream::memory_bytes(*sound, only_input(model.shapes()[options.shape].executable->program()))
                : 0);
}

void omf_session::set_power_mode(PowerMode mode) {
  const PowerPlan plan = plan_power(mode, {options_.threads, options_.core_mask}, core_capacities());
  const ScopedAffinity inherited_by_workers(plan.core_mask);
  session_->set_power(plan.threads, plan.spin_time, plan.performance);
  power_ = plan;
}

void omf_session::set_precision(const char* name) {
  const size_t chosen = find_precision(model_->precision_names, name);
  if (chosen == precision_) return;
  const LoadedShape& next = model_->precisions[chosen][options_.shape];
  const ScopedAffinity inherited_by_workers(power_.core_mask);
  auto session = new_session(next);
  session->set_power(power_.threads, power_.spin_time, power_.performance);
  std::vector<uint8_t> state(session_->state().saved_bytes());
  session_->state().save(state.data());
  session->state().restore(state.data());
  if (!at_top().ranges.empty()) session->set_lengths(session_->lengths());
  if (options_.profile != 0) times_.assign(next.operations.size(), {});

  forget_inputs();
  session_ = std::move(session);
  precision_ = chosen;
}

void omf_session::check_dims(const omf_tensor_info& info, const int64_t* dims, size_t rank) {
  check_argument(rank == info.rank, "'", info.name, "' has rank ", info.rank, ", not ", rank);
  if (rank > 0) required(dims, "dims");
}

void omf_session::check_buffer(const omf_tensor_info& info, const void* data, size_t capacity) {
  if (data == nullptr) return;
  const size_t needed = info.bytes + OMF_BUFFER_PADDING;
  check_argument(capacity >= needed, "a buffer for '", info.name, "' needs ", needed,
                 " bytes, with OMF_BUFFER_PADDING");
  check_argument(reinterpret_cast<uintptr_t>(data) % size_of(static_cast<DType>(info.type)) == 0, "the buffer for '",
                 info.name, "' is not aligned for its type");
}

void omf_session::bind_output(size_t index, void* data, size_t capacity) {
  check_buffer(at(shape().outputs, index), data, capacity);
  outputs_[index] = static_cast<uint8_t*>(data);
  has_results_ = false;
}

void omf_session::run(uint64_t deadline_us) {
  cancelled_ = false;
  check_inputs_are_set();
  session_->use_own_memory();
  for (size_t index = 0; index < inputs_.size(); ++index) session_->lend_input(index, inputs_[index].bound);
  for (size_t index = 0; index < outputs_.size(); ++index) session_->lend_output(index, outputs_[index]);
  const bool uses_up_window = sound_ && inputs_[0].is_from_sound;
  try {
    execute(&Session::run, deadline_us);
  } catch (const std::exception&) {
    count_failed_run();
    throw;
  }
  run_times_.add(Clock::now() - started_);
  publish_results(uses_up_window);
}

void omf_session::count_failed_run() noexcept {
  ++failed_runs_;
  try {
    if (model_->store) model_->store->count_failure(model_->model.version);
  } catch (const std::exception&) {
    return;  // The caller needs the run's own error.
  }
}

void omf_session::finish_with(std::vector<Tensor> outputs, const uint8_t* state) {
  require(outputs.size() == outputs_.size(), "there are ", outputs.size(), " outputs, not ", outputs_.size());
  for (size_t index = 0; index < outputs.size(); ++index)
    check_output(at_top().outputs[index], output_type(index), outputs[index].type());
  session_->state().restore(state);
  const bool uses_up_window = sound_ && inputs_[0].is_from_sound;
  forget_inputs();
  given_outputs_ = std::move(outputs);
  publish_results(uses_up_window);
}

void omf_session::publish_results(bool uses_up_window) {
  if (uses_up_window) sound_->advance();
  has_results_ = true;
  // An output that is a constant, an input or another output could not be written in place.
  for (size_t index = 0; index < outputs_.size(); ++index) {
    if (outputs_[index] != nullptr && outputs_[index] != result(index))
      std::memcpy(outputs_[index], result(index), output(index).second);
  }
}

void omf_session::warm_up() {
  cancelled_ = false;
  session_->use_own_memory();
  for (size_t index = 0; index < inputs_.size(); ++index)
    std::memset(session_->input(index), 0, input_type(index).bytes());
  execute(&Session::try_out, 0);
}

void omf_session::execute(void (Session::*start)(const Observer&), uint64_t deadline_us) {
  forget_inputs();
  given_outputs_.clear();
  const ScopedAffinity affinity(power_.core_mask);
  deadline_us_ = deadline_us;
  started_ = last_finished_ = Clock::now();
  ((*session_).*start)(observer_);
}

void omf_session::stop_if_due() const {
  if (cancelled_) throw Interruption{OMF_ERROR_CANCELLED};
  if (deadline_us_ == 0) return;
  const uint64_t elapsed = std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - started_).count();
  if (elapsed >= deadline_us_) throw Interruption{OMF_ERROR_DEADLINE};
}

void omf_session::after(size_t operation) {
  if (!times_.empty()) {
    const Clock::time_point now = Clock::now();
    times_[operation] = now - std::exchange(last_finished_, now);
  }
  stop_if_due();
}

const uint8_t* omf_session::result(size_t index) const {
  return given_outputs_.empty() ? session_->data(at_top().outputs[index].tensor)
                                : given_outputs_[index].data<uint8_t>();
}

int64_t omf_session::result_rows(size_t index) const {
  if (given_outputs_.empty()) return session_->output_rows(index);
  const Shape& given = given_outputs_[index].shape();
  return given.empty() ? 1 : given[at_top().outputs[index].counted_axis];
}

void omf_session::output_dims(size_t index, int64_t* dims, size_t rank) const {
  check_dims(at(shape().outputs, index), dims, rank);
  check_argument(has_results_, "there is no result; call omf_session_run first");
  std::copy_n(output_type(index).shape.begin(), rank, dims);
  if (rank > 0) dims[at_top().outputs[index].counted_axis] = result_rows(index);
}

std::pair<const void*, size_t> omf_session::output(size_t index) const {
  at(shape().outputs, index);
  check_argument(has_results_, "there is no result; call omf_session_run first");
  const TensorType& type = output_type(index);
  const int64_t capacity = type.rank() == 0 ? 1 : type.shape[at_top().outputs[index].counted_axis];
  const size_t row_bytes = capacity == 0 ? 0 : type.bytes() / capacity;
  return {outputs_[index] != nullptr ? outputs_[index] : result(index), row_bytes * result_rows(index)};
}

uint64_t omf_session::time_of(size_t operation) const {
  check_argument(!times_.empty(), "the session does not profile; set that option");
  return std::chrono::nanoseconds(at(times_, operation)).count();
}

omf_session_stats omf_session::stats() const {
  omf_session_stats stats{};
  stats.model_version = model_->model.version;
  stats.load_us = std::chrono::ceil<std::chrono::microseconds>(model_->load_time + creation_time_).count();
  stats.runs = run_times_.count();
  stats.failed_runs = failed_runs_;
  stats.first_run_us = run_times_.first_us();
  stats.p50_us = run_times_.percentile_us(0.5);
  stats.p95_us = run_times_.percentile_us(0.95);
  stats.model_bytes = model_->weight_bytes + memory_bytes(*model_, options_);
  stats.peak_process_bytes = peak_resident_bytes();
  for (size_t index = 0; index < shape().operations.size(); ++index) {
    if (shape().executable->fallback_reason(index) != nullptr) ++stats.fallback_operations;
  }
  return stats;
}

void omf_session::reset_state() {
  session_->reset_state();
  if (!sound_) return;
  sound_->reset();
  forget_window();
}

size_t omf_session::state_bytes() const {
  return session_->state().saved_bytes() + (sound_ ? sound_->saved_bytes() : 0);
}

void omf_session::check_saved_state(const void* saved, size_t bytes) const {
  check_argument(bytes == state_bytes(), "this model's state has ", state_bytes(), " bytes, not ", bytes);
  if (bytes > 0) required(saved, "data");
}

void omf_session::save_state(uint8_t* saved, size_t bytes) const {
  check_saved_state(saved, bytes);
  session_->state().save(saved);
  if (sound_) sound_->save(saved + session_->state().saved_bytes());
}

void omf_session::restore_state(const uint8_t* saved, size_t bytes) {
  check_saved_state(saved, bytes);
  has_results_ = false;
  if (sound_) {
    sound_->restore(saved + session_->state().saved_bytes());
    forget_window();
  }
  session_->state().restore(saved);
}
