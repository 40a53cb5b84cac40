#include "cli/config.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "format/error.h"
#include "support/json_error.h"
#include "support/text.h"

namespace omf {
namespace {

using Json = nlohmann::ordered_json;

std::string flag_of(std::string key) {
  key.erase(0, key.find_first_not_of('-'));
  std::ranges::replace(key, '_', '-');
  return key;
}

}  // namespace

Json read_settings_file(const std::string& path) {
  constexpr int kDeepest = 8;
  const std::string text = read_text_file(path);
  std::vector<std::set<std::string>> keys_of_open_objects;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    require(depth <= kDeepest, path, ": values must be text, numbers, true, false or lists of those");
    if (event == Json::parse_event_t::object_start) keys_of_open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) keys_of_open_objects.pop_back();
    if (event != Json::parse_event_t::key) return true;
    const bool is_new = keys_of_open_objects.back().insert(flag_of(parsed)).second;
    if (!is_new) fail_as(ErrorKind::kUsage, path, ": key ", parsed.dump(), " is given twice");
    return true;
  };
  try {
    return Json::parse(text, check, true, true);
  } catch (const Json::exception& error) {
    fail_for_json(path, error);
  }
}

std::string known_key(const std::string& key, const std::vector<std::string>& known, const std::string& path) {
  std::string flag = flag_of(key);
  if (std::ranges::count(known, flag) == 0)
    fail_as(ErrorKind::kUsage, path, ": unknown key '", key, "'", suggestion(flag, known));
  return flag;
}

Settings settings_of(const Json& object, const Flags& known, const std::string& path) {
  require(object.is_object(), path, R"(: expected an object of flags, like {"soc": "npu310"}, not )",
          object.type_name());
  Settings settings;
  for (const auto& item : object.items()) {
    const std::string name = known_key(item.key(), names_of(known), path);
    const Target& target = std::ranges::find(known, name, &Flag::name)->target;
    std::vector<std::string>& values = settings[name];
    // Iterating a single value gives that value, and null gives none.
    for (const Json& value : item.value()) {
      require(value.is_primitive() && !item.value().is_object(), path, ": '", item.key(),
              "' must be text, a number, true, false or a list of those");
      std::string text = value.is_string() ? value.get<std::string>() : value.dump();
      require(text.find('\0') == std::string::npos, path, ": '", item.key(), "' holds a zero byte");
      if (const auto named = target.path_in(text))
        text.replace(text.size() - named->size(), named->size(), std::filesystem::path(path).parent_path() / *named);
      values.push_back(text);
    }
  }
  return settings;
}

Settings read_config(const std::string& path, const Flags& known) {
  return settings_of(read_settings_file(path), known, path);
}

std::string config_beside(const std::string& model) {
  const std::string path = std::filesystem::path(model).replace_extension(".omforge.json");
  std::error_code unreadable;
  return std::filesystem::exists(path, unreadable) ? path : "";
}

}  // namespace omf
