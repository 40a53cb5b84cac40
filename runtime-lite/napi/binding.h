#pragma once

// What the files of the module share. index.d.ts describes what they offer.

#include <omforge/pipeline.h>

#include <any>
#include <atomic>
#include <deque>
#include <future>
#include <mutex>

#include "js.h"

namespace omf::js {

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
struct Loaded : std::enable_shared_from_this<Loaded> {
  omf_model* model = nullptr;
  omf_session* session = nullptr;
  size_t shape = 0;
  std::mutex running;  ///< Held by the thread that uses the session.
  std::mutex queue;    ///< Guards `waiting`.
  std::deque<std::packaged_task<Finish()>> waiting;
  std::atomic<uint64_t> cancellations{0};
  std::mutex switching;  ///< Held to change the precision, or to read its operations out of turn.

  std::weak_ptr<omf_pipeline> pipeline;  ///< While there is one, the session is borrowed from it. `running` guards it.

  ~Loaded() {
    omf_session_release(session);
    omf_model_release(model);
  }
};
using Handle = std::shared_ptr<Loaded>;

struct Call : Maker {
  napi_value self = nullptr;
  std::array<napi_value, 3> arguments{};

  Value argument(size_t index, const char* name) const { return {env, arguments.at(index), name}; }

  /// What attach() has put into the object that this is a method of.
  template <class Native>
  Native& native() const {
    void* wrapped = nullptr;
    Native* found =
        napi_unwrap(env, self, &wrapped) == napi_ok ? std::any_cast<Native>(static_cast<std::any*>(wrapped)) : nullptr;
    return found != nullptr
               ? *found
               : throw Failure{OMF_ERROR_ARGUMENT, "call this as a method of the model, or of its own object"};
  }
  /// Empty once the model is closed.
  Handle& handle() const { return native<Handle>(); }
  Handle loaded() const {
    return handle() != nullptr ? handle() : throw Failure{OMF_ERROR_ARGUMENT, "the model is closed"};
  }
};

/// Gives a JavaScript object a native part, which goes when the object does.
napi_value attach(const Maker& make, napi_value object, std::any native);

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

/// Makes work use the session alone, and in the order of the calls, as a stream needs.
Work in_turn(const Handle& loaded, Work work);
/// A promise for a call of the C API on the session that gives no value.
napi_value promise_in_turn(const Call& call, const std::function<std::function<omf_status(omf_session*)>()>& prepare);

inline napi_value make_nothing(const Maker& make) { return make.nothing(); }
napi_value make_dims(const Maker& make, const int64_t* dims, size_t rank);

// Each adds its methods to a model.
void add_runs(const Maker& make, napi_value model);
void add_session_control(const Maker& make, napi_value model);
void add_pipeline(const Maker& make, napi_value model);
void add_buffers(const Maker& make, napi_value model);
void add_offload(const Maker& make, napi_value model);

napi_value make_model(const Maker& make, const Handle& loaded);

}  // namespace omf::js
