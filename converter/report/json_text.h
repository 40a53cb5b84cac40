#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace omf {

// Names come from users' files, so bytes that are not UTF-8 are replaced rather than refused.

inline std::string compact_json(const nlohmann::ordered_json& value) {
  return value.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

inline std::string indented_json(const nlohmann::ordered_json& value) {
  return value.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

}  // namespace omf
