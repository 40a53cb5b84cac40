#include "cli/config.h"

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "format/error.h"
#include "optimizer/text.h"

namespace omf {
namespace {

using nlohmann::json;

bool is_path(const std::string& flag, const std::string& value) {
  static const std::set<std::string> paths{"output", "calib",    "eval",        "labels",       "class-names",
                                           "report", "sign-key", "encrypt-key", "quant-params", "save-quant-params"};
  return paths.contains(flag) || (flag == "soc" && lowercase(value).ends_with(".json"));
}

std::string flag_of(std::string key) {
  key.erase(0, key.find_first_not_of('-'));
  std::ranges::replace(key, '_', '-');
  return key;
}

json parse(const std::string& path) {
  const std::string text = read_text_file(path);
  std::set<std::string> seen;
  const auto refuse_repeats = [&](int depth, json::parse_event_t event, const json& parsed) {
    if (depth == 1 && event == json::parse_event_t::key && !seen.insert(flag_of(parsed)).second) {
      fail_as(ErrorKind::kUsage, path, ": key ", parsed.dump(), " is given twice");
    }
    require(depth <= 2, path, ": values must be text, numbers, true, false or lists of those");
    return true;
  };
  try {
    return json::parse(text, refuse_repeats, true, true);
  } catch (const json::exception& error) {
    const std::string_view message = error.what();
    fail(path, " is not valid JSON:", message.substr(message.find(']') + 1));
  }
}

}  // namespace

std::vector<Setting> read_config(const std::string& path, const std::vector<std::string>& known) {
  const json config = parse(path);
  require(config.is_object(), path, R"( must hold an object of flags, like {"soc": "npu310"})");
  std::vector<Setting> settings;
  for (const auto& item : config.items()) {
    Setting setting{flag_of(item.key())};
    if (std::ranges::count(known, setting.flag) == 0)
      fail_as(ErrorKind::kUsage, path, ": unknown key '", item.key(), "'", suggestion(setting.flag, known));
    // Iterating a single value gives that value, and null gives none.
    for (const json& value : item.value()) {
      require(value.is_primitive() && !item.value().is_object(), path, ": '", item.key(),
              "' must be text, a number, true, false or a list of those");
      std::string text = value.is_string() ? value.get<std::string>() : value.dump();
      if (is_path(setting.flag, text) && !text.empty())
        text = (std::filesystem::path(path).parent_path() / text).string();
      setting.values.push_back(text);
    }
    if (!setting.values.empty()) settings.push_back(std::move(setting));
  }
  return settings;
}

}  // namespace omf
