#include "runtime-lite/session.h"

#include <atomic>
#include <chrono>
#include <utility>

#include "format/ports.h"
#include "runtime-lite/affinity.h"
#include "runtime-lite/api/frame.h"
#include "runtime-lite/api/handles.h"
#include "runtime-lite/preprocess.h"
#include "runtime-lite/sound/stream.h"

using namespace omf;
using namespace omf::api;

static_assert(OMF_BUFFER_PADDING == kSlackBytes);

struct omf_session {
 public:
  omf_session(std::shared_ptr<const LoadedModel> model, const omf_session_options& options)
      : model_(std::move(model)),
        shape_(model_->shapes[options.shape]),
        core_mask_(options.core_mask),
        session_(*shape_.executable, options.threads),
        inputs_(shape_.inputs.size()),
        outputs_(shape_.outputs.size()),
        times_(options.profile != 0 ? shape_.operations.size() : 0) {
    session_.observe_bodies([this](size_t /*operation*/) { stop_if_due(); });
    if (shape_.sound) sound_.emplace(*model_->model.sound, sound_input(at_top()));
  }

  /// What the constructor allocates.
  static int64_t memory_bytes(const LoadedModel& model, const omf_session_options& options) {
    const Executable& executable = *model.shapes[options.shape].executable;
    const std::optional<SoundInput>& sound = model.model.sound;
    return Session::memory_bytes(executable, options.threads) +
           (sound ? SoundStream::memory_bytes(*sound, sound_input(executable.program())) : 0);
  }

  void set_length(const char* name, int64_t length) {
    const size_t dimension = find_dimension(at_top().ranges, name);
    check_argument(!is_carried(at_top(), dimension), "dimension '", name, "' follows the state, and cannot be set");
    if (session_.lengths()[dimension] == length) return;
    check_length(at_top().ranges.dimensions[dimension], length);
    Lengths lengths = session_.lengths();
    lengths[dimension] = length;
    set_lengths(lengths);
  }

  int64_t length(const char* name) { return session_.lengths()[find_dimension(at_top().ranges, name)]; }

  void input_dims(size_t index, int64_t* dims, size_t rank) const {
    check_dims(at(shape_.inputs, index), dims, rank);
    std::copy_n(input_type(index).shape.begin(), rank, dims);
  }

  void output_dims(size_t index, int64_t* dims, size_t rank) const {
    check_dims(at(shape_.outputs, index), dims, rank);
    check_argument(has_results_, "there is no result; call omf_session_run first");
    std::copy_n(output_type(index).shape.begin(), rank, dims);
    if (rank > 0) dims[at_top().outputs[index].counted_axis] = session_.output_rows(index);
  }

  void set_input(size_t index, const void* data, size_t bytes) {
    const omf_tensor_info& info = at(shape_.inputs, index);
    if (const int64_t wanted = input_type(index).bytes(); bytes != static_cast<size_t>(wanted)) {
      const std::string lengths = lengths_text(at_top().ranges, session_.lengths());
      fail_as(ErrorKind::kUsage, "input '", info.name, "' takes ", wanted, " bytes, not ", bytes,
              lengths.empty() ? "" : cat(", at ", lengths, "; set other lengths first"));
    }
    if (bytes > 0) required(data, "data");
    fill_input(index, [&](uint8_t* input) { std::memmove(input, bytes > 0 ? data : input, bytes); });
  }

  ImagePlacement set_frame(const ImageView& image) {
    const std::optional<Preprocessing>& steps = model_->model.preprocessing;
    check_argument(steps.has_value(), "the model has no image preprocessing; convert it with --mean and --std");
    check_argument(inputs_.size() == 1, "the model has several inputs; set each with omf_session_set_input");
    const Port& port = at_top().inputs[0];
    if (has_ranged_input())
      set_lengths(lengths_for_picture(*steps, at_top().ranges, at_top().type(port.tensor), image.width, image.height));
    ImagePlacement placement{};
    fill_input(0, [&](uint8_t* input) {
      placement = preprocess(image, *steps, session_.program().type(port.tensor), port, input);
    });
    return placement;
  }

  SoundStream& sound() {
    check_argument(sound_.has_value(), "the model takes no sound; convert it with --sample-rate");
    return *sound_;
  }

  /// Does nothing, and gives false, until the window is full.
  bool set_input_from_sound() {
    if (!sound().is_full()) return false;
    const auto fill_with = [&](const float* values) {
      fill_input(0, [&](uint8_t* input) {
        encode_for_port(values, input_type(0).elements(), at_top().inputs[0], input_type(0).dtype, input);
      });
    };
    if (has_ranged_input()) {
      const SoundInput& steps = *model_->model.sound;
      set_lengths(
          steps.lengths_for_clip(at_top().ranges, sound_input(at_top()), static_cast<int64_t>(sound_->heard())));
      steps.validate(input_type(0));
      std::optional<FeatureExtractor> extractor;
      if (steps.features) extractor.emplace(steps, input_type(0));
      fill_with(extractor ? extractor->extract(sound_->samples(), /*follows_last=*/false) : sound_->samples());
    } else {
      fill_with(sound_->values());
    }
    inputs_[0].is_from_sound = true;
    return true;
  }

  void bind_input(size_t index, const void* data, size_t capacity) {
    check_buffer(at(shape_.inputs, index), data, capacity);
    inputs_[index] = {static_cast<uint8_t*>(const_cast<void*>(data)), false};
    has_results_ = false;
  }

  void bind_output(size_t index, void* data, size_t capacity) {
    check_buffer(at(shape_.outputs, index), data, capacity);
    outputs_[index] = static_cast<uint8_t*>(data);
    has_results_ = false;
  }

  void run(uint64_t deadline_us) {
    cancelled_ = false;
    for (size_t index = 0; index < inputs_.size(); ++index) {
      check_argument(inputs_[index].is_set || inputs_[index].bound != nullptr, "input '", shape_.inputs[index].name,
                     "' is not set; each run needs it anew");
    }
    session_.use_own_memory();
    for (size_t index = 0; index < inputs_.size(); ++index) session_.lend_input(index, inputs_[index].bound);
    for (size_t index = 0; index < outputs_.size(); ++index) session_.lend_output(index, outputs_[index]);
    const bool uses_up_window = sound_ && inputs_[0].is_from_sound;
    execute(&Session::run, deadline_us);
    if (uses_up_window) sound_->advance();
    // An output that is a constant, an input or another output could not be written in place.
    for (size_t index = 0; index < outputs_.size(); ++index) {
      if (outputs_[index] != nullptr && outputs_[index] != result(index))
        std::memcpy(outputs_[index], result(index), output_type(index).bytes());
    }
    has_results_ = true;
  }

  void warm_up() {
    cancelled_ = false;
    session_.use_own_memory();
    for (size_t index = 0; index < inputs_.size(); ++index)
      std::memset(session_.input(index), 0, input_type(index).bytes());
    execute(&Session::try_out, 0);
  }

  void reset_state() {
    session_.reset_state();
    if (!sound_) return;
    sound_->reset();
    forget_window();
  }

  size_t state_bytes() const { return session_.state().saved_bytes() + (sound_ ? sound_->saved_bytes() : 0); }

  void save_state(uint8_t* saved, size_t bytes) const {
    check_saved_state(saved, bytes);
    session_.state().save(saved);
    if (sound_) sound_->save(saved + session_.state().saved_bytes());
  }

  void restore_state(const uint8_t* saved, size_t bytes) {
    check_saved_state(saved, bytes);
    has_results_ = false;
    if (sound_) {
      sound_->restore(saved + session_.state().saved_bytes());
      forget_window();
    }
    session_.state().restore(saved);
  }

  /// Calls `use` unless another thread is using the session, which would corrupt it.
  template <class Use>
  void exclusively(Use use) const {
    check_argument(!busy_.exchange(true), "another thread is using this session; give each thread its own");
    const auto release = [](std::atomic<bool>* busy) { *busy = false; };
    const std::unique_ptr<std::atomic<bool>, decltype(release)> releasing(&busy_, release);
    use();
  }

  void cancel() { cancelled_ = true; }

  std::pair<const void*, size_t> output(size_t index) const {
    at(shape_.outputs, index);
    check_argument(has_results_, "there is no result; call omf_session_run first");
    const TensorType& type = output_type(index);
    const int64_t capacity = type.rank() == 0 ? 1 : type.shape[at_top().outputs[index].counted_axis];
    const size_t row_bytes = capacity == 0 ? 0 : type.bytes() / capacity;
    return {outputs_[index] != nullptr ? outputs_[index] : result(index), row_bytes * session_.output_rows(index)};
  }

  uint64_t time_of(size_t operation) const {
    check_argument(!times_.empty(), "the session does not profile; set that option");
    return std::chrono::nanoseconds(at(times_, operation)).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Input {
    uint8_t* bound = nullptr;
    bool is_set = false;
    bool is_from_sound = false;
  };

  const Program& at_top() const { return shape_.executable->program(); }
  const TensorType& input_type(size_t index) const { return session_.program().type(at_top().inputs[index].tensor); }
  const TensorType& output_type(size_t index) const { return session_.program().type(at_top().outputs[index].tensor); }

  /// For a model with one input.
  bool has_ranged_input() const {
    const std::vector<Binding>& axes = at_top().ranges.input_axes;
    return std::any_of(axes.begin(), axes.end(), [](const Binding& axis) { return axis.owner == 0; });
  }

  void set_lengths(const Lengths& lengths) {
    has_results_ = false;
    for (Input& input : inputs_) input.is_set = input.is_from_sound = false;
    session_.set_lengths(lengths);
  }

  static void check_dims(const omf_tensor_info& info, const int64_t* dims, size_t rank) {
    check_argument(rank == info.rank, "'", info.name, "' has rank ", info.rank, ", not ", rank);
    if (rank > 0) required(dims, "dims");
  }

  static const TensorType& sound_input(const Program& program) { return program.type(program.inputs[0].tensor); }

  /// An input that was set from one stream's sound must not be run as part of another.
  void forget_window() {
    if (inputs_[0].is_from_sound) inputs_[0] = {};
  }

  void check_saved_state(const void* saved, size_t bytes) const {
    check_argument(bytes == state_bytes(), "this model's state has ", state_bytes(), " bytes, not ", bytes);
    if (bytes > 0) required(saved, "data");
  }

  template <class Item>
  static const Item& at(const std::vector<Item>& items, size_t index) {
    check_argument(index < items.size(), "index ", index, " is out of range: there are ", items.size());
    return items[index];
  }

  static void check_buffer(const omf_tensor_info& info, const void* data, size_t capacity) {
    if (data == nullptr) return;
    const size_t needed = info.bytes + OMF_BUFFER_PADDING;
    check_argument(capacity >= needed, "a buffer for '", info.name, "' needs ", needed,
                   " bytes, with OMF_BUFFER_PADDING");
    check_argument(reinterpret_cast<uintptr_t>(data) % size_of(static_cast<DType>(info.type)) == 0, "the buffer for '",
                   info.name, "' is not aligned for its type");
  }

  template <class Fill>
  void fill_input(size_t index, Fill fill) {
    check_argument(inputs_[index].bound == nullptr, "input '", shape_.inputs[index].name,
                   "' is bound; write to its buffer, or bind null");
    has_results_ = inputs_[index].is_set = inputs_[index].is_from_sound = false;
    session_.use_own_memory();
    session_.prepare();  // For a state that has grown, so that the run need not.
    fill(session_.input(index));
    inputs_[index].is_set = true;
  }

  const uint8_t* result(size_t index) const { return session_.data(session_.program().outputs[index].tensor); }

  void execute(void (Session::*start)(const Observer&), uint64_t deadline_us) {
    has_results_ = false;
    for (Input& input : inputs_) input.is_set = input.is_from_sound = false;
    const ScopedAffinity affinity(core_mask_);
    deadline_us_ = deadline_us;
    started_ = last_finished_ = Clock::now();
    (session_.*start)(observer_);
  }

  void stop_if_due() const {
    if (cancelled_) throw Interruption{OMF_ERROR_CANCELLED};
    if (deadline_us_ == 0) return;
    const uint64_t elapsed = std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - started_).count();
    if (elapsed >= deadline_us_) throw Interruption{OMF_ERROR_DEADLINE};
  }

  void after(size_t operation) {
    if (!times_.empty()) {
      const Clock::time_point now = Clock::now();
      times_[operation] = now - std::exchange(last_finished_, now);
    }
    stop_if_due();
  }

  std::shared_ptr<const LoadedModel> model_;
  const LoadedShape& shape_;
  uint64_t core_mask_, deadline_us_ = 0;
  Session session_;
  std::optional<SoundStream> sound_;
  std::vector<Input> inputs_;
  std::vector<uint8_t*> outputs_;
  std::vector<Clock::duration> times_;
  const Observer observer_ = [this](size_t operation) { after(operation); };
  Clock::time_point started_, last_finished_;
  std::atomic<bool> cancelled_{false};
  mutable std::atomic<bool> busy_{false};
  bool has_results_ = false;
};

namespace {

template <class Use>
omf_status with_session(const omf_session* session, Use use) {
  return guarded([&] { required(session, "session")->exclusively(use); });
}

}  // namespace

omf_status omf_session_create(const omf_model* model, const omf_session_options* options, omf_session** session) {
  return guarded([&] {
    constexpr int kMostThreads = 1024;
    *required(session, "session") = nullptr;
    const LoadedModel& loaded = *required(model, "model")->loaded;
    omf_session_options chosen = read_struct(options);
    check_argument(chosen.shape < loaded.shapes.size(), "the model has ", loaded.shapes.size(), " shape(s)");
    check_argument(chosen.threads >= 0 && chosen.threads <= kMostThreads, "threads must be at most ", kMostThreads);
    chosen.threads = std::max(chosen.threads, 1);
    loaded.check_memory(omf_session::memory_bytes(loaded, chosen));
    const ScopedAffinity inherited_by_workers(chosen.core_mask);
    *session = new omf_session(model->loaded, chosen);
  });
}

void omf_session_release(omf_session* session) { delete session; }

omf_status omf_session_set_length(omf_session* session, const char* dimension, int64_t length) {
  return with_session(session, [&] { session->set_length(required(dimension, "dimension"), length); });
}

omf_status omf_session_length(omf_session* session, const char* dimension, int64_t* length) {
  return with_session(session,
                      [&] { *required(length, "length") = session->length(required(dimension, "dimension")); });
}

omf_status omf_session_input_dims(const omf_session* session, size_t index, int64_t* dims, size_t rank) {
  return with_session(session, [&] { session->input_dims(index, dims, rank); });
}

omf_status omf_session_output_dims(const omf_session* session, size_t index, int64_t* dims, size_t rank) {
  return with_session(session, [&] { session->output_dims(index, dims, rank); });
}

omf_status omf_session_set_input(omf_session* session, size_t index, const void* data, size_t bytes) {
  return with_session(session, [&] { session->set_input(index, data, bytes); });
}

omf_status omf_session_bind_input(omf_session* session, size_t index, const void* data, size_t capacity) {
  return with_session(session, [&] { session->bind_input(index, data, capacity); });
}

omf_status omf_session_bind_output(omf_session* session, size_t index, void* data, size_t capacity) {
  return with_session(session, [&] { session->bind_output(index, data, capacity); });
}

omf_status omf_session_set_frame(omf_session* session, const omf_frame* frame, omf_mapping* mapping) {
  return with_session(session, [&] {
    const ImagePlacement place = session->set_frame(view_of(read_struct(required(frame, "frame"))));
    const auto narrow = [](int64_t value) {
      return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
    };
    if (mapping != nullptr)
      *mapping = {narrow(place.left), narrow(place.top), narrow(place.width), narrow(place.height)};
  });
}

omf_status omf_session_feed_sound(omf_session* session, omf_pcm_format format, const void* samples, size_t count,
                                  size_t* taken, int* ready) {
  return with_session(session, [&] {
    *required(taken, "taken") = 0;
    *required(ready, "ready") = 0;
    if (count > 0) required(samples, "samples");
    check_argument(format == OMF_PCM_FLOAT32 || format == OMF_PCM_INT16, "unknown PCM format");
    *taken = format == OMF_PCM_INT16 ? session->sound().feed(static_cast<const int16_t*>(samples), count)
                                     : session->sound().feed(static_cast<const float*>(samples), count);
    *ready = session->set_input_from_sound() ? 1 : 0;
  });
}

omf_status omf_session_end_sound(omf_session* session, int* ready) {
  return with_session(session, [&] {
    *required(ready, "ready") = 0;
    session->sound().fill_up();
    *ready = session->set_input_from_sound() ? 1 : 0;
  });
}

omf_status omf_session_run(omf_session* session, uint64_t deadline_us) {
  return with_session(session, [&] { session->run(deadline_us); });
}

void omf_session_cancel(omf_session* session) {
  if (session != nullptr) session->cancel();
}

omf_status omf_session_warm_up(omf_session* session) {
  return with_session(session, [&] { session->warm_up(); });
}

omf_status omf_session_reset_state(omf_session* session) {
  return with_session(session, [&] { session->reset_state(); });
}

size_t omf_session_state_bytes(const omf_session* session) { return session == nullptr ? 0 : session->state_bytes(); }

omf_status omf_session_save_state(const omf_session* session, void* data, size_t bytes) {
  return with_session(session, [&] { session->save_state(static_cast<uint8_t*>(data), bytes); });
}

omf_status omf_session_restore_state(omf_session* session, const void* data, size_t bytes) {
  return with_session(session, [&] { session->restore_state(static_cast<const uint8_t*>(data), bytes); });
}

omf_status omf_session_output(const omf_session* session, size_t index, const void** data, size_t* bytes) {
  return with_session(session,
                      [&] { std::tie(*required(data, "data"), *required(bytes, "bytes")) = session->output(index); });
}

omf_status omf_session_operation_time(const omf_session* session, size_t operation, uint64_t* nanoseconds) {
  return with_session(session, [&] { *required(nanoseconds, "nanoseconds") = session->time_of(operation); });
}
