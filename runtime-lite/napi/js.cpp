#include "js.h"

#include <algorithm>
#include <cctype>
#include <mutex>
#include <set>

namespace omf::js {
namespace {

std::string without_case_or_underscores(std::string_view key) {
  std::string plain;
  for (const unsigned char letter : key) {
    if (letter != '_') plain += static_cast<char>(std::tolower(letter));
  }
  return plain;
}

/// Once, since a camera would repeat it for every frame.
void warn_once(const Maker& make, const std::string& text) {
  static std::mutex mutex;
  static std::set<std::string> said;
  if (const std::lock_guard<std::mutex> lock(mutex); !said.insert(text).second) return;
  const Value console = Value(make.env, make.make(napi_get_global), "globalThis")["console"];
  napi_value message = make.text("omforge: " + text);
  if (console["warn"].is(napi_function))
    napi_call_function(make.env, console.get(), console["warn"].get(), 1, &message, nullptr);
}

}  // namespace

const Value& Value::with_keys(const std::vector<std::string_view>& known) const {
  if (!given()) return *this;
  expect(is(napi_object), "an object");
  const Maker make{env_};
  for (const Value& item : Value(env_, make.make(napi_get_property_names, value_), name_).items()) {
    if (!item.is(napi_string)) continue;
    const std::string key = item.text();
    const auto resembles = [&](std::string_view other) {
      return without_case_or_underscores(other) == without_case_or_underscores(key);
    };
    const auto meant = std::find_if(known.begin(), known.end(), resembles);
    if (meant == known.end()) {
      warn_once(make, name_ + "." + key + " is unknown, and is ignored");
    } else if (*meant != key) {
      throw Failure{OMF_ERROR_ARGUMENT, name_ + "." + key + " is unknown; write " + std::string(*meant)};
    }
  }
  return *this;
}

}  // namespace omf::js
