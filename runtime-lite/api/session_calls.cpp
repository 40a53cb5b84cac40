// The C functions on a session.

#include "runtime-lite/affinity.h"
#include "runtime-lite/api/session.h"

using namespace omf;
using namespace omf::api;

namespace {

template <class Use>
omf_status with_session(const omf_session* session, Use use) {
  return guarded([&] { required(session, "session")->exclusively(use); });
}

bool has_operation(const omf_session* session, size_t index) {
  return session != nullptr && index < session->shape().operations.size();
}

}  // namespace

omf_status omf_session_create(const omf_model* model, const omf_session_options* options, omf_session** session) {
  return guarded([&] {
    constexpr int kMostThreads = 1024;
    *required(session, "session") = nullptr;
    const LoadedModel& loaded = *required(model, "model")->loaded;
    omf_session_options chosen = read_struct(options);
    check_argument(chosen.shape < loaded.shapes().size(), "the model has ", loaded.shapes().size(), " shape(s)");
    check_argument(chosen.threads >= 0 && chosen.threads <= kMostThreads, "threads must be at most ", kMostThreads);
    chosen.threads = std::max(chosen.threads, 1);
    loaded.check_memory(omf_session::memory_bytes(loaded, chosen));
    const ScopedAffinity inherited_by_workers(chosen.core_mask);
    *session = new omf_session(model->loaded, chosen);
  });
}

void omf_session_release(omf_session* session) { delete session; }

omf_status omf_session_set_power_mode(omf_session* session, omf_power_mode mode) {
  static_assert(OMF_POWER_LONGEST_BATTERY == static_cast<int>(PowerMode::kLast));
  return with_session(session, [&] {
    check_argument(mode >= OMF_POWER_AS_CREATED && mode <= OMF_POWER_LONGEST_BATTERY, "unknown power mode");
    session->set_power_mode(static_cast<PowerMode>(mode));
  });
}

omf_status omf_session_set_precision(omf_session* session, const char* name) {
  return with_session(session, [&] { session->set_precision(required(name, "name")); });
}

const omf_operation_info* omf_session_operation(const omf_session* session, size_t index) {
  return has_operation(session, index) ? &session->shape().operations[index] : nullptr;
}

const char* omf_session_backend(const omf_session* session, size_t operation) {
  return has_operation(session, operation) ? session->shape().executable->backend_of(operation) : nullptr;
}

const char* omf_session_fallback_reason(const omf_session* session, size_t operation) {
  return has_operation(session, operation) ? session->shape().executable->fallback_reason(operation) : nullptr;
}

double omf_session_backend_share(const omf_session* session, const char* backend) {
  double share = 0;
  guarded([&] {
    const Executable& executable = *required(session, "session")->shape().executable;
    const std::string_view wanted = required(backend, "backend");
    share =
        share_of_compute(executable.program(), [&](size_t index) { return executable.backend_of(index) == wanted; });
  });
  return share;
}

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
    const ImagePlacement place = session->set_frame(read_struct(required(frame, "frame")));
    const auto narrow = [](int64_t value) {
      return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
    };
    if (mapping != nullptr)
      *mapping = {narrow(place.left), narrow(place.top), narrow(place.width), narrow(place.height)};
  });
}

omf_status omf_session_frame_transform(const omf_session* session, const omf_frame* frame, omf_space space,
                                       omf_transform* transform) {
  return with_session(session, [&] {
    *required(transform, "transform") =
        transform_of(session->frame_transform(read_struct(required(frame, "frame")), space));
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

omf_status omf_session_get_stats(const omf_session* session, omf_session_stats* stats) {
  return with_session(session, [&] { write_struct(session->stats(), stats); });
}
