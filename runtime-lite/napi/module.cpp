// The module that index.d.ts describes, on top of the C API.

#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <deque>
#include <future>
#include <memory>
#include <mutex>

#include "js.h"

namespace omf::js {
namespace {

struct ElementType {
  const char* name;
  napi_typedarray_type array;
  size_t bytes;
};

/// In the order of omf_type.
constexpr std::array<ElementType, 7> kTypes{{{"float32", napi_float32_array, 4},
                                             {"float16", napi_uint16_array, 2},
                                             {"int8", napi_int8_array, 1},
                                             {"uint8", napi_uint8_array, 1},
                                             {"int32", napi_int32_array, 4},
                                             {"int64", napi_bigint64_array, 8},
                                             {"bool", napi_uint8_array, 1}}};

/// Shared by the JavaScript object and its unfinished runs.
struct Loaded {
  omf_model* model = nullptr;
  omf_session* session = nullptr;
  size_t shape = 0;
  std::mutex running;  ///< Held by the thread that uses the session.
  std::mutex queue;    ///< Guards `waiting`.
  std::deque<std::packaged_task<Finish()>> waiting;
  std::atomic<uint64_t> cancellations{0};

  ~Loaded() {
    omf_session_release(session);
    omf_model_release(model);
  }
};
using Handle = std::shared_ptr<Loaded>;

struct Secret {
  std::array<uint8_t, OMF_KEY_BYTES> bytes{};
  ~Secret() { omf_wipe(bytes.data(), bytes.size()); }
};

struct Call : Maker {
  napi_value self = nullptr;
  std::array<napi_value, 3> arguments{};

  Value argument(size_t index, const char* name) const { return {env, arguments.at(index), name}; }
  /// Empty once the model is closed.
  Handle& handle() const {
    void* wrapped = nullptr;
    if (napi_unwrap(env, self, &wrapped) != napi_ok || wrapped == nullptr)
      throw Failure{OMF_ERROR_ARGUMENT, "call this as a method of the model"};
    return *static_cast<Handle*>(wrapped);
  }
  Handle loaded() const {
    return handle() != nullptr ? handle() : throw Failure{OMF_ERROR_ARGUMENT, "the model is closed"};
  }
};

template <napi_value (*kBody)(const Call&)>
napi_value function(const Maker& make) {
  const napi_callback entry = [](napi_env env, napi_callback_info info) -> napi_value {
    Call call{{env}};
    size_t count = call.arguments.size();
    napi_get_cb_info(env, info, &count, call.arguments.data(), &call.self, nullptr);
    try {
      return kBody(call);
    } catch (...) {
      napi_throw(env, call.error(current_failure()));
      return nullptr;
    }
  };
  return make.make(napi_create_function, "", size_t{0}, entry, nullptr);
}

/// Makes work use the session alone, and in the order of the calls, as a stream needs. The threads of the pool start in
/// any order, so each does the oldest work that waits until its own is done.
Work in_turn(const Handle& loaded, Work work) {
  const std::lock_guard<std::mutex> queueing(loaded->queue);
  return [loaded, result = loaded->waiting.emplace_back(std::move(work)).get_future().share()] {
    const std::lock_guard<std::mutex> running(loaded->running);
    while (result.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      std::unique_lock<std::mutex> taking(loaded->queue);
      std::packaged_task<Finish()> oldest = std::move(loaded->waiting.front());
      loaded->waiting.pop_front();
      taking.unlock();
      oldest();
    }
    return result.get();
  };
}

/// The outputs of one run, copied out of the session.
struct Output {
  ElementType type;
  std::string bytes;
  std::vector<int64_t> dims;
};
using Outputs = std::vector<Output>;

napi_value make_dims(const Maker& make, const int64_t* dims, size_t rank) {
  std::vector<napi_value> numbers(rank);
  for (size_t axis = 0; axis < rank; ++axis) numbers[axis] = make.number(static_cast<double>(dims[axis]));
  return make.array(numbers);
}

napi_value make_result(const Maker& make, const Outputs& outputs, const omf_mapping* mapping) {
  std::vector<napi_value> arrays;
  std::vector<napi_value> shapes;
  for (const auto& [type, bytes, dims] : outputs) {
    arrays.push_back(make.typed_array(type.array, type.bytes, bytes));
    shapes.push_back(make_dims(make, dims.data(), dims.size()));
  }
  napi_value place = mapping == nullptr ? make.make(napi_get_undefined)
                                        : make.object({{"left", make.number(mapping->left)},
                                                       {"top", make.number(mapping->top)},
                                                       {"width", make.number(mapping->width)},
                                                       {"height", make.number(mapping->height)}});
  return make.object({{"outputs", make.array(arrays)}, {"dims", make.array(shapes)}, {"mapping", place}});
}

/// One call's use of the session, with the options of that call.
class Turn {
 public:
  explicit Turn(const Call& call)
      : loaded_(call.loaded().get()),
        deadline_us_(static_cast<uint64_t>(std::ceil(1000 * call.argument(1, "options")["timeoutMs"].number()))),
        resets_state_(call.argument(1, "options")["resetState"].flag()),
        cancellations_(loaded_->cancellations) {}

  omf_session* session() const { return loaded_->session; }

  void begin() const {
    check_not_cancelled();
    if (resets_state_) check(omf_session_reset_state(session()));
  }

  Outputs run() const {
    check(omf_session_run(session(), deadline_us_));
    // A run that has changed the state must not pass for one that did not happen.
    if (omf_session_state_bytes(session()) == 0) check_not_cancelled();
    Outputs outputs;
    while (const omf_tensor_info* info = omf_model_output(loaded_->model, loaded_->shape, outputs.size())) {
      const void* data = nullptr;
      size_t bytes = 0;
      check(omf_session_output(session(), outputs.size(), &data, &bytes));
      std::vector<int64_t> dims(info->rank);
      check(omf_session_output_dims(session(), outputs.size(), dims.data(), dims.size()));
      outputs.push_back({kTypes.at(info->type), std::string(static_cast<const char*>(data), bytes), dims});
    }
    return outputs;
  }

  void check_not_cancelled() const {
    if (loaded_->cancellations != cancellations_) throw Failure{OMF_ERROR_CANCELLED, "the run was cancelled"};
  }

 private:
  const Loaded* loaded_;  ///< in_turn() keeps it alive.
  uint64_t deadline_us_;
  bool resets_state_;
  uint64_t cancellations_;
};

/// Runs the model after `feed` has set its inputs. That may also give a frame's mapping.
Work run_after(const Call& call, std::function<bool(omf_session*, omf_mapping*)> feed) {
  return in_turn(call.loaded(), [turn = Turn(call), fill = std::move(feed)]() -> Finish {
    turn.begin();
    omf_mapping mapping{};
    const bool mapped = fill(turn.session(), &mapping);
    return [mapped, mapping, outputs = turn.run()](const Maker& make) {
      return make_result(make, outputs, mapped ? &mapping : nullptr);
    };
  });
}

/// For each dimension that a caller chooses: its name, which the model keeps, and the given length or else the top.
std::vector<std::pair<const char*, int64_t>> chosen_lengths(const Loaded& loaded, const Value& given) {
  std::vector<std::pair<const char*, int64_t>> lengths;
  for (size_t index = 0; const auto* info = omf_model_dimension(loaded.model, loaded.shape, index); ++index) {
    const Value length = given[info->name];
    if (length.given() || info->follows_state == 0)
      lengths.emplace_back(info->name, length.given() ? length.int32() : info->high);
  }
  return lengths;
}

napi_value run(const Call& call) {
  return promise(call.env, [&] {
    const Handle loaded = call.loaded();
    std::vector<std::string> inputs;
    for (const Value& input : call.argument(0, "inputs").items()) {
      const omf_tensor_info* info = omf_model_input(loaded->model, loaded->shape, inputs.size());
      input.expect(info != nullptr, "left out: the model has no such input");
      input.expect(input.may_hold(kTypes.at(info->type).array), kTypes.at(info->type).name);
      inputs.emplace_back(input.bytes());
    }
    call.argument(0, "inputs")
        .expect(omf_model_input(loaded->model, loaded->shape, inputs.size()) == nullptr, "one for each of the model's");
    return run_after(
        call, [copies = std::move(inputs), lengths = chosen_lengths(*loaded, call.argument(1, "options")["lengths"])](
                  omf_session* session, omf_mapping*) {
          for (const auto& [name, length] : lengths) check(omf_session_set_length(session, name, length));
          for (size_t index = 0; index < copies.size(); ++index)
            check(omf_session_set_input(session, index, copies[index].data(), copies[index].size()));
          return false;
        });
  });
}

napi_value run_frame(const Call& call) {
  return promise(call.env, [&] {
    const Value given = call.argument(0, "frame");
    const auto format =
        static_cast<omf_pixel_format>(given["format"].choice({"rgb", "bgr", "rgba", "nv21", "nv12", "gray"}));
    const omf_frame frame{sizeof(omf_frame),
                          nullptr,
                          0,
                          format,
                          given["width"].int32(),
                          given["height"].int32(),
                          given["rowStride"].int32(),
                          given["chromaOffset"].size(),
                          given["videoRange"].flag(),
                          given["chromaStride"].size()};
    return run_after(
        call, [frame, pixels = std::string(given["pixels"].bytes())](omf_session* session, omf_mapping* mapping) {
          omf_frame copy = frame;
          copy.pixels = pixels.data();
          copy.bytes = pixels.size();
          check(omf_session_set_frame(session, &copy, mapping));
          return true;
        });
  });
}

/// Feeds a piece of sound, and runs every window that it completes.
std::vector<Outputs> run_windows(const Turn& turn, omf_pcm_format format, const std::string& pcm, bool ends) {
  const size_t sample_bytes = format == OMF_PCM_INT16 ? sizeof(int16_t) : sizeof(float);
  std::vector<Outputs> windows;
  int ready = 0;
  size_t offset = 0;
  do {
    turn.check_not_cancelled();
    size_t taken = 0;
    check(omf_session_feed_sound(turn.session(), format, pcm.data() + offset, (pcm.size() - offset) / sample_bytes,
                                 &taken, &ready));
    offset += taken * sample_bytes;
    if (ready != 0) windows.push_back(turn.run());
  } while (offset < pcm.size());
  if (!ends) return windows;
  check(omf_session_end_sound(turn.session(), &ready));
  if (ready != 0) windows.push_back(turn.run());
  return windows;
}

napi_value run_sound(const Call& call) {
  return promise(call.env, [&]() -> Work {
    const Value given = call.argument(0, "samples");
    const bool has_floats = given.may_hold(napi_float32_array);
    // A bare ArrayBuffer may hold either.
    given.expect(has_floats != given.may_hold(napi_int16_array), "a Float32Array or an Int16Array");
    return in_turn(call.loaded(),
                   [turn = Turn(call), format = has_floats ? OMF_PCM_FLOAT32 : OMF_PCM_INT16,
                    pcm = std::string(given.bytes()), ends = call.argument(1, "options")["end"].flag()]() -> Finish {
                     try {
                       turn.begin();
                       return [windows = run_windows(turn, format, pcm, ends)](const Maker& make) {
                         std::vector<napi_value> results;
                         results.reserve(windows.size());
                         for (const Outputs& outputs : windows) results.push_back(make_result(make, outputs, nullptr));
                         return make.array(results);
                       };
                     } catch (Failure& failure) {
                       if (failure.status == OMF_ERROR_CANCELLED || failure.status == OMF_ERROR_DEADLINE)
                         failure.message += "; part of the sound is lost, so reset or restore the state";
                       throw;
                     }
                   });
  });
}

napi_value make_nothing(const Maker& make) { return make.make(napi_get_undefined); }

napi_value reset_state(const Call& call) {
  return promise(call.env, [&] {
    return in_turn(call.loaded(), [session = call.loaded()->session]() -> Finish {
      check(omf_session_reset_state(session));
      return make_nothing;
    });
  });
}

napi_value save_state(const Call& call) {
  return promise(call.env, [&] {
    return in_turn(call.loaded(), [session = call.loaded()->session]() -> Finish {
      std::string state(omf_session_state_bytes(session), '\0');
      check(omf_session_save_state(session, state.data(), state.size()));
      return [saved = std::move(state)](const Maker& make) { return make.typed_array(napi_uint8_array, 1, saved); };
    });
  });
}

napi_value restore_state(const Call& call) {
  return promise(call.env, [&] {
    return in_turn(
        call.loaded(),
        [session = call.loaded()->session, saved = std::string(call.argument(0, "state").bytes())]() -> Finish {
          check(omf_session_restore_state(session, saved.data(), saved.size()));
          return make_nothing;
        });
  });
}

napi_value cancel(const Call& call) {
  if (const Handle& loaded = call.handle()) {
    ++loaded->cancellations;
    omf_session_cancel(loaded->session);
  }
  return nullptr;
}

napi_value fallbacks(const Call& call) {
  const Handle loaded = call.loaded();
  std::vector<napi_value> found;
  for (size_t index = 0; const omf_operation_info* info = omf_model_operation(loaded->model, loaded->shape, index);
       ++index) {
    const char* reason = omf_model_fallback_reason(loaded->model, loaded->shape, index);
    if (reason != nullptr)
      found.push_back(call.object({{"operation", call.text(info->name)}, {"reason", call.text(reason)}}));
  }
  return call.array(found);
}

napi_value close(const Call& call) {
  call.handle().reset();
  return nullptr;
}

napi_value describe_ports(const Maker& make, const Loaded& loaded, decltype(omf_model_input) port_at) {
  std::vector<napi_value> ports;
  while (const omf_tensor_info* info = port_at(loaded.model, loaded.shape, ports.size())) {
    ports.push_back(make.object({{"name", make.text(info->name)},
                                 {"type", make.text(kTypes.at(info->type).name)},
                                 {"dims", make_dims(make, info->dims, info->rank)},
                                 {"scale", make.number(info->scale)},
                                 {"zeroPoint", make.number(info->zero_point)}}));
  }
  return make.array(ports);
}

napi_value describe_dimensions(const Maker& make, const Loaded& loaded) {
  std::vector<napi_value> dimensions;
  while (const omf_dimension_info* info = omf_model_dimension(loaded.model, loaded.shape, dimensions.size())) {
    dimensions.push_back(make.object({{"name", make.text(info->name)},
                                      {"low", make.number(static_cast<double>(info->low))},
                                      {"high", make.number(static_cast<double>(info->high))},
                                      {"step", make.number(static_cast<double>(info->step))},
                                      {"followsState", make.make(napi_get_boolean, info->follows_state != 0)}}));
  }
  return make.array(dimensions);
}

napi_value describe_sound(const Maker& make, const omf_sound_info* sound) {
  if (sound == nullptr) return make.make(napi_get_undefined);
  return make.object({{"sampleRate", make.number(sound->sample_rate)},
                      {"window", make.number(static_cast<double>(sound->window))},
                      {"hop", make.number(static_cast<double>(sound->hop))}});
}

napi_value wrap(const Maker& make, const Handle& loaded) {
  std::vector<napi_value> names;
  while (const char* name = omf_model_class_name(loaded->model, names.size())) names.push_back(make.text(name));
  napi_value model = make.object({{"inputs", describe_ports(make, *loaded, omf_model_input)},
                                  {"outputs", describe_ports(make, *loaded, omf_model_output)},
                                  {"dimensions", describe_dimensions(make, *loaded)},
                                  {"classNames", make.array(names)},
                                  {"version", make.number(static_cast<double>(omf_model_version(loaded->model)))},
                                  {"sound", describe_sound(make, omf_model_sound(loaded->model, loaded->shape))},
                                  {"run", function<run>(make)},
                                  {"runFrame", function<run_frame>(make)},
                                  {"runSound", function<run_sound>(make)},
                                  {"resetState", function<reset_state>(make)},
                                  {"saveState", function<save_state>(make)},
                                  {"restoreState", function<restore_state>(make)},
                                  {"cancel", function<cancel>(make)},
                                  {"fallbacks", function<fallbacks>(make)},
                                  {"close", function<close>(make)}});
  // HarmonyOS needs the finalizer, and would take a returned reference as a strong one.
  const napi_finalize release = [](napi_env, void* data, void*) { delete static_cast<Handle*>(data); };
  auto* handle = new Handle(loaded);
  if (napi_wrap(make.env, model, handle, release, nullptr, nullptr) == napi_ok) return model;
  delete handle;
  throw Failure{OMF_ERROR_MEMORY, "cannot create the model"};
}

std::function<omf_status(const omf_model_options*, omf_model**)> loader_for(const Value& source) {
  if (source.is(napi_string))
    return [path = source.text()](auto... rest) { return omf_model_load(path.c_str(), rest...); };
  if (source.is_binary())
    return [file = std::string(source.bytes())](auto... rest) {
      return omf_model_load_buffer(file.data(), file.size(), rest...);
    };
  source.expect(source.is(napi_object) && source["fd"].given(), "a path, a buffer or {fd, offset, length}");
  return [fd = source["fd"].int32(), offset = source["offset"].size(), length = source["length"].size()](auto... rest) {
    return omf_model_load_fd(fd, offset, length, rest...);
  };
}

napi_value load(const Call& call) {
  return promise(call.env, [&]() -> Work {
    const Value given = call.argument(1, "options");
    const auto backend = static_cast<omf_backend>(
        given["backend"].given() ? given["backend"].choice({"auto", "cpu", "simulated-npu"}) : 0);
    const bool verifies = given["verifyKey"].given();
    std::shared_ptr<Secret> key;
    if (const Value secret = given["decryptKey"]; secret.given()) {
      const std::string_view bytes = secret.bytes();
      secret.expect(bytes.size() == OMF_KEY_BYTES, "32 bytes");
      std::memcpy((key = std::make_shared<Secret>())->bytes.data(), bytes.data(), bytes.size());
    }
    const omf_model_options policy{
        sizeof(policy), nullptr, nullptr, given["requireSignature"].flag(), backend, given["memoryLimit"].size()};
    const omf_session_options running{sizeof(running), given["shape"].size(), given["threads"].int32(), 0, 0};
    return [=, open = loader_for(call.argument(0, "source")),
            pem = verifies ? given["verifyKey"].text() : ""]() -> Finish {
      omf_model_options options = policy;
      options.verify_key = verifies ? pem.c_str() : nullptr;
      options.decrypt_key = key != nullptr ? key->bytes.data() : nullptr;
      const auto loaded = std::make_shared<Loaded>();
      loaded->shape = running.shape;
      check(open(&options, &loaded->model));
      check(omf_session_create(loaded->model, &running, &loaded->session));
      return [loaded](const Maker& make) { return wrap(make, loaded); };
    };
  });
}

napi_value derive_key(const Call& call) {
  const std::string app_id = call.argument(1, "appId").text();
  const std::string_view seed = call.argument(0, "seed").bytes();
  Secret key;
  check(omf_derive_key(seed.data(), seed.size(), app_id.c_str(), key.bytes.data()));
  return call.typed_array(napi_uint8_array, 1, {reinterpret_cast<const char*>(key.bytes.data()), key.bytes.size()});
}

napi_value map_boxes(const Call& call) {
  constexpr size_t kBoxBytes = 4 * sizeof(float);
  const Value given = call.argument(0, "boxes");
  const std::string_view bytes = given.bytes();
  given.expect(given.may_hold(napi_float32_array) && bytes.size() % kBoxBytes == 0,
               "a Float32Array with four numbers per box");
  std::vector<float> boxes(bytes.size() / sizeof(float));
  bytes.copy(reinterpret_cast<char*>(boxes.data()), bytes.size());

  const Value place = call.argument(1, "mapping");
  const omf_mapping mapping{place["left"].signed_int32(), place["top"].signed_int32(), place["width"].int32(),
                            place["height"].int32()};
  const Value frame = call.argument(2, "frame");
  const size_t count = bytes.size() / kBoxBytes;
  check(omf_map_boxes(&mapping, frame["width"].int32(), frame["height"].int32(), boxes.data(), count, boxes.data()));
  return call.typed_array(napi_float32_array, sizeof(float),
                          {reinterpret_cast<const char*>(boxes.data()), count * kBoxBytes});
}

napi_value initialize(napi_env env, napi_value module) {
  napi_set_named_property(env, module, "load", function<load>({env}));
  napi_set_named_property(env, module, "deriveKey", function<derive_key>({env}));
  napi_set_named_property(env, module, "mapBoxes", function<map_boxes>({env}));
  return module;
}

}  // namespace
}  // namespace omf::js

#if defined(__OHOS__)
extern "C" __attribute__((constructor)) void register_omforge_module() {
  static napi_module module{1, 0, nullptr, omf::js::initialize, "omforge", nullptr, {}};
  napi_module_register(&module);
}
#else
NAPI_MODULE_INIT() { return omf::js::initialize(env, exports); }
#endif
