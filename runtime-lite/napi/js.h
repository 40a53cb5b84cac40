#pragma once

// The little of Node-API that the binding needs, kept to what behaves alike in Node.js and on HarmonyOS.

#if defined(__OHOS__)
#include <napi/native_api.h>
#else
#include <node_api.h>
#endif
#include <omforge/runtime.h>

#include <array>
#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace omf::js {

struct Failure {
  omf_status status;
  std::string message;
};

inline void check(omf_status status) {
  if (status != OMF_OK) throw Failure{status, omf_last_error()};
}

/// The Failure for the exception that is being handled.
inline Failure current_failure() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const std::exception&) {
    return {OMF_ERROR_MEMORY, "out of memory"};
  }
}

/// A JavaScript value, with the name that errors call it by.
class Value {
 public:
  Value(napi_env env, napi_value value, std::string name) : env_(env), value_(value), name_(std::move(name)) {}

  bool is(napi_valuetype wanted) const {
    napi_valuetype type = napi_undefined;
    return napi_typeof(env_, value_, &type) == napi_ok && type == wanted;
  }
  bool given() const { return !is(napi_undefined) && !is(napi_null); }
  bool is_binary() const { return passes(napi_is_arraybuffer) || passes(napi_is_typedarray); }

  /// A property. Those of a value that was not given are undefined.
  Value operator[](const char* key) const {
    napi_value found = value_;
    if (given()) expect(is(napi_object) && napi_get_named_property(env_, value_, key, &found) == napi_ok, "an object");
    return {env_, found, key};
  }

  napi_env env() const { return env_; }
  napi_value get() const { return value_; }

  /// Throws for a key that is one of these but for case or underscores, since `verifykey` would switch a check off
  /// without a word. Any other unknown key may be of a later version, so it is only logged.
  const Value& with_keys(const std::vector<std::string_view>& known) const;

  std::vector<Value> items() const {
    uint32_t count = 0;
    expect(passes(napi_is_array) && napi_get_array_length(env_, value_, &count) == napi_ok, "an array");
    std::vector<Value> found;
    for (uint32_t index = 0; index < count; ++index) {
      napi_value item = nullptr;
      expect(napi_get_element(env_, value_, index, &item) == napi_ok, "an array");
      found.emplace_back(env_, item, name_ + "[" + std::to_string(index) + "]");
    }
    return found;
  }

  /// Zero if it was not given.
  double number(double most = 0x1p53, double least = 0) const {
    double value = 0;
    if (given())
      expect(napi_get_value_double(env_, value_, &value) == napi_ok && value >= least && value <= most,
             "a number in range");
    return value;
  }
  int32_t int32() const { return static_cast<int32_t>(number(INT32_MAX)); }
  int32_t signed_int32() const { return static_cast<int32_t>(number(INT32_MAX, INT32_MIN)); }
  uint64_t size() const { return static_cast<uint64_t>(number()); }

  bool flag() const {
    bool value = false;
    if (given()) expect(napi_get_value_bool(env_, value_, &value) == napi_ok, "true or false");
    return value;
  }

  std::string text() const {
    size_t length = 0;
    expect(napi_get_value_string_utf8(env_, value_, nullptr, 0, &length) == napi_ok, "a string");
    std::string value(length, '\0');
    napi_get_value_string_utf8(env_, value_, value.data(), length + 1, &length);
    expect(value.find('\0') == std::string::npos, "a string without NUL");
    return value;
  }

  /// The position of this string among `names`.
  int choice(std::initializer_list<const char*> names) const {
    const std::string value = text();
    std::string listed;
    for (const char* const& name : names) {
      if (value == name) return static_cast<int>(&name - names.begin());
      listed += std::string(" '") + name + "'";
    }
    throw Failure{OMF_ERROR_ARGUMENT, name_ + " must be one of" + listed};
  }

  /// Valid until control returns to JavaScript.
  std::string_view bytes() const {
    expect(is_binary(), "an ArrayBuffer or a typed array");
    // Read as properties, since napi_get_typedarray_info counts bytes on HarmonyOS and elements in Node.js.
    const uint64_t offset = (*this)["byteOffset"].size();
    const uint64_t length = (*this)["byteLength"].size();
    napi_value buffer = passes(napi_is_arraybuffer) ? value_ : (*this)["buffer"].value_;
    void* data = nullptr;
    size_t available = 0;
    expect(napi_get_arraybuffer_info(env_, buffer, &data, &available) == napi_ok && offset + length <= available,
           "backed by an ArrayBuffer");
    return {static_cast<const char*>(data) + offset, length};
  }

  bool may_hold(napi_typedarray_type wanted) const {
    napi_typedarray_type type = wanted;
    size_t length = 0;
    size_t offset = 0;
    void* data = nullptr;
    napi_value buffer = nullptr;
    if (passes(napi_is_typedarray)) napi_get_typedarray_info(env_, value_, &type, &length, &data, &buffer, &offset);
    return type == wanted;
  }

  void expect(bool condition, const std::string& what) const {
    if (!condition) throw Failure{OMF_ERROR_ARGUMENT, name_ + " must be " + what};
  }

 private:
  bool passes(napi_status (*test)(napi_env, napi_value, bool*)) const {
    bool result = false;
    return test(env_, value_, &result) == napi_ok && result;
  }

  napi_env env_;
  napi_value value_;
  std::string name_;
};

/// Makes JavaScript values.
struct Maker {
  napi_env env;

  template <class Create, class... Arguments>
  napi_value make(Create create, Arguments... arguments) const {
    napi_value value = nullptr;
    if (create(env, arguments..., &value) != napi_ok) throw Failure{OMF_ERROR_MEMORY, "cannot create a value"};
    return value;
  }
  template <class Number>
  napi_value number(Number value) const {
    return make(napi_create_double, static_cast<double>(value));
  }
  napi_value flag(bool value) const { return make(napi_get_boolean, value); }
  napi_value nothing() const { return make(napi_get_undefined); }
  napi_value text(std::string_view value) const { return make(napi_create_string_utf8, value.data(), value.size()); }

  using Properties = std::initializer_list<std::pair<const char*, napi_value>>;
  napi_value object(Properties properties) const { return extend(make(napi_create_object), properties); }
  napi_value extend(napi_value value, Properties properties) const {
    for (const auto& [key, property] : properties) napi_set_named_property(env, value, key, property);
    return value;
  }

  napi_value array(const std::vector<napi_value>& items) const {
    napi_value value = make(napi_create_array);
    for (size_t index = 0; index < items.size(); ++index) napi_set_element(env, value, index, items[index]);
    return value;
  }

  /// On an ArrayBuffer, since HarmonyOS limits a Buffer to 2 MiB.
  napi_value typed_array(napi_typedarray_type type, size_t element_bytes, std::string_view bytes) const {
    void* data = nullptr;
    napi_value buffer = make(napi_create_arraybuffer, bytes.size(), &data);
    if (!bytes.empty()) std::memcpy(data, bytes.data(), bytes.size());
    return make(napi_create_typedarray, type, bytes.size() / element_bytes, buffer, size_t{0});
  }

  napi_value error(const Failure& failure) const {
    constexpr std::array kCodes{"",          "ARGUMENT", "INPUT",     "UNSUPPORTED", "VERIFICATION", "MEMORY",
                                "CANCELLED", "DEADLINE", "DOWNGRADE", "INTERNAL",    "DECLINED"};
    napi_value thrown = nullptr;  // By a getter of the caller's. Nothing else can be done while it is pending.
    napi_get_and_clear_last_exception(env, &thrown);
    return make(napi_create_error, text(kCodes.at(failure.status)), text(failure.message));
  }
};

/// Work for another thread, which gives back the way to make its result on this one.
using Finish = std::function<napi_value(const Maker&)>;
using Work = std::function<Finish()>;

/// A promise for the work that `prepare` returns. It is rejected if any of the three steps throws.
inline napi_value promise(napi_env env, const std::function<Work()>& prepare) {
  struct Job {
    Work work;
    Finish finish;
    napi_deferred deferred = nullptr;
    napi_async_work handle = nullptr;
  };
  const auto execute = [](napi_env, void* data) {
    Job& job = *static_cast<Job*>(data);
    try {
      job.finish = job.work();
    } catch (...) {
      job.finish = [failure = current_failure()](const Maker&) -> napi_value { throw failure; };
    }
  };
  const auto complete = [](napi_env home, napi_status, void* data) {
    const std::unique_ptr<Job> job(static_cast<Job*>(data));
    napi_delete_async_work(home, job->handle);
    try {
      try {
        napi_resolve_deferred(home, job->deferred, job->finish({home}));
      } catch (...) {
        napi_reject_deferred(home, job->deferred, Maker{home}.error(current_failure()));
      }
    } catch (const Failure&) {
      return;  // The environment is shutting down.
    }
  };
  const Maker maker{env};
  auto job = std::make_unique<Job>();
  napi_value result = maker.make(napi_create_promise, &job->deferred);
  try {
    job->work = prepare();
    if (napi_create_async_work(env, nullptr, maker.text("omforge"), execute, complete, job.get(), &job->handle) !=
            napi_ok ||
        napi_queue_async_work(env, job->handle) != napi_ok) {
      throw Failure{OMF_ERROR_MEMORY, "cannot queue the work"};
    }
    job.release();  // NOLINT(bugprone-unused-return-value): complete() owns it now.
  } catch (...) {
    napi_reject_deferred(env, job->deferred, maker.error(current_failure()));
  }
  return result;
}

}  // namespace omf::js
