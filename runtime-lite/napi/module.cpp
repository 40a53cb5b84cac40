// The module that index.d.ts describes, on top of the C API.

#include <array>
#include <atomic>
#include <cmath>
#include <cstdint>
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
  std::mutex running;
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

/// Runs the model after `feed` has set its inputs. That may also give a frame's mapping.
Work run_after(const Call& call, std::function<bool(omf_session*, omf_mapping*)> feed) {
  const Handle loaded = call.loaded();
  const auto deadline_us = static_cast<uint64_t>(std::ceil(1000 * call.argument(1, "options")["timeoutMs"].number()));
  const bool resets_state = call.argument(1, "options")["resetState"].flag();
  return [loaded, deadline_us, resets_state, fill = std::move(feed),
          cancellations = loaded->cancellations.load()]() -> Finish {
    const auto check_not_cancelled = [&] {
      if (loaded->cancellations != cancellations) throw Failure{OMF_ERROR_CANCELLED, "the run was cancelled"};
    };
    const std::lock_guard<std::mutex> lock(loaded->running);
    check_not_cancelled();
    omf_mapping mapping{};
    const bool mapped = fill(loaded->session, &mapping);
    if (resets_state) check(omf_session_reset_state(loaded->session));
    check(omf_session_run(loaded->session, deadline_us));
    check_not_cancelled();

    std::vector<std::pair<ElementType, std::string>> outputs;
    while (const omf_tensor_info* info = omf_model_output(loaded->model, loaded->shape, outputs.size())) {
      const void* data = nullptr;
      size_t bytes = 0;
      check(omf_session_output(loaded->session, outputs.size(), &data, &bytes));
      outputs.emplace_back(kTypes.at(info->type), std::string(static_cast<const char*>(data), bytes));
    }
    return [mapped, mapping, results = std::move(outputs)](const Maker& make) {
      std::vector<napi_value> arrays;
      arrays.reserve(results.size());
      for (const auto& [type, bytes] : results) arrays.push_back(make.typed_array(type.array, type.bytes, bytes));
      napi_value place = !mapped ? make.make(napi_get_undefined)
                                 : make.object({{"left", make.number(mapping.left)},
                                                {"top", make.number(mapping.top)},
                                                {"width", make.number(mapping.width)},
                                                {"height", make.number(mapping.height)}});
      return make.object({{"outputs", make.array(arrays)}, {"mapping", place}});
    };
  };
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
    return run_after(call, [copies = std::move(inputs)](omf_session* session, omf_mapping*) {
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
    std::vector<napi_value> dims(info->rank);
    for (size_t axis = 0; axis < info->rank; ++axis) dims[axis] = make.number(static_cast<double>(info->dims[axis]));
    ports.push_back(make.object({{"name", make.text(info->name)},
                                 {"type", make.text(kTypes.at(info->type).name)},
                                 {"dims", make.array(dims)},
                                 {"scale", make.number(info->scale)},
                                 {"zeroPoint", make.number(info->zero_point)}}));
  }
  return make.array(ports);
}

napi_value wrap(const Maker& make, const Handle& loaded) {
  std::vector<napi_value> names;
  while (const char* name = omf_model_class_name(loaded->model, names.size())) names.push_back(make.text(name));
  napi_value model = make.object({{"inputs", describe_ports(make, *loaded, omf_model_input)},
                                  {"outputs", describe_ports(make, *loaded, omf_model_output)},
                                  {"classNames", make.array(names)},
                                  {"version", make.number(static_cast<double>(omf_model_version(loaded->model)))},
                                  {"run", function<run>(make)},
                                  {"runFrame", function<run_frame>(make)},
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
