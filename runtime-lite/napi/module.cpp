// The module's own functions: loading, updates, keys, and the way back to a frame.

#include "runs.h"

namespace omf::js {
namespace {

struct Secret {
  std::array<uint8_t, OMF_KEY_BYTES> bytes{};
  ~Secret() { omf_wipe(bytes.data(), bytes.size()); }
};

/// LoadOptions, copied so that another thread can use them.
class LoadSettings {
 public:
  explicit LoadSettings(const Value& given, std::vector<std::string_view> keys = {}) {
    keys.insert(keys.end(), {"verifyKey", "decryptKey", "requireSignature", "backend", "gpuHalves", "memoryLimit",
                             "threads", "coreMask", "profile", "shape"});
    given.with_keys(keys);
    if (given["verifyKey"].given()) pem_ = given["verifyKey"].text();
    if (const Value secret = given["decryptKey"]; secret.given()) {
      const std::string_view bytes = secret.bytes();
      secret.expect(bytes.size() == OMF_KEY_BYTES, "32 bytes");
      std::memcpy((key_ = std::make_shared<Secret>())->bytes.data(), bytes.data(), bytes.size());
    }
    if (given["backend"].given())
      model_.backend =
          static_cast<omf_backend>(given["backend"].choice({"auto", "cpu", "simulated-npu", "opencl", "best"}));
    model_.require_signature = given["requireSignature"].flag() ? 1 : 0;
    model_.memory_limit = given["memoryLimit"].size();
    model_.gpu_halves = given["gpuHalves"].flag() ? 1 : 0;
    session_ = {sizeof(session_), given["shape"].size(), given["threads"].int32(), given["profile"].flag() ? 1 : 0,
                given["coreMask"].size()};
  }

  /// Valid while this lives, and does not move.
  omf_model_options model_options() const {
    omf_model_options options = model_;
    options.verify_key = pem_ ? pem_->c_str() : nullptr;
    options.decrypt_key = key_ != nullptr ? key_->bytes.data() : nullptr;
    return options;
  }

  template <class Open>
  Handle open(const Open& load_model) const {
    const omf_model_options options = model_options();
    auto loaded = std::make_shared<Loaded>();
    loaded->shape = session_.shape;
    check(load_model(&options, &loaded->model));
    check(omf_session_create(loaded->model, &session_, &loaded->session));
    return loaded;
  }

 private:
  omf_model_options model_{sizeof(model_)};
  omf_session_options session_{};
  std::optional<std::string> pem_;
  std::shared_ptr<Secret> key_;
};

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
    return [settings = LoadSettings(call.argument(1, "options")),
            loader = loader_for(call.argument(0, "source"))]() -> Finish {
      return [loaded = settings.open(loader)](const Maker& make) { return make_model(make, loaded); };
    };
  });
}

napi_value load_slot(const Call& call) {
  return promise(call.env, [&]() -> Work {
    return
        [settings = LoadSettings(call.argument(1, "options")), folder = call.argument(0, "folder").text()]() -> Finish {
          int fell_back = 0;
          const Handle loaded = settings.open([&](const omf_model_options* options, omf_model** model) {
            return omf_slot_load(folder.c_str(), options, model, &fell_back);
          });
          return [loaded, fell_back](const Maker& make) {
            return make.extend(make_model(make, loaded), {{"fellBack", make.flag(fell_back != 0)}});
          };
        };
  });
}

napi_value install_slot(const Call& call) {
  return promise(call.env, [&]() -> Work {
    constexpr size_t kUsualTrialFailures = 3;  // One alone may be the system ending an app that is in the background.
    const Value given = call.argument(2, "options");
    const LoadSettings settings(given, {"allowDowngrade", "trialFailures", "deviceId"});
    omf_install_options terms{sizeof(terms), given["allowDowngrade"].flag() ? 1 : 0};
    terms.trial_failures = given["trialFailures"].given() ? given["trialFailures"].size() : kUsualTrialFailures;
    return [settings, terms, folder = call.argument(0, "folder").text(), path = call.argument(1, "path").text(),
            device = given["deviceId"].given() ? given["deviceId"].text() : ""]() -> Finish {
      const omf_model_options options = settings.model_options();
      omf_install_options install = terms;
      install.device_id = device.c_str();
      check(omf_slot_install(folder.c_str(), path.c_str(), &options, &install));
      return make_nothing;
    };
  });
}

napi_value roll_back_slot(const Call& call) {
  return promise(call.env, [&]() -> Work {
    return
        [settings = LoadSettings(call.argument(1, "options")), folder = call.argument(0, "folder").text()]() -> Finish {
          const omf_model_options options = settings.model_options();
          check(omf_slot_rollback(folder.c_str(), &options));
          return make_nothing;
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

napi_value parse_key(const Call& call) {
  std::string text = call.argument(0, "text").text();
  Secret key;
  const omf_status status = omf_parse_key(text.c_str(), key.bytes.data());
  omf_wipe(text.data(), text.size());
  check(status);
  return call.typed_array(napi_uint8_array, 1, {reinterpret_cast<const char*>(key.bytes.data()), key.bytes.size()});
}

/// Gives a copy of the first argument, in which `move(values, count)` has moved each group of numbers.
template <class Move>
napi_value moved(const Call& call, const char* name, size_t per_group, const char* expected, Move move) {
  const Value given = call.argument(0, name);
  const std::string_view bytes = given.bytes();
  given.expect(given.may_hold(napi_float32_array) && bytes.size() % (per_group * sizeof(float)) == 0, expected);
  std::vector<float> values(bytes.size() / sizeof(float));
  bytes.copy(reinterpret_cast<char*>(values.data()), bytes.size());
  check(move(values.data(), values.size() / per_group));
  return call.typed_array(napi_float32_array, sizeof(float),
                          {reinterpret_cast<const char*>(values.data()), bytes.size()});
}

constexpr const char* kBoxArray = "a Float32Array with four numbers per box";

napi_value map_boxes(const Call& call) {
  return moved(call, "boxes", 4, kBoxArray, [&](float* boxes, size_t count) {
    const Value place = call.argument(1, "mapping");
    const omf_mapping mapping{place["left"].signed_int32(), place["top"].signed_int32(), place["width"].int32(),
                              place["height"].int32()};
    const Value frame = call.argument(2, "frame");
    frame.expect(frame["rotation"].signed_int32() % 180 == 0 && !frame["crop"].given() && !frame["warp"].given(),
                 "without a quarter turn, a crop or a warp; use transformBoxes for those");
    return omf_map_boxes(&mapping, frame["width"].int32(), frame["height"].int32(), boxes, count, boxes);
  });
}

napi_value transform_boxes(const Call& call) {
  const omf_transform transform = transform_of(call.argument(1, "transform"));
  return moved(call, "boxes", 4, kBoxArray,
               [&](float* boxes, size_t count) { return omf_transform_boxes(&transform, boxes, count, boxes); });
}

napi_value transform_points(const Call& call) {
  const omf_transform transform = transform_of(call.argument(1, "transform"));
  return moved(call, "points", 2, "a Float32Array with two numbers per point",
               [&](float* points, size_t count) { return omf_transform_points(&transform, points, count, points); });
}

napi_value initialize(napi_env env, napi_value module) {
  const Maker make{env};
  return make.extend(module, {{"version", make.text(omf_version())},
                              {"load", function<load>(make)},
                              {"loadSlot", function<load_slot>(make)},
                              {"installSlot", function<install_slot>(make)},
                              {"rollBackSlot", function<roll_back_slot>(make)},
                              {"deriveKey", function<derive_key>(make)},
                              {"parseKey", function<parse_key>(make)},
                              {"mapBoxes", function<map_boxes>(make)},
                              {"transformBoxes", function<transform_boxes>(make)},
                              {"transformPoints", function<transform_points>(make)}});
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
